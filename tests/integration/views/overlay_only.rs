//! What Landlock cannot enforce. `cargo test -- --ignored overlay_only` runs these, where user namespaces are allowed.

use std::{net::TcpListener, os::unix::net::UnixListener};

use serde_json::json;

use super::*;

fn project() -> Project {
    Project::new().with_env("SWARM_VIEWS", "overlay")
}

#[test]
#[ignore = "needs user namespaces"]
fn the_workspace_is_at_its_real_path_inside_its_repository() {
    let mut project = project().with("sub/a", "a").committed();
    project.workspace.push("sub");
    let expected = format!("{}\n M a\n", project.workspace.display());
    assert_eq!(value(&project, "return out('pwd -P; echo b > a; git status --short', all)"), expected);
}

#[test]
#[ignore = "needs user namespaces"]
fn tmp_is_private_and_caches_are_warm_and_throwaway() {
    let project = project();
    project.sh("mkdir ~/.cache; echo warm > ~/.cache/a");
    let name = format!("{}.left", project.outside("").components().as_path().display());
    let body = format!("return {{ out('touch {name}; echo more >> ~/.cache/a; cat ~/.cache/a'), kind('cat {name}') }}");
    assert_eq!(value(&project, &body), json!(["warm\nmore\n", "exit"]));
    assert!(!Path::new(&name).exists());
    assert_eq!(project.sh("cat ~/.cache/a"), "warm\n");
}

#[test]
#[ignore = "needs user namespaces"]
fn modes_outside_hidden_names_and_other_processes_are_out_of_reach() {
    let project = project();
    project.sh("touch ~/note; mkdir ~/.ssh; touch ~/.ssh/key");
    let body = format!(
        "return {{ kind('chmod +x ~/note'), out('ls -A ~/.ssh; ls -A ../state'), kind('test -e /proc/{}/status') }}",
        std::process::id()
    );
    assert_eq!(value(&project, &body), json!(["exit", "", "exit"]));
}

#[test]
#[ignore = "needs user namespaces"]
fn only_a_command_with_the_network_reaches_the_machines_ports() {
    let project = project();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let body = format!(
        "local connect = {{ 'bash', '-c', ': < /dev/tcp/127.0.0.1/{}' }}
        local offline = swarm.exec(connect, {{ try = true }})
        return {{ offline.stderr:match('Connection refused'), swarm.exec(connect, {{ network = true }}).ok }}",
        server.local_addr().unwrap().port()
    );
    let ran = project.script_with(&lua("allow = { network = true }", &body), &["--allow", "network"]);
    // A refusal, and not "unreachable", shows that the job has a loopback of its own.
    assert_eq!(ran.value(), json!(["Connection refused", true]));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_services_socket_is_hidden() {
    let project = project();
    let _service = UnixListener::bind(project.home.join("service.sock")).unwrap();
    project.sh("test -S ~/service.sock");
    assert_eq!(value(&project, "return kind('test -S ~/service.sock')"), "exit");
}

#[test]
#[ignore = "needs user namespaces"]
fn an_agent_writes_its_own_state_but_not_its_settings() {
    let project = project().with_program("bot", "echo new > ~/.bot/session; echo new > ~/.bot/settings; echo done");
    let connector =
        "return { command = { 'bot' }, family = 'bot', tier = 3, state = { '~/.bot' }, settings = { 'settings' } }";
    crate::support::write(&project.state.join("connectors/bot.lua"), connector);
    project.sh("mkdir ~/.bot; echo old > ~/.bot/settings");
    value(&project, "swarm.agent('go')");
    assert_eq!(project.sh("cat ~/.bot/session ~/.bot/settings"), "new\nold\n");
}
