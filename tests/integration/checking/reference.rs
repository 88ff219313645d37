//! `lua/swarm.lua` against the bindings, and the documents that are made from it.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use crate::support::Project;

const DEFINITIONS: &str = include_str!("../../../lua/swarm.lua");

fn strings(list: &Value) -> BTreeSet<String> {
    serde_json::from_value(list.clone()).unwrap()
}

fn fields(class: &str) -> BTreeSet<String> {
    let (_, rest) =
        [":", "\n"].iter().find_map(|end| DEFINITIONS.split_once(&format!("---@class {class}{end}"))).unwrap();
    let block = rest.split("\n\n").next().unwrap();
    let parents =
        block.lines().next().filter(|line| line.starts_with(' ')).into_iter().flat_map(|line| line.split(','));
    let own = block.lines().filter_map(|line| line.strip_prefix("---@field ")?.split([' ', '?']).next());
    own.map(String::from).chain(parents.flat_map(|parent| fields(parent.trim()))).collect()
}

#[test]
fn the_definitions_have_exactly_the_calls_of_the_sandbox() {
    let lua = "local names = {}
        local function walk(path, members) for key, member in pairs(members) do
          if type(member) == 'table' then walk(path .. '.' .. key, member)
          elseif type(member) == 'function' then names[#names + 1] = path .. '.' .. key end
        end end
        walk('swarm', swarm) return names";
    let defined =
        DEFINITIONS.lines().filter_map(|line| Some(line.strip_prefix("function ")?.split('(').next()?.to_owned()));
    assert_eq!(strings(&Project::new().script(lua).value()), defined.collect());
}

#[test]
fn the_definitions_have_exactly_the_options_that_a_run_takes() {
    let project = Project::new();
    for (class, call) in [
        ("ExecOptions", "swarm.exec({ 'true' }, odd)"),
        ("AgentOptions", "swarm.agent('x', odd)"),
        ("ReviewOptions", "swarm.review('x', odd)"),
        ("AskOptions", "swarm.ask('x', odd)"),
        ("ChildOptions", "swarm.expand('x', odd)"),
        ("Options", "swarm.now(odd)"),
        ("Tools", "swarm.agent('x', { tools = odd })"),
        ("MapOptions", "swarm.map({}, print, odd)"),
        ("TryOptions", "swarm.parallel({}, odd)"),
        ("TryOptions", "swarm.isolate(print, odd)"),
        ("Workflow", "swarm.workflow(odd)"),
        ("Allow", "swarm.workflow { allow = odd }"),
        ("Limits", "swarm.workflow { limits = odd }"),
        ("Gate", "swarm.add_gate('g', odd)"),
    ] {
        let ran = project.script(&format!("local odd = {{}} odd.zzzzzzzzzzzz = 1 {call}"));
        let (_, offered) = ran.report["error"]["message"].as_str().unwrap().split_once("choose from ").unwrap();
        let offered = offered.split(", ").map(|name| name.trim_matches('`').to_owned());
        assert_eq!(offered.collect::<BTreeSet<_>>(), fields(&format!("swarm.{class}")), "{call}");
    }
}

#[test]
fn the_definitions_have_every_field_of_real_results() {
    let project = Project::new().with_agent("a", "echo x > out; echo Done.");
    let lua = "swarm.workflow { allow = { write = 'out' }, gates = { g = { check = { 'true' } } } }
        local agent, change = swarm.agent('x', { write = 'out' }), swarm.isolate(function() return 1 end)
        local results = { AgentResult = agent, Usage = agent.usage, ExecResult = swarm.exec { 'true' }, GateResult = swarm.gate('g'),
          Change = change, Applied = swarm.apply(change), Route = swarm.router.pick(), Budget = swarm.budget(),
          Checked = swarm.check('return 1'), Diagnostic = swarm.check('return x').diagnostics[1], Tried = swarm.now { try = true } }
        for class, result in pairs(results) do results[class] = {}
              for field in pairs(result) do table.insert(results[class], field) end end return results";
    for (class, real) in project.script(lua).expect("verified").report["value"].as_object().unwrap() {
        assert_eq!(&strings(real) - &fields(&format!("swarm.{class}")), BTreeSet::new(), "{class}");
    }
}

#[test]
fn the_reference_is_one_text_everywhere_and_fits_a_prompt() {
    let project = Project::new();
    let reference = project.plain(&["docs"]).stdout;
    assert_eq!(project.script("return swarm.reference()").value(), reference);
    let page = fs::read_to_string(project.shipped("docs/reference.md")).unwrap();
    assert!(page == reference, "it is stale; run `swarm docs > docs/reference.md`");
    assert!(reference.len() < 13 << 10, "{} bytes", reference.len());
}

#[test]
fn a_topic_is_a_call_or_a_page() {
    let project = Project::new();
    let entry = project.plain(&["docs", "exec"]).stdout;
    assert!(entry.starts_with("swarm.exec(") && entry.contains("stdout: string") && !entry.contains("swarm.agent("));
    assert_eq!(
        project.plain(&["docs", "checking"]).stdout,
        fs::read_to_string(project.shipped("docs/checking.md")).unwrap()
    );
    let module = project.plain(&["docs", "std.schema"]).stdout;
    assert!(module.contains("function schema.object(") && !module.contains("\n  "), "{module}");
    project.swarm(&["docs", "agnet"]).expect("refused").error("invalid", "did you mean `agent`");
}
