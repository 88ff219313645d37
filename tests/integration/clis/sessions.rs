//! Conversations that go from one real CLI to another, as the model sees them.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    mock::{Request, Step, shell},
    rig::{Cli, Rig, WRITER, for_each_cli},
};
use crate::{
    session::samples::{call, result, said},
    support::wait_until,
};

for_each_cli! {
    a_written_history_is_listed_and_resumed,
    a_killed_agent_goes_on_from_its_first_edit,
}

const NO_RESULT: &str = "[No result: the call was interrupted]";

/// Forty-four events, of which one call failed and one was never answered.
fn long_history() -> Vec<Value> {
    let round = |n: usize| {
        let id = format!("old_{n}");
        let outcome = match n {
            7 => json!({ "type": "interruption" }),
            _ => result(&id, &format!("result-{n}."), n == 3),
        };
        let input = if n == 5 { format!("input-{n}.") } else { json!({ "q": format!("input-{n}.") }).to_string() };
        [
            said("user", &format!("question-{n}.")),
            call(&id, &input),
            outcome,
            said("assistant", &format!("answer-{n}.")),
        ]
    };
    (0..11).flat_map(round).collect()
}

#[track_caller]
fn holds_in_order(request: &Request, texts: impl IntoIterator<Item = String>) {
    let body = ["messages", "input", "contents"].map(|name| request.body[name].to_string()).concat();
    texts.into_iter().fold(0, |from, text| {
        from + body[from..].find(&text).unwrap_or_else(|| panic!("`{text}` is missing or out of order in {body}"))
    });
}

/// Checks for all of `long_history`, and then for `later`.
#[track_caller]
fn holds_the_history(request: &Request, cli: Cli, later: &[&str]) {
    let round = |n| {
        let outcome = if n == 7 { NO_RESULT.into() } else { format!("result-{n}.") };
        [format!("question-{n}."), format!("input-{n}."), outcome, format!("answer-{n}.")]
    };
    holds_in_order(request, (0..11).flat_map(round).chain(later.iter().map(ToString::to_string)));
    let failure = match cli {
        Cli::Claude => r#""content":"result-3.","is_error":true"#,
        Cli::Codex => r"[The call failed]\nresult-3.",
        Cli::Gemini => r#"{"error":"result-3."}"#,
        // Chat completions have no flag for it.
        Cli::OpenCode => "result-3.",
    };
    holds_in_order(request, [failure.into()]);
}

/// What the CLI's own list of conversations shows in the workspace.
fn listing(rig: &Rig) -> String {
    let newest = format!("ANTHROPIC_BASE_URL={} claude -p --continue --fork-session hello", rig.model.url);
    rig.sh(match rig.cli {
        // Its picker needs a terminal. This takes the newest of the same list.
        Cli::Claude => &newest,
        Cli::Codex => {
            r#"mkfifo ~/in; codex app-server < ~/in | { exec 3> ~/in
            echo '{"id":1,"method":"initialize","params":{"clientInfo":{"name":"test","version":"0"}}}' >&3
            echo '{"id":2,"method":"thread/list","params":{}}' >&3; grep -m1 '"id":2'; }"#
        }
        Cli::Gemini => "GEMINI_API_KEY=none gemini --list-sessions 2>&1",
        Cli::OpenCode => "opencode session list",
    })
}

fn a_written_history_is_listed_and_resumed(rig: Rig) {
    let rig = if rig.cli == Cli::OpenCode && !rig.on_copy_views() { rig.probed() } else { rig.with_known_model() };
    let (id, pool) = (rig.import_events(&long_history()), rig.cli.name());
    let listed = |count: usize| {
        let native = rig.export_session(&id, &pool);
        let shown = listing(&rig);
        match rig.cli {
            Cli::Claude => holds_the_history(&rig.model.last(), rig.cli, &["hello"]),
            _ => assert!(shown.contains(&native), "export {count} is not in {shown}"),
        }
    };
    listed(1);
    // More than a pipe holds, for a CLI that prints its history.
    let message = "Mail a@b.c".to_owned() + &" please".repeat(15_000);
    rig.model.play([shell("printf new-%s 2; exit 3"), Step::Say("It failed.")]);
    rig.swarm(&["session", "continue", &id, "--write", "**", &message]).expect("finished");
    holds_the_history(&rig.model.last(), rig.cli, &["Mail a", "new-2"]);
    let events = rig.session_events(&id);
    let added: Vec<_> = events[44..].iter().map(|event| json!([event["type"], event["failed"]])).collect();
    assert_eq!(json!(added), json!([["user", null], ["tool_call", null], ["tool_result", true], ["assistant", null]]));
    assert_eq!(events[44]["text"], message);
    // Gemini CLI files a project's chats elsewhere once it has run there.
    if rig.cli == Cli::Gemini {
        listed(2);
    }
}

fn a_killed_agent_goes_on_from_its_first_edit(rig: Rig) {
    let rig = rig.with_known_model();
    rig.model.play([shell("echo half > work; printf edit-%s 2"), shell("sleep 86397")]);
    let script =
        format!("swarm.workflow {{ allow = {{ write = '**' }} }} return swarm.agent('Work.', {{ {WRITER} }}).session");
    let run = rig.start(&["script", &rig.save(&script)]);
    wait_until("its second command runs", || rig.processes().iter().any(|process| process.starts_with("sleep 86397")));
    // Claude Code saves its history a moment late.
    let saved = format!("grep -rla 'sleep 86397' ~/{0} | xargs -r grep -la edit-2 || true", rig.cli.state());
    wait_until("its history holds the edit", || !rig.sh(&saved).is_empty());
    run.signal(Signal::KILL);
    run.wait();
    wait_until("its processes have gone", || rig.processes().is_empty());
    assert_eq!(rig.read("work"), None);

    rig.model.play([shell("echo rest >> work"), Step::Say("Done.")]);
    let session = rig.resume(&[]).value();
    holds_in_order(&rig.model.last(), ["Work.", "edit-2", "You were interrupted"].map(String::from));
    assert_eq!(rig.read("work").as_deref(), Some("half\nrest\n"));
    let events = rig.session_events(session.as_str().unwrap());
    let results = events.iter().filter(|event| event["type"] == "tool_result").count();
    assert_eq!(results, 2, "{events:#?}");
}

/// A rig that has `second` for a pool too, on the same model.
fn pair(first: Cli, second: Cli) -> Rig {
    let mut rig = Rig::new(second);
    let config = rig.state.join("config.toml");
    let other = fs::read_to_string(&config).unwrap();
    rig.cli = first;
    rig.sign_in();
    fs::write(&config, fs::read_to_string(&config).unwrap() + &other).unwrap();
    rig
}

fn there_and_back(home: Cli, away: Cli) {
    let rig = pair(home, away);
    let native = rig.export_session(&rig.import_events(&long_history()), &home.name());
    let (id, mut later) = (rig.import_cleanly(&["--from", &home.name(), &native]), Vec::new());
    let legs = [(home, "first", "said-1"), (away, "second", "said-2"), (home, "third", "said-3")];
    let outputs = ["out-first", "out-second", "out-third"];
    for ((cli, prompt, answer), output) in legs.into_iter().zip(outputs) {
        rig.model.play([shell(format!("printf out-%s {prompt}; exit 1")), Step::Say(answer)]);
        let ran = rig.swarm(&["session", "continue", &id, "--pool", &cli.name(), "--write", "**", prompt]);
        assert!(!ran.expect("finished").stderr.contains("set aside"));
        later.extend([prompt, output]);
        holds_the_history(&rig.model.last(), cli, &later);
        later.push(answer);
    }
    let events = rig.session_events(&id);
    assert_eq!(events[..44], long_history());
    assert_eq!((events.len(), events.iter().filter(|event| event["failed"] == true).count()), (56, 4), "{events:#?}");
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn claude_to_codex_to_claude() {
    there_and_back(Cli::Claude, Cli::Codex);
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn codex_to_claude_to_codex() {
    there_and_back(Cli::Codex, Cli::Claude);
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn work_moves_between_claude_and_codex_when_a_quota_runs_out() {
    for (first, second) in [(Cli::Claude, Cli::Codex), (Cli::Codex, Cli::Claude)] {
        let rig = pair(first, second);
        let edit = shell("echo half > work; printf edit-%s 2");
        rig.model.play([edit, Step::OutOfQuota, shell("echo rest >> work"), Step::Say("Done.")]);
        let pools = format!("{WRITER}, pool = {{ '{}', '{}' }}", first.name(), second.name());
        assert_eq!(rig.run(&format!("return swarm.agent('Work.', {{ {pools} }}).pool")).value(), second.name());
        holds_in_order(&rig.model.last(), ["Work.", "edit-2", "You were interrupted"].map(String::from));
        assert_eq!(rig.read("work").as_deref(), Some("half\nrest\n"));
    }
}
