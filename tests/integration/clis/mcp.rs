//! The real CLIs as clients of `swarm mcp`, registered by `swarm integrate`.

use std::fs;

use serde_json::json;

use super::{
    mock::Step,
    rig::{Cli, LOGIN, Rig, for_each_cli},
};
use crate::support::Ran;

for_each_cli!(the_cli_finds_the_server_and_the_skill);

fn integrate(rig: &Rig, action: &str) {
    let ran = rig.swarm(&["integrate", action, &rig.cli.name(), "--yes"]);
    assert_eq!(ran.code, Some(0), "{ran:?}");
}

/// Starts the CLI as a person would, and not as one of swarm's agents.
fn converse(rig: &Rig, arguments: &[&str]) {
    let mut command = rig.command(rig.cli.name());
    command.args(arguments).env("ANTHROPIC_BASE_URL", &rig.model.url);
    command.env("GOOGLE_GEMINI_BASE_URL", &rig.model.url).env("GEMINI_API_KEY", LOGIN);
    command.env("GEMINI_CLI_TRUST_WORKSPACE", "true");
    let ran = Ran::from(command.output().unwrap());
    assert_eq!(ran.code, Some(0), "{ran:?}");
}

fn the_cli_finds_the_server_and_the_skill(rig: Rig) {
    let settings = rig.in_home(rig.cli.settings());
    if rig.cli == Cli::Gemini {
        fs::write(&settings, r#"{ "security": { "auth": { "selectedType": "gemini-api-key" } } }"#).unwrap();
    }
    integrate(&rig, "install");
    let asked = match rig.cli {
        Cli::Claude => &["-p", "Hello"][..],
        Cli::Codex => &["exec", "--skip-git-repo-check", "-c", "analytics.enabled=false", "-m", "house", "Hello"],
        Cli::Gemini => &["--model", "gemini-2.5-pro", "-p", "Hello"],
        Cli::OpenCode => &["run", "Hello"],
    };
    converse(&rig, asked);
    let skill = if rig.cli == Cli::Codex { "swarm/SKILL.md" } else { "Delegate work to other coding agents" };
    for words in ["start_script", skill] {
        assert!(rig.model.requests().iter().any(|request| request.holds(words)), "the model never saw `{words}`");
    }
    // As one of swarm's own agents it still works, and is offered no way to start more runs.
    assert_eq!(rig.ask("Hello", ""), "Nothing to report.");
    assert!(!rig.model.last().holds("start_script"));
    integrate(&rig, "remove");
    let left = rig.swarm(&["integrate", "status"]).report;
    assert!(left.as_array().unwrap().iter().all(|row| row["state"] == "absent"), "{left}");
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn claude_checks_starts_and_waits_with_no_shell() {
    let rig = Rig::new(Cli::Claude);
    integrate(&rig, "install");
    let source = "swarm.workflow { allow = { write = { 'a' } }, gates = { there = { check = { 'test', '-s', 'a' } } } } \
        swarm.fs.write('a', 'made')";
    rig.model.play([
        Step::Call("mcp__swarm__check", json!({ "source": source })),
        Step::Call("mcp__swarm__start_script", json!({ "source": source })),
        Step::Call("mcp__swarm__wait", json!({ "run": "last" })),
        Step::Say("It is verified."),
    ]);
    converse(&rig, &["-p", "Make the file", "--allowedTools=mcp__swarm", "--disallowedTools=Bash"]);
    for reply in [r#""diagnostics":[]"#, r#""status":"running""#, r#""status":"verified""#] {
        assert!(rig.model.last().holds(reply), "no tool replied with {reply}: {}", rig.model.last().body["messages"]);
    }
    assert_eq!(rig.read("a").as_deref(), Some("made"));
}
