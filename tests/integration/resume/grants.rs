//! The header asks, and the operator grants.

use std::net::TcpListener;

use super::bot::project;
use crate::support::Project;

const GREEDY: &str = "swarm.workflow { allow = { network = true, secrets = { 'TOKEN' } }, limits = { agents = 600 } }
    swarm.agent('a')";

#[test]
fn a_refusal_gives_the_flags_and_the_run_keeps_them() {
    let (project, flags) =
        (project().with_env("TOKEN", "hunter22"), "--allow network --allow secret:TOKEN --limit agents=600");
    project.script(GREEDY).refused(&format!("`{flags}`"));
    project.script_with(GREEDY, &["--allow", "network", "--limit", "agents=5"]).refused("`--allow secret:TOKEN`");
    assert!(!project.has_run() && project.calls().is_empty());
    project.script_with(GREEDY, &flags.split(' ').collect::<Vec<_>>()).expect("finished");
    project.resume(&[]).expect("finished");
}

#[test]
fn the_users_config_grants_and_the_workspace_cannot() {
    let config = "allow = ['network', 'secret:TOKEN']\nmax_agents = 600";
    let project =
        project().with_env("TOKEN", "hunter22").with("config.toml", config).with(".swarm/config.toml", config);
    project.script(GREEDY).expect("refused");
    let project = project.with_config(config);
    project.script(GREEDY).expect("finished");
    project.with_config("").resume(&[]).refused("--allow network");
}

#[test]
fn an_edit_cannot_widen_a_grant() {
    let project = project();
    project.script("return 1").expect("finished");
    project.resume_edited("swarm.workflow { allow = { network = true } }").refused("`--allow network`");
    project.resume(&["--edited", "--allow", "network"]).expect("finished");
    project.resume(&["--allow", "everything"]).refused("is not a grant");
}

#[test]
fn allow_exec_and_allow_agents_are_ceilings() {
    let project = project().with_agent("other", "echo other");
    let run = |allow: &str, body: &str| project.script(&format!("swarm.workflow {{ allow = {{ {allow} }} }} {body}"));
    run("exec = { 'true' }", "swarm.exec { 'true' }").expect("finished");
    run("exec = { 'true' }", "swarm.exec { 'echo' }").error("denied", "allow.exec");
    run("agents = { 'other' }", "swarm.agent('a', { pool = 'bot' })").error("denied", "allow.agents");
    assert_eq!(run("agents = { 'other' }", "return swarm.agent('a').text").value(), "other");
    project
        .script("swarm.workflow { allow = { exec = {} }, gates = { g = { check = { 'true' } } } }")
        .refused("gate `g`");
    assert_eq!(project.take_calls(), "");
}

/// That a command which does not ask has none is tested in `views::overlay_only`.
#[test]
fn a_command_gets_the_network_only_if_its_header_asks_too() {
    let (project, server) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    let connect = format!(
        "swarm.workflow {{ allow = {{ network = true }} }}
        return swarm.exec({{ 'bash', '-c', ': </dev/tcp/127.0.0.1/{port}' }}, {{ try = true, network = true }}).ok"
    );
    assert_eq!(project.script_with(&connect, &["--allow", "network"]).value(), true);
    project
        .script_with("swarm.exec({ 'true' }, { network = true })", &["--allow", "network"])
        .error("denied", "network");
}

/// | `max_depth`, runs inside runs | 1 |
#[test]
fn a_job_may_call_swarm_only_to_the_configured_depth() {
    let project = project().with("inner.lua", "return 'inner'");
    let script = format!(
        "local r = swarm.exec({{ '{}', 'script', 'inner.lua' }}, {{ try = true }}) return r.stdout .. r.stderr",
        Project::binary().display()
    );
    let refusal = project.capped_script(&script).value().to_string();
    assert!(refusal.contains("`SWARM_DEPTH` is 1") && refusal.contains("raise `max_depth`"), "{refusal}");
    assert_eq!(project.script("return swarm.agent('a echo $SWARM_DEPTH').text").value(), "a1");
    let said = project.with_config("max_depth = 2").script(&script).value();
    assert!(said.as_str().unwrap().starts_with("inner\n"), "{said}");
}
