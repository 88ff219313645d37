use serde_json::{Value, json};

use crate::support::{Project, Ran, wait_until};

const HISTORY: &str = "\u{feff}{\"type\":\"user\",\"text\":\"hello \\u001b[2J\"}\r\nnot json\r\n{\"type\":\"other\",\"text\":\"reasoning\"}\r\n\
    {\"type\":\"assistant\",\"text\":\"hi\"}\r\n{\"type\":\"user\",\"te";

fn imported(project: &Project) -> String {
    project.write("old.jsonl", HISTORY);
    let Ran { report, stderr, .. } = project.swarm(&["session", "import", "old.jsonl"]);
    assert!(stderr.contains("in line `2` was set aside"), "{stderr}");
    assert_eq!((&report["events"], &report["set_aside"]), (&json!(3), &json!([2])), "{report}");
    report["id"].as_str().unwrap().into()
}

fn texts(project: &Project, id: &str) -> Vec<Value> {
    project.swarm(&["session", "show", id]).report["events"]
        .as_array()
        .unwrap()
        .iter()
        .skip(2)
        .map(|event| event["text"].clone())
        .collect()
}

#[test]
fn an_imported_conversation_goes_on_as_one_timeline_and_can_be_handed_back() {
    let project = Project::new().with_historian("a", "say from-a").with_historian("b", "say from-b");
    let id = imported(&project);
    assert!(project.plain(&["session", "list"]).stdout.contains(" 3 events  hello"));
    project.swarm(&["session", "continue", &id[..4], "--pool", "a", "one"]).expect("finished");
    project.swarm(&["session", "continue", &id, "--pool", "b", "two"]).expect("finished");
    assert_eq!(texts(&project, &id), ["hi", "one", "from-a", "two", "from-b"]);
    assert!(!project.plain(&["session", "show", &id]).stdout.contains('\u{1b}'));
    assert_eq!(project.swarm(&["session", "list"]).report[0]["messages"][1]["delivery"], "sent");

    project.script(&format!("swarm.agent('three', {{ session = '{id}', pool = 'a' }})")).value();
    assert_eq!(
        project.last_request("a")[1..],
        ["assistant:hi", "user:one", "assistant:from-a", "user:two", "assistant:from-b", "user:three"]
    );

    let before: Vec<_> = project.histories("a").into_iter().map(|file| (std::fs::read(&file).unwrap(), file)).collect();
    let exported = project.swarm(&["session", "export", &id, "--to", "a"]).report;
    let native = exported["native"].as_str().unwrap();
    assert_eq!(
        (&exported["command"], &exported["history"]["left_out"]),
        (&json!(format!("a --resume {native}")), &json!(1))
    );
    assert!(before.iter().all(|(bytes, file)| std::fs::read(file).unwrap() == *bytes));
    assert_eq!(project.swarm(&["session", "import", "--from", "a", native]).report["events"], 6);
    project.swarm(&["session", "import", "--from", "a", "*"]).expect("refused").error("invalid", "no conversation");
}

#[test]
fn a_message_has_one_owner_and_a_failed_one_can_be_retried() {
    let project = Project::new()
        .with_historian("a", "[ -e ~/.a/dry ] && echo 'out of quota' >&2; [ -e ~/.a/well ] || exit 1; say fine");
    let id = imported(&project);
    let delivery = |index: usize| project.swarm(&["session", "list"]).report[0]["messages"][index]["delivery"].clone();
    project.swarm(&["session", "continue", &id, "one"]).expect("failed");
    assert_eq!(delivery(0), "failed");
    project.sh("touch ~/.a/well");
    project.resume(&[]).expect("finished");
    assert_eq!((delivery(0), texts(&project, &id)), (json!("sent"), vec![json!("hi"), json!("one"), json!("fine")]));

    project.sh("rm ~/.a/well; touch ~/.a/dry");
    project.swarm(&["session", "continue", &id, "two", "--no-wait"]).expect("paused");
    assert_eq!(delivery(1), "pending");
    project
        .swarm(&["session", "continue", &id, "three"])
        .expect("refused")
        .error("invalid", "has not finished sending");
}

/// Fails on the message "one" until `~/.a/well` is there.
const SHAKY: &str = "[ -e ~/.a/well ] || ! tail -1 $log | grep -q one || exit 1; say fine";

fn send(project: &Project, id: &str, text: &str, status: &str) -> String {
    project.swarm(&["session", "continue", id, text, "--no-wait"]).expect(status).report["run"].as_str().unwrap().into()
}

#[test]
fn a_message_that_is_retried_after_a_later_one_follows_it() {
    let project = Project::new().with_historian("a", SHAKY);
    let id = imported(&project);
    let first = send(&project, &id, "one", "failed");
    send(&project, &id, "two", "finished");
    project.sh("touch ~/.a/well");
    for _ in 0..2 {
        project.swarm(&["resume", &first]).expect("finished");
        assert_eq!(texts(&project, &id), ["hi", "two", "fine", "one", "fine"]);
    }
    assert_eq!(project.last_request("a")[2..], ["user:two", "assistant:fine", "user:one"]);
}

#[test]
fn replies_that_cross_are_both_kept_and_both_handed_on() {
    let slow = "if tail -1 $log | grep -q two; then touch ~/.a/busy; until [ -e ~/.a/go ]; do sleep 0.02; done; fi";
    let project = Project::new().with_historian("a", &format!("{slow}; {SHAKY}"));
    let id = imported(&project);
    let first = send(&project, &id, "one", "failed");
    let second = project.start(&["session", "continue", &id, "two"]);
    wait_until("the second is under way", || project.home.join(".a/busy").exists());
    project.sh("touch ~/.a/well");
    project.swarm(&["resume", &first]).expect("finished");
    project.sh("touch ~/.a/go");
    second.wait().expect("finished");
    send(&project, &id, "three", "finished");
    assert_eq!(
        project.last_request("a")[2..],
        ["user:one", "assistant:fine", "user:two", "assistant:fine", "user:three"]
    );
    assert_eq!(texts(&project, &id), ["hi", "one", "fine", "two", "fine", "three", "fine"]);
    assert_eq!(project.swarm(&["session", "list"]).report[0]["length"], 9);
}

#[test]
fn an_agents_session_has_one_timeline_however_it_is_named() {
    let project = Project::new().with_historian("a", "say fine");
    let session = project.script("return swarm.agent('start').session").value();
    let session = session.as_str().unwrap();
    send(&project, session, "one", "finished");
    send(&project, session, "two", "finished");
    for name in [session, &session[..6]] {
        assert_eq!(texts(&project, name), ["one", "fine", "two", "fine"]);
    }
}

#[test]
fn a_conversation_outlives_its_runs() {
    let project = Project::new().with_historian("a", SHAKY);
    let id = imported(&project);
    let (failed, sent) = (send(&project, &id, "one", "failed"), send(&project, &id, "two", "finished"));
    for command in [&["runs", "delete", "--yes", &failed][..], &["runs", "delete", "--yes", &sent], &["gc"]] {
        assert_eq!(project.swarm(command).code, Some(0));
    }
    assert_eq!(texts(&project, &id), ["hi", "two", "fine"]);
    let messages = [("one", "failed"), ("two", "sent")]
        .map(|(text, delivery)| json!({ "text": text, "run": null, "delivery": delivery }));
    assert_eq!(project.swarm(&["session", "list"]).report[0]["messages"], json!(messages));
    assert!(!project.plain(&["session", "show", &id]).stdout.contains("swarm resume"));
}

#[test]
fn a_pools_key_is_masked_on_import() {
    let key = "dummy-key-0123456789";
    let project =
        Project::new().with_historian("a", "").with_config(&format!("[pools.a]\nenv = {{ API_KEY = '{key}' }}"));
    project.write("old.jsonl", format!("{}\n", json!({ "type": "user", "text": format!("use {key}") })));
    let report = project.swarm(&["session", "import", "old.jsonl"]).report;
    assert_eq!(report["title"], "use [redacted]");
    let shown = project.swarm(&["session", "show", report["id"].as_str().unwrap()]).report;
    assert_eq!(shown["events"][0]["text"], "use [redacted]");
    assert_eq!(project.sh(&format!("grep -rlaF {key} \"$SWARM_HOME\" --exclude config.toml || true")), "");
}

#[test]
fn what_is_no_conversation_is_refused() {
    let project = Project::new().with_historian("a", "").with("notes.txt", "hello\n").with("empty.jsonl", "{\n");
    project.swarm(&["session", "import", "notes.txt"]).expect("refused").error("invalid", "not a conversation");
    project.swarm(&["session", "import", "empty.jsonl"]).expect("refused").error("invalid", "import: line 1 does not");
    let outside = project.swarm(&["session", "continue", &imported(&project), "x", "--write", "../x"]);
    outside.expect("refused").error("invalid", "`--write`: `../x` leaves the workspace");
    project.script("swarm.agent('x', { session = 'abc' })").expect("failed").error("invalid", "no session `abc`");
}
