use serde_json::json;

use super::{assert_found, check, found};
use crate::support::{Project, write};

const FAULTY: &str = "swarm.workflow { allow = { write = 'src/**', exec = { 'touch' }, agents = { 'a' } } }
local r = swarm.exec({ 'touch', 'src/ran' }, { write = 'src/ran' })
if not r.ok then os.exit(1) end
print(r.stdot)
swarm.agent('x', { timout = 5, schema = { type = 'list' } })
swarm.gate('tests')
swarm.fs.write('docs/a', r.stdout)
swarm.exec { 'rm', r.stdout }
swarm.agent('x', { pool = 'b' })";

#[test]
fn every_problem_is_reported_at_once_and_nothing_runs() {
    let project = Project::new();
    let expected = [
        (3, "`try = true`"),
        (3, "use `return` or `error`"),
        (4, "did you mean `stdout`"),
        (5, "did you mean `timeout`"),
        (5, "`list` is not a type"),
        (6, "no gate `tests`"),
        (7, "`allow.write`"),
        (8, "`allow.exec`"),
        (9, "`allow.agents`"),
    ];
    for _cold_and_cached in 0..2 {
        let checked = check(&project, FAULTY);
        assert_found(&checked, "error", &expected);
        assert_eq!(checked.report["diagnostics"][2]["column"], 7);
        let run = project.script(FAULTY).expect("refused").error("script", "test.lua:9: `allow.agents`");
        assert_eq!(run.report["error"]["line"], 3);
    }
    assert!(project.snapshot().is_empty());
}

#[test]
fn each_kind_of_line_break_gives_the_same_places() {
    let project = Project::new();
    let shown = |text: &str| project.plain(&["check", &project.save(text)]).stdout;
    for (script, place) in [(FAULTY, "4 | print(r.stdot)"), ("local n = 1\nn += 1\nreturn n", "2 | n += 1")] {
        let clean = shown(script);
        assert!(clean.contains(place), "{clean}");
        assert_eq!([shown(&script.replace('\n', "\r")), shown(&script.replace('\n', "\r\n"))], [&*clean; 2]);
    }
}

#[test]
fn people_get_excerpts_fixes_and_the_envelope() {
    let project = Project::new();
    let shown = project.plain(&["check", &project.save(&format!("{FAULTY} -- \x1b[2J"))]).stdout;
    for part in ["4 | print(r.stdot)", "^^^^^^^", "help: did you mean `stdout`?", "writes    `src/**`", "9 errors"] {
        assert!(shown.contains(part), "{part}\n{shown}");
    }
    assert!(!shown.contains('\x1b'));
}

#[test]
fn what_a_script_may_handle_or_never_reach_only_warns() {
    let project = Project::new();
    for lua in [
        "pcall(function() return os.time() end)",
        "local function now() return os.time() end local function outer() now() end pcall(outer)",
        "swarm.fs.write('a', 'x', { try = true })",
        "swarm.map({ 1 }, function() swarm.gate('absent') end, { try = true })",
        "local i = swarm.inputs { save = { default = false } } swarm.workflow { allow = { write = i.save and 'a' or {} } }
         if i.save then swarm.fs.write('a', 'x') end",
        "_G['ma' .. 'de'] = 1 return made",
    ] {
        assert!(!found(&check(&project, lua), "warning").is_empty(), "{lua}");
        project.script(lua).expect("finished");
    }
}

#[test]
fn a_required_input_is_made_up_for_a_check_but_not_for_a_run() {
    let project = Project::new();
    let lua = "local inputs = swarm.inputs { n = { type = 'integer', minimum = 7 }, out = { type = 'string' } }
        swarm.workflow { limits = { agents = inputs.n }, allow = { write = inputs.out } } swarm.fs.write('a', 'x')";
    let checked = check(&project, lua);
    assert_eq!((checked.code, checked.report["limits"]["agents"].as_u64()), (Some(0), Some(7)));
    assert_eq!(project.swarm(&["check", &project.save(lua), "--input", "out=b", "--input", "n=8"]).code, Some(2));
    project.script(lua).expect("refused").error("invalid", "--input n=INTEGER");
}

#[test]
fn a_cached_answer_goes_when_a_module_or_what_is_lent_changes() {
    let project = Project::new();
    write(&project.outside("scripts/tool.lua"), "return 1");
    project.script("return require 'tool'").expect("finished");
    write(&project.outside("scripts/tool.lua"), "\nreturn undefined_name");
    let run = project.script("return require 'tool'").expect("refused");
    assert!(run.report["error"]["file"].as_str().unwrap().ends_with("tool.lua"));
    let lua = "swarm.workflow { allow = { write = 'a' } } local child = [[swarm.fs.write('a', 'x')]]
        return { swarm.check(child, { allow = { write = 'a' } }).ok, swarm.check(child).ok }";
    assert_eq!(project.script(lua).value(), json!([true, false]));
}

#[test]
fn nothing_after_the_header_is_evaluated() {
    let checked = check(&Project::new(), "swarm.workflow { limits = { agents = 3 } } while true do end");
    assert_eq!((&checked.report["diagnostics"], checked.report["limits"]["agents"].as_f64()), (&json!([]), Some(3.0)));
}

#[test]
fn a_late_header_is_refused_before_the_effect_runs() {
    let run = Project::new().script("swarm.exec { 'true' }\nswarm.workflow {}").expect("refused");
    assert_eq!(run.error("invalid", "move this call up").report["run"], json!(null));
}

#[test]
fn one_unreadable_file_does_not_hide_the_next() {
    let project = Project::new().with("a.lua", "return nope");
    assert_found(&project.swarm(&["check", "absent.lua", "a.lua"]), "error", &[(0, "cannot read"), (1, "`nope`")]);
}

#[test]
fn an_endless_chain_of_calls_is_let_through_with_a_warning() {
    let (project, lua) = (Project::new(), format!("return ('a'){}", ":upper()".repeat(5000)));
    assert_found(&check(&project, &lua), "warning", &[(0, "only the syntax")]);
    assert_eq!(project.script(&lua).value(), "A");
}

/// A run takes these on trust.
#[test]
fn the_shipped_workflows_and_modules_pass() {
    let project = Project::new();
    let files =
        project.sh(&format!("find '{}' '{}' -name '*.lua'", project.shipped("workflows"), project.shipped("stdlib")));
    let scripts = files.lines().filter(|file| !file.ends_with("_test.lua"));
    assert_found(&project.swarm(&["check"].into_iter().chain(scripts).collect::<Vec<_>>()), "error", &[]);
}

#[test]
fn habits_from_other_languages_get_advice() {
    let project = Project::new();
    for (lua, line, advice) in [
        ("for _ = 1, 2 do\ncontinue\n\nend", 4, "`goto next`"),
        ("local n = 0 n += 1", 1, "`n = n + 1`"),
        ("```lua\nreturn 1\n```", 1, "Markdown"),
        ("swarm.exec { 'cargo test' }", 1, "each word"),
        ("swarm.workflow { gates = { t = { check = { 'cargo test' } } } }", 1, "each word"),
        ("if swarm.exec({ 'make' }, { try = true }) then return 'built' end", 1, "test its `ok`"),
        ("assert(swarm.review('Sound?', { subject = 'x' }))", 1, "test its `ok`"),
        ("local said = swarm.agent('x') return said == 'yes'", 1, "compare its `text`"),
        ("for path in ipairs { 'a' } do swarm.fs.read(path) end", 1, "`for _, path in"),
    ] {
        assert_found(&check(&project, lua), "error", &[(line, advice)]);
    }
    assert_found(&check(&project, "swarm.exec { 'ls', '|', 'wc' }"), "warning", &[(1, "no shell")]);
    let sound = "local r, list = swarm.exec({ 'cut', '-d', '|', 'a' }, { try = true }), { 'a' }
        if r and r.ok and r ~= nil then swarm.exec { 'my tools/run' } end
        for i in ipairs(list) do swarm.exec { 'echo', i, list[i] } end";
    assert_found(&check(&project, sound), "error", &[]);
    assert_found(&check(&project, sound), "warning", &[]);
}

#[test]
fn an_error_ends_when_the_module_that_caused_it_is_there() {
    let project = Project::new();
    let script = "local NAME = 'helper' return require(NAME)";
    project.script(script).expect("refused");
    crate::support::write(&project.outside("scripts/helper.lua"), "return 1");
    assert_eq!(project.script(script).value(), 1);
}
