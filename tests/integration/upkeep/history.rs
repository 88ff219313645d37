//! Lists, trees, events and logs.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{HOSTILE, ask, begin, hold, json_lines, release, succeeded, text};
use crate::support::{Project, wait_until};

#[test]
fn the_list_has_the_active_runs_and_filters_find_the_rest() {
    let project = Project::new();
    let names = |flags: &[&str]| {
        let runs = ask(&project, &[&["runs"], flags].concat());
        runs.as_array().unwrap().iter().map(|run| run["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    project.script("swarm.workflow { name = 'done' }").expect("finished");
    assert!(project.plain(&["runs"]).stderr.contains("`swarm runs --all`"));
    project.script("swarm.workflow { name = 'broken' } error('no')").expect("failed");
    drop(begin(&project, "swarm.workflow { name = 'killed' } swarm.sleep(600)", &[], 1));
    let _live = begin(&project, "swarm.workflow { name = 'live' } swarm.sleep(600)", &[], 1);
    assert_eq!(names(&[]), "live killed");
    assert_eq!(names(&["--all"]), "live killed broken done");
    assert_eq!(names(&["--status", "interrupted", "--limit", "1"]), "killed");
    assert_eq!(names(&["--status", "running,failed"]), "live broken");
    assert_eq!(names(&["--name", "ROK"]), "broken");
    assert_eq!(
        (names(&["--since", "1h", "--limit", "3"]), names(&["--since", "0"])),
        ("live killed broken".into(), "".into())
    );
    project.swarm(&["runs", "--status", "faild"]).error("invalid", "did you mean `failed`");
}

#[test]
fn the_tree_has_phases_tasks_routes_and_attempts() {
    let project = Project::new().with_agent("bot", "grep -q 'does not fit' && echo 1 || echo prose");
    let script = "swarm.phase('Look')
        swarm.spawn('left', function() swarm.agent('count', { schema = { type = 'integer' } }) swarm.now() end):await()";
    project.script(script).expect("finished");
    let tree = text(&project, &["runs", "show", "last"]);
    let in_order = [
        "== Look\n",
        " left\n",
        "ok   #1 agent count",
        "test.lua:2",
        "tokens",
        "route bot: ",
        "attempt 2: schema",
        "#2 now",
    ];
    in_order
        .iter()
        .fold(&tree[..], |rest, words| &rest[rest.find(words).unwrap_or_else(|| panic!("{words}: {tree}"))..]);
    let effect = ask(&project, &["runs", "show", "last", "1"]);
    assert_eq!(effect["actions"], json!(["bot: starting", "bot: prose", "bot: starting", "bot: 1"]));
    assert_eq!(text(&project, &["runs", "logs", "last", "1"]), "prose\n1\n");
    assert_eq!(text(&project, &["cas", "get", effect["receipt"]["answer"]["agent"]["text"].as_str().unwrap()]), "1");
    project.swarm(&["runs", "show", "last", "9"]).error("invalid", "no effect 9");
    project.swarm(&["cas", "get", &"0".repeat(64)]).error("invalid", "no blob");
}

#[test]
fn a_long_run_is_summed_up_with_its_failures_and_can_be_paged() {
    let project = Project::new();
    project.script("swarm.exec({ 'false' }, { try = true }) for _ = 1, 1200 do swarm.now() end").expect("finished");
    let summary = text(&project, &["runs", "show", "last"]);
    for words in ["1201 effects, 1 failed", "#1 exec false", "#1201 now", "200 of 1201"] {
        assert!(summary.contains(words), "{words}: {summary}");
    }
    let page = text(&project, &["runs", "show", "last", "--after", "10", "--limit", "2"]);
    assert!(page.contains("#11 ") && page.contains("--after 12") && !page.contains("#13 "), "{page}");
    assert_eq!(project.effects().len(), 1201);
    let events = json_lines(&text(&project, &["runs", "events", "last", "--json"]));
    assert!(events.len() > 2402 && events.iter().zip(1..).all(|(event, number)| event["number"] == number));
}

#[test]
fn events_are_numbered_without_gaps_across_a_resume() {
    let project = Project::new();
    project.script("swarm.phase('One') print('hello') swarm.exec { 'true' } swarm.ask('Go?')").expect("paused");
    ask(&project, &["answer", "last", "1", "yes"]);
    project.resume(&[]).expect("finished");
    let events = json_lines(&text(&project, &["runs", "events", "last", "--json"]));
    let kinds: Vec<_> = events.iter().map(|event| event["type"].as_str().unwrap()).collect();
    let expected =
        "began phase print started ended waiting wait_over stopped began phase print reused started ended stopped";
    assert_eq!(kinds.join(" "), expected);
    assert!(events.iter().zip(1..).all(|(event, number)| event["number"] == number));
    assert_eq!((&events[2]["data"], &events[3]["data"]["label"]), (&json!("hello\n"), &json!("true")));
    assert_eq!(json_lines(&text(&project, &["runs", "events", "last", "--json", "--after", "4"])), events[4..]);
    assert_eq!(json_lines(&text(&project, &["watch", "last", "--json"])), events[8..]);
}

#[test]
fn a_running_job_is_followed_from_outside_with_its_secrets_masked() {
    let project = Project::new().with_env("TOKEN", "hunter2");
    let job =
        format!("echo \"$TOKEN is the word, and more follows\"; {}; echo late; echo oops >&2; exit 3", hold(&project));
    let script = format!(
        "swarm.workflow {{ allow = {{ secrets = {{ 'TOKEN' }} }} }} swarm.exec({{ 'sh', '-c', [[{job}]] }}, {{ secrets = {{ 'TOKEN' }} }})"
    );
    let run = begin(&project, &script, &["--allow", "secret:TOKEN"], 1);
    wait_until("the output shows", || text(&project, &["runs", "logs", "last", "1"]).starts_with("[redacted] is the"));
    let [logs, events] =
        [&["runs", "logs", "last", "1", "-f"][..], &["runs", "events", "last", "-f"]].map(|a| project.start(a));
    let watch = |file: &str| {
        let mut command = project.command(Project::binary());
        let child =
            command.args(["watch", "last"]).stderr(std::fs::File::create(project.outside(file)).unwrap()).spawn();
        wait_until("it is attached", || {
            std::fs::read_to_string(project.outside(file)).unwrap().contains("running test")
        });
        child.unwrap()
    };
    let (mut stays, mut leaves) = (watch("stays"), watch("leaves"));
    rustix::process::kill_process(rustix::process::Pid::from_child(&leaves), Signal::INT).unwrap();
    assert_eq!(leaves.wait().unwrap().code(), Some(130));
    release(&project);
    run.wait().expect("failed").error("exit", "3");
    assert_eq!(stays.wait().unwrap().code(), Some(1));
    assert!(std::fs::read_to_string(project.outside("stays")).unwrap().contains("failed #1 exec"));
    let pieces = json_lines(&succeeded(logs.wait()).stdout);
    let stream = |name: &str| -> String {
        pieces.iter().filter(|piece| piece["stream"] == name).map(|piece| piece["text"].as_str().unwrap()).collect()
    };
    assert_eq!([stream("stdout"), stream("stderr")], ["[redacted] is the word, and more follows\nlate\n", "oops\n"]);
    assert_eq!(json_lines(&events.wait().stdout).last().unwrap()["data"], json!({ "status": "failed" }));
}

#[test]
fn no_view_passes_on_a_control_sequence() {
    let project = Project::new().with_agent("bot", &format!("printf '{HOSTILE}'; printf '{HOSTILE}' >&2; exit 1"));
    let script = r"local bad = '\27[2J\27]0;owned\7\u{9b}' swarm.phase(bad) swarm.log(bad)
        swarm.spawn(bad, function() swarm.agent(bad, { label = bad, try = true }) swarm.now() end):await() swarm.ask(bad)";
    project.script(script).expect("paused");
    for view in ["runs show last", "runs show last 1", "runs logs last 1", "runs events last", "watch last"] {
        let ran = project.plain(&view.split(' ').collect::<Vec<_>>());
        let shown = ran.stdout + &ran.stderr;
        assert!(shown.contains("owned") && !shown.contains(['\x1b', '\x07', '\u{9b}']), "{view}: {shown:?}");
    }
}

#[test]
fn a_closed_pipe_ends_a_follower_quietly() {
    let project = Project::new();
    let _run = begin(&project, "swarm.cas.put(('x'):rep(1e6)) swarm.sleep(600)", &[], 2);
    let blob: Value = project.effects()[0]["receipt"]["answer"]["ref"].clone();
    for arguments in [
        &["runs", "events", "last", "-f"][..],
        &["runs", "logs", "last", "2", "-f"],
        &["cas", "get", blob.as_str().unwrap()],
    ] {
        let mut command = project.command(Project::binary());
        let mut child = command.args(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        assert_eq!(succeeded(child.wait_with_output().unwrap().into()).stderr, "");
    }
}
