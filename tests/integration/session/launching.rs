//! What one turn of a CLI is given, and how its output is heard.

use serde_json::json;

use super::codecs::with_cli;
use crate::{
    clis::rig::skip_probes,
    support::{Project, write},
};

#[test]
fn half_a_character_in_a_stream_does_not_cost_the_answer() {
    let result = r#"printf '%s\n' '{"type":"result","is_error":false,"result":"cut \ud83d"}'"#;
    let project = with_cli("claude").with_config("[pools.claude]").with_program("claude", result);
    skip_probes(&project, "claude");
    assert_eq!(project.script("return swarm.agent('x').text").value(), "cut \u{fffd}");
}

#[test]
fn a_conversation_gets_the_repositorys_instructions_once_on_each_pool() {
    let project =
        Project::new().with("RULES", "Rhyme.").with_historian("a", "say fine").with_historian("b", "say fine");
    let script = "local first = swarm.agent('one', { pool = 'a' })
        swarm.agent('two', { pool = 'a', session = first.session })
        swarm.agent('two', { pool = 'b', session = first.session })";
    project.script(script).value();
    assert_eq!(project.last_request("a"), ["user:<repository-instruct", "assistant:fine", "user:two"]);
    assert_eq!(project.last_request("b"), ["user:one", "assistant:fine", "user:<repository-instruct"]);
    assert!(project.sh("cat ~/.b/last-request").contains("Rhyme."));
}

#[test]
fn a_silent_agent_is_stopped_and_lands_nothing() {
    let project = Project::new().with_agent("a", "echo half > work; echo started; sleep 600");
    let script = "swarm.workflow { allow = { write = '**' } } swarm.agent('x', { write = '**', idle = 0.5 })";
    project.script(script).expect("failed").error("timeout", "of silence; raise `idle`");
    assert_eq!((project.read("work"), project.processes()), (None, Vec::new()));
}

#[test]
fn a_runs_role_picks_the_pool_and_its_effort_reaches_the_cli() {
    let mut project = Project::new();
    for (name, tier) in [("small", 1), ("large", 3)] {
        let connector = format!(
            "return {{ command = {{ '{name}' }}, tier = {tier}, controls = {{ 'effort' }},
                launch = function(call) return {{ args = {{ call.effort }} }} end }}"
        );
        write(&project.state.join(format!("connectors/{name}.lua")), connector);
        project = project.with_program(name, &format!("echo {name} \"$1\""));
    }
    let run =
        |flags: &[&str]| project.swarm(&[&["run", "x", "--pool", "small", "--pool", "large"], flags].concat()).value();
    let answers = [run(&["--role", "scout", "--effort", "high"]), run(&["--role", "architecture", "--effort", "low"])];
    assert_eq!(json!(answers), json!(["small high", "large low"]));
}

fn with_launch_that_refuses(word: &str, body: &str) -> Project {
    let project = Project::new().with_historian("a", body);
    let check = format!("assert(not call.prompt:find(\"{word}\"), \"not that\")");
    project.sh(&format!("sed -i 's/launch = function(call)/& {check}/' \"$SWARM_HOME\"/connectors/a.lua"));
    project
}

#[test]
fn a_call_that_the_connector_refuses_fails_alone_and_is_not_counted() {
    let script = "swarm.workflow { limits = { agents = 1 } }
        local refused = swarm.agent('bad', { try = true }).error
        return { refused.kind, refused.message:match('not that'), swarm.budget().agents, swarm.agent('good').text, swarm.budget().agents }";
    let project = with_launch_that_refuses("bad", "say fine");
    assert_eq!(project.script(script).value(), json!(["invalid", "not that", 1, "fine", 0]));
}

#[test]
fn a_refused_repair_turn_costs_no_work() {
    let body = "if mkdir ~/.a/once; then tool 'touch work' edited; say prose; else say 1; fi";
    let project = with_launch_that_refuses("does not fit", body);
    let script = "swarm.workflow { allow = { write = '**' } }
        return swarm.agent('x', { write = '**', schema = { type = 'integer' } }).changed";
    project.script(script).error("host", "not that");
    assert_eq!(project.resume(&[]).value(), json!(["work"]));
}
