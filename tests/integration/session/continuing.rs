use rustix::process::Signal;
use serde_json::json;

use crate::support::{Project, wait_until};

#[test]
fn a_conversation_goes_to_another_pool_and_back_with_every_turn() {
    let project = Project::new().with_historian("a", "tool true oops; say from-a").with_historian("b", "say from-b");
    let script = "local first = swarm.agent('one', { pool = 'a' })
        swarm.agent('aside', { pool = 'b', session = first.session })
        local second = swarm.agent('two', { pool = 'b', session = first.session })
        swarm.agent('three', { pool = 'a', session = swarm.agent('stay', { session = second.session }).session })";
    project.script(script).value();
    let first = ["user:one", "tool_call:", "tool_result:oops", "assistant:from-a"];
    assert_eq!(
        project.last_request("a"),
        [&first[..], &["user:two", "assistant:from-b", "user:stay", "assistant:from-b", "user:three"]].concat()
    );
    assert!(project.sh("cat ~/.a/last-request").contains("\"failed\":true"));
    let passages: Vec<_> = project
        .effects()
        .iter()
        .map(|effect| effect["receipt"]["answer"]["agent"]["attempts"][0]["history"]["passage"].clone())
        .collect();
    assert_eq!(json!(passages), json!([null, "written", "written", "forked", "written"]));
}

#[test]
fn a_conversation_that_cannot_be_written_is_retold() {
    let project = Project::new().with_historian("a", "say from-a").with_historian("b", "say from-b");
    project.sh("sed -i 's/local lines = {}/error(\"no room\")/' \"$SWARM_HOME\"/connectors/codecs/b.lua");
    let ran =
        project.script("swarm.agent('two', { pool = 'b', session = swarm.agent('one', { pool = 'a' }).session })");
    assert!(ran.expect("finished").stderr.contains("no room"));
    assert_eq!(project.last_request("b"), ["user:Our conversation so "]);
    assert!(project.sh("cat ~/.b/last-request").contains("from-a"));
}

#[test]
fn a_turn_is_recorded_whole_whatever_other_messages_hold_its_prompt() {
    let turn = r#"tool true oops; echo '{"type":"user","text":"go"}' >> $log; say fine"#;
    // Like a CLI whose fork keeps only what followed a compaction.
    let forgetful = format!("[ $1 = /dev/null ] || sed -i 1,4d $log; {turn}");
    let project = Project::new().with_historian("a", turn).with_historian("b", &forgetful);
    let script = "local session
        for _, pool in ipairs { 'b', 'b', 'a', 'a' } do session = swarm.agent('go', { pool = pool, session = session }).session end
        return session";
    let events = project.session_events(project.script(script).value().as_str().unwrap());
    let kinds: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["user", "tool_call", "tool_result", "user", "assistant"].repeat(4));
}

const WRITER: &str = "swarm.workflow { allow = { write = '**' }, limits = { agents = 1 } } return swarm.agent('task', { write = '**' }).text";
const HANDED_ON: [&str; 5] =
    ["user:task", "tool_call:", "tool_result:edited", "user:[Request interrupted", "user:You were interrupted"];

#[test]
fn when_a_pool_runs_dry_the_next_gets_the_conversation_and_the_edits() {
    let project = Project::new().with_historian("a", "tool 'echo half > work' edited; echo 'out of quota' >&2; exit 1");
    let project = project.with_historian("b", "tool 'echo rest >> work' finished; say done");
    assert_eq!(project.script(WRITER).value(), "done");
    assert_eq!(
        (project.last_request("b"), project.read("work").unwrap()),
        (HANDED_ON.map(String::from).to_vec(), "half\nrest\n".into())
    );
}

/// Stops the host once the agent has made its first edit.
fn interrupted(signal: Signal) -> Project {
    let body = "if mkdir ~/.a/once; then tool 'echo half > work; rm src/old; echo new > src/edited' edited; echo '{\"type\":\"activity\",\"text\":\"waiting\"}'; sleep 600; fi
        tool 'echo rest >> work' finished; say done";
    // With a key, all output goes through the redactor, which must not hold back the last lines of a quiet job.
    let key = format!("[pools.a]\nenv = {{ API_KEY = '{}' }}", "dummy-key-".repeat(20));
    let project = Project::new().with_historian("a", body).with_config(&key);
    let project = project.with("src/old", "").with("src/edited", "old\n").with("src/kept", "kept\n");
    let run = project.start(&["script", &project.save(WRITER)]);
    wait_until("the first edit is made", || run.stderr_so_far().contains("a: waiting"));
    run.signal(signal);
    run.wait();
    wait_until("its processes have gone", || project.processes().is_empty());
    assert_eq!(project.read("work"), None);
    project
}

#[test]
fn an_interrupted_agent_gets_its_conversation_and_its_edits_back() {
    for (signal, meanwhile) in [(Signal::INT, "runs"), (Signal::KILL, "runs"), (Signal::KILL, "gc")] {
        let project = interrupted(signal);
        assert_eq!(project.swarm(&[meanwhile]).code, Some(0));
        assert_eq!(project.resume(&[]).value(), "done");
        // The CLI forks its own history, which has no mark of the interruption.
        assert_eq!(project.last_request("a"), [&HANDED_ON[..3], &HANDED_ON[4..]].concat());
        assert_eq!(
            project.sh("grep -r '' src/* work; ls src"),
            "src/edited:new\nsrc/kept:kept\nwork:half\nwork:rest\nedited\nkept\n"
        );
    }
}

#[test]
fn a_killed_agent_goes_on_even_if_swarm_cannot_read_its_history() {
    let project = interrupted(Signal::KILL);
    project.sh("rm \"$SWARM_HOME\"/connectors/codecs/a.lua");
    assert_eq!(project.resume(&[]).value(), "done");
    assert_eq!(project.last_request("a"), [&HANDED_ON[..3], &HANDED_ON[4..]].concat());
    assert_eq!(project.read("work").unwrap(), "half\nrest\n");
}

#[test]
fn a_persons_edit_is_seen_though_the_clock_was_set_back_after_the_view_opened() {
    let project = interrupted(Signal::KILL);
    let note = project.sh("ls \"$SWARM_HOME\"/runs/*/unfinished/*/*/turn.json");
    let mut turn: serde_json::Value = serde_json::from_slice(&std::fs::read(note.trim()).unwrap()).unwrap();
    turn["opened"]["wall"] = (turn["opened"]["wall"].as_i64().unwrap() + 3_600_000_000_000).into();
    std::fs::write(note.trim(), turn.to_string()).unwrap();
    project.write("src/edited", "mine\n");
    project.resume(&[]).noted("files that it edited have changed since");
    assert_eq!(project.read("src/edited").unwrap(), "mine\n");
}

#[test]
fn if_either_is_gone_or_untrusted_both_are_dropped() {
    for damage in [
        "rm ~/.a/*.jsonl",
        "chmod -R u+rwx \"$SWARM_HOME\"/runs; rm -r \"$SWARM_HOME\"/runs/*/unfinished",
        // A copy view's edits are in `tmp`, and an overlay view's in `upper`.
        "cd \"$SWARM_HOME\"/runs/*/; chmod -R u+rwx .; if [ -e unfinished/*/*/stamps ]; then rm -r tmp; else rm -r unfinished/*/*/upper; fi",
        "find \"$SWARM_HOME\"/runs/*/unfinished -maxdepth 3 -name turn.json -exec sed -i 's/\"boot\":\"/&x/' {} +",
    ] {
        let project = interrupted(Signal::KILL);
        project.sh(damage);
        assert_eq!(project.resume(&[]).value(), "done");
        assert_eq!(
            (project.last_request("a"), project.read("work").unwrap()),
            (vec!["user:task".into()], "rest\n".into()),
            "{damage}"
        );
    }
}

#[test]
fn only_proven_divergence_stops_a_conversation() {
    let script = "local first = swarm.agent('one') swarm.ask('?') swarm.agent('two', { session = first.session })";
    for (edit, diverges) in [
        ("rm $file", false),
        ("sed -i 2d $file", false),
        ("cat ~/.a/last-request >> $file", false),
        ("sed -i s/one/other/ $file", true),
    ] {
        let project = Project::new().with_historian("a", "say fine");
        let wait = project.script(script).expect("paused").report["waiting"][0]["id"].to_string();
        project.sh(&format!("file={}; {edit}", project.histories("a")[0].display()));
        project.swarm(&["answer", "last", &wait, "go"]);
        if diverges {
            project.resume(&[]).expect("failed").error("conflict", "no longer begins");
        } else {
            project.resume(&[]).value();
            assert_eq!(project.last_request("a"), ["user:one", "assistant:fine", "user:two"], "{edit}");
        }
    }
}
