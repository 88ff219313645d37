use serde_json::json;

use super::assert_found;
use crate::support::{Project, Ran};

fn rehearse(project: &Project, lua: &str) -> Ran {
    project.script_with(lua, &["--dry-run"])
}

#[test]
fn it_finds_a_nil_on_each_side_of_gates_try_and_schemas() {
    let lua = "swarm.workflow { gates = { t = { check = { 'true' } } } }
        local state = {}
        if not swarm.gate('t').ok then print(state.gate.count) end
        if not swarm.exec({ 'true' }, { try = true }).ok then print(state.exec.count) end
        local schema = { properties = { next = { enum = { 'a', 'b', 'c' } } }, required = { 'next' } }
        if swarm.agent('x', { schema = schema }).value.next == 'c' then print(state.choice.count) end";
    let expected = [(3, "`gate` on line 3 fails"), (4, "`exec` on line 4 fails"), (6, "gives another answer")];
    assert_found(&rehearse(&Project::new(), lua), "error", &expected);
}

#[test]
fn it_estimates_agent_calls_and_leaves_no_trace() {
    let project = Project::new().with("a.txt", "").with("b.txt", "").with("c.txt", "");
    let project = project.with_agent("a", "touch ~/.a/called");
    let lua =
        "swarm.workflow { allow = { write = '*' }, gates = { t = { check = { 'true' } }, r = { review = 'good' } } }
        swarm.map(swarm.fs.list('*.txt'), function(path) swarm.agent('Fix ' .. path, { write = path }) end)
        for _ = 1, 4 do if swarm.gate('t').ok then break end swarm.agent('Repair', { write = '*' }) end
        swarm.fs.write('out', 'x') print('made up')";
    let before = project.snapshot();
    let ran = rehearse(&project, lua);
    assert_eq!((ran.code, &ran.report["agents"]), (Some(0), &json!({ "passing": 4, "most": 8 })), "{ran:?}");
    assert!(ran.report["dry_run"] == true && ran.report.get("status").is_none() && ran.stderr.is_empty());
    assert!(project.snapshot() == before && !project.home.join(".a/called").exists());
    project.swarm(&["runs", "show", "last"]).expect("refused");
}

#[test]
fn tripping_over_made_up_text_only_warns() {
    let project = Project::new();
    for lua in [
        "local n = tonumber(swarm.exec { 'date' }.stdout) return n + 1",
        "return swarm.json.decode(swarm.exec { 'cat', 'a.json' }.stdout).name",
        "local found for line in swarm.agent('x').text:gmatch('.+') do if line == 'y' then found = {} end end return found.x",
        "return 'Name: ' .. swarm.agent('x', { schema = { type = 'object' } }).value.name",
        "local inputs = swarm.inputs { n = {}, user = { type = 'object' } } swarm.now() return inputs.user.name .. inputs.n + 1",
        "assert(swarm.agent('x').text == 'yes', 'invalid answer')",
    ] {
        let ran = rehearse(&project, lua);
        assert_found(&ran, "error", &[]);
        assert_found(&ran, "warning", &[(1, "not rehearsed beyond")]);
    }
}

#[test]
fn a_loop_that_never_ends_is_cut_short() {
    let ran = rehearse(&Project::new(), "while true do swarm.agent('again') end");
    assert_found(&ran, "error", &[(1, "`limits.agents`")]);
    let ran = rehearse(&Project::new(), "repeat until swarm.agent('again').text == 'done'");
    assert_found(&ran, "warning", &[(1, "`limits.agents`")]);
}

#[test]
fn what_is_futile_fails_a_dry_run_and_not_a_run() {
    let (project, lua) = (Project::new(), "local list = {}\nreturn not #list");
    assert_found(&super::check(&project, lua), "warning", &[(2, "always true")]);
    assert_found(&rehearse(&project, lua), "error", &[(2, "always true")]);
    assert_eq!(project.script(lua).value(), false);
}

#[test]
fn a_mistake_in_a_call_of_the_standard_library_has_the_scripts_line() {
    let project = Project::new();
    for call in
        ["return require('std.prompt').fill('{{a}}', {})", "require('std.repair').run { check = print, edit = print }"]
    {
        let lua = format!("swarm.now()\n{call}");
        let ran = rehearse(&project, &lua);
        assert_found(&ran, "error", &[(2, "`")]);
        assert!(ran.report["diagnostics"][0]["file"].as_str().unwrap().ends_with("test.lua"));
        assert_eq!(project.script(&lua).expect("failed").report["error"]["line"], 2);
    }
}

#[test]
fn a_script_at_the_compilers_limit_is_still_rehearsed() {
    let locals: String = (0..199).map(|n| format!("local v{n} = {n} ")).collect();
    let ran =
        Project::new().script_with(&format!("{locals} local r = swarm.exec {{ 'a' }} return r.code"), &["--dry-run"]);
    assert!(ran.code == Some(0) && ran.report["dry_run"] == true, "{ran:?}");
}
