//! What each call of the `swarm` table gives back.

use serde_json::json;

use super::{assert_errors, assert_values};
use crate::support::{Project, write};

#[test]
fn exec_runs_words_and_not_a_shell_line() {
    let cases = [
        (
            "return swarm.exec { 'sh', '-c', 'echo out; echo error: failed >&2' }",
            json!({ "ok": true, "code": 0, "stdout": "out\n", "stderr": "error: failed\n", "changed": [] }),
        ),
        ("return swarm.exec({ 'echo', '$HOME; *', 7 }).stdout", json!("$HOME; * 7\n")),
        ("return swarm.exec({ 'cat' }, { stdin = 'a\\0\\xff' }).stdout == 'a\\0\\xff'", json!(true)),
        ("return swarm.exec({ 'cat' }).stdout", json!("")),
        (
            "return swarm.exec({ 'sh', '-c', 'echo $A; ls' }, { env = { A = 1 }, cwd = 'dir' }).stdout",
            json!("1\nfile\n"),
        ),
        ("return #swarm.exec({ 'head', '-c', '3000000', '/dev/zero' }).stdout", json!(3_000_000)),
    ];
    assert_values(&Project::new().with("dir/file", ""), &cases);
}

#[test]
fn an_agent_answers_and_its_result_stands_for_its_text() {
    let project = Project::new().with_agent("shouter", "tr a-z A-Z");
    let cases = [
        ("local r = swarm.agent('hello') return { r.ok, r.text, r.pool }", json!([true, "HELLO", "shouter"])),
        ("return '<' .. swarm.agent('hello') .. '>'", json!("<HELLO>")),
        ("return swarm.cas.get(swarm.agent('hello').ref)", json!("HELLO")),
        ("return swarm.agent('read', { context = { notes = 'blue' } }).text:find('BLUE') ~= nil", json!(true)),
    ];
    assert_values(&project, &cases);
}

#[test]
fn a_writing_agent_must_write_unless_it_may_skip() {
    let project = Project::new().with_agent("writer", "grep -q please && echo new > a.txt; echo 'The file is fine.'");
    let lua = "swarm.workflow { allow = { write = { '*.txt' } } }
        return {
          swarm.agent('look', { write = { '*.txt' }, try = true }).error.kind,
          swarm.agent('look', { write = { '*.txt' }, may_skip = true }).changed,
          swarm.agent('please', { write = { '*.txt' } }).changed,
        }";
    assert_eq!(project.script(lua).value(), json!(["no_change", [], ["a.txt"]]));
    assert_eq!(project.read("a.txt").unwrap(), "new\n");
}

#[test]
fn a_gate_that_says_no_is_an_answer() {
    let lua = "swarm.workflow { allow = { write = { 'a' } }, gates = { there = { check = { 'cat', 'a' } } } }
        local before = swarm.gate('there')
        swarm.fs.write('a', 'text')
        local after = swarm.gate('there')
        return { before.ok, after.ok, after.output, before.revision ~= after.revision }";
    let run = Project::new().script(lua).expect("verified");
    assert_eq!(run.report["value"], json!([false, true, "text", true]));
}

#[test]
fn files_are_read_listed_written_and_removed() {
    let project = Project::new().with("b.txt", "b").with("a/z.txt", "z").with("c.md", "");
    let lua = "swarm.workflow { allow = { write = { '**' } } }
        local before = swarm.fs.list('**/*.txt')
        swarm.fs.write('new/deep.txt', swarm.fs.read('b.txt') .. '!')
        swarm.fs.remove('b.txt')
        return { before, swarm.fs.list('**/*.txt'), swarm.fs.list('none/*'), swarm.fs.read('b.txt', { try = true }).ok }";
    assert_eq!(project.script(lua).value(), json!([["a/z.txt", "b.txt"], ["a/z.txt", "new/deep.txt"], [], false]));
    assert_eq!((project.read("new/deep.txt"), project.read("b.txt")), (Some("b!".into()), None));
}

#[test]
fn refs_clocks_and_budgets() {
    let cases = [
        ("return swarm.cas.put('abc')", json!(blake3::hash(b"abc").to_hex().as_str())),
        ("return swarm.cas.get(swarm.cas.put('\\0\\xff')) == '\\0\\xff'", json!(true)),
        ("local t = swarm.now() swarm.sleep('50ms') return t > 1e9 and swarm.now() > t", json!(true)),
        ("swarm.workflow { limits = { agents = 2 } } swarm.agent('hi') return swarm.budget().agents", json!(1)),
    ];
    assert_values(&Project::new().with_agent("echoer", "cat"), &cases);
}

#[test]
fn json_drops_and_invents_nothing() {
    let project = Project::new();
    let text = r#"{"a":[],"b":{},"c":[1,null,1.0],"d":9007199254740993}"#;
    let round_trip = format!("return swarm.json.encode(swarm.json.decode('{text}'))");
    let cases = [
        (round_trip.as_str(), json!(text)),
        (r#"return #swarm.json.decode [=[["\" 99999999999999999999", 1e30, 0.99999999999999999999]]=]"#, json!(3)),
        ("return swarm.json.encode { {}, swarm.json.array(), swarm.json.null }", json!("[{},[],null]")),
        (r#"return swarm.json.decode('{"a":null}').a == nil"#, json!(true)),
    ];
    assert_values(&project, &cases);
    let unfit = [
        ("swarm.json.encode { 1, x = 2 }", "invalid", "mixes"),
        ("swarm.json.encode { [2] = 1 }", "invalid", "gap"),
        ("swarm.json.encode(0 / 0)", "invalid", "NaN"),
        ("swarm.json.encode('\\xff')", "invalid", "UTF-8"),
        ("swarm.json.encode(print)", "invalid", "function"),
        ("local t = {} t[1] = t swarm.json.encode(t)", "invalid", "itself"),
        ("swarm.json.decode('9223372036854775808')", "invalid", "too large"),
        ("swarm.json.decode('[1,-9223372036854775809]')", "invalid", "too large"),
        (r#"swarm.json.decode [[{"\\":123456789012345678901234567890}]]"#, "invalid", "too large"),
    ];
    assert_errors(&project, "failed", &unfit);
}

#[test]
fn a_module_may_be_a_link_but_not_to_outside() {
    let project = Project::new();
    write(&project.outside("scripts/real.lua"), "return 'near'");
    write(&project.outside("private"), "hunter2 is the password");
    std::os::unix::fs::symlink("real.lua", project.outside("scripts/near.lua")).unwrap();
    std::os::unix::fs::symlink("../private", project.outside("scripts/far.lua")).unwrap();
    assert_eq!(project.script("return (require('near'))").value(), "near");
    let ran = project.plain(&["check", &project.save("require('far')")]);
    let said = ran.stdout + &ran.stderr;
    assert!(said.contains("links outside") && !said.contains("hunter2"), "{said}");
}

#[test]
fn a_module_is_loaded_once_and_may_call_effects() {
    let project = Project::new();
    write(&project.outside("scripts/lib/init.lua"), "return { said = swarm.exec({ 'echo', 'hi' }).stdout }");
    write(&project.outside("scripts/cycle.lua"), "require('cycle')");
    let lua = "local both = swarm.map({ 1, 2 }, function() return require('lib') end)
        return { both[1] == both[2], both[1].said }";
    let run = project.script(lua);
    assert_eq!(run.report["effects"]["ran"], 1);
    assert_eq!(run.value(), json!([true, "hi\n"]));
    project.script("require('cycle')").expect("failed").error("invalid", "requires itself");
}
