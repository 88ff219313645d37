//! Work in flight when a pool runs dry or the host stops.

use rustix::process::Signal;

use crate::support::{Project, Ran, wait_until};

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

#[test]
fn a_pool_that_began_the_work_is_one_of_its_authors() {
    let begins = "if mkdir ~/.a/once; then tool 'echo half > work' edited; ENDING; fi
        if rm ~/.a/dry; then echo 'out of quota' >&2; exit 1; fi; say '{\\\"ok\\\":true,\\\"summary\\\":\\\"\\\",\\\"concerns\\\":[]}'";
    let script = "swarm.workflow { allow = { write = '**' } }
        local done = swarm.agent('task', { write = '**', pool = { 'a', 'b' } })
        swarm.ask('?')
        local other = swarm.agent('x', { independent = done, try = true })
        return { done.pool, done.coauthors[1].pool, other.error.kind, swarm.review('good', { subject = done }).reviewer.independent }";
    for ending in ["echo 'out of quota' >&2; exit 1", "hang"] {
        let project = Project::new().with_historian("a", &begins.replace("ENDING", ending));
        let project = project.with_historian("b", &begins.replace("mkdir ~/.a/once", "false"));
        project.sh("sed -i 's/controls =/tier = 3, &/' \"$SWARM_HOME\"/connectors/?.lua");
        let paused = if ending == "hang" {
            stop(&project, &["script", &project.save(script)], Signal::KILL);
            project.sh("touch ~/.a/dry");
            project.resume(&[])
        } else {
            project.script(script)
        };
        project.ok(&["answer", "last", &paused.waits_for("question", "?"), "!"]);
        project.ok(&["pools", "--refresh"]);
        assert_eq!(project.resume(&[]).value(), serde_json::json!(["b", "a", "no_route", false]), "{ending}");
    }
}

/// Stops the host once the agent on `a` hangs.
fn stop(project: &Project, arguments: &[&str], signal: Signal) {
    let run = project.start(arguments);
    wait_until("the agent hangs", || run.stderr_so_far().contains("a: waiting"));
    run.signal(signal);
    run.wait();
    wait_until("its processes have gone", || project.processes().is_empty());
}

/// Stops the host once the agent has made its first edit.
fn interrupted(signal: Signal) -> Project {
    let body = "if mkdir ~/.a/once; then tool 'echo half > work; rm src/old; echo new > src/edited' edited; hang; fi
        tool 'echo rest >> work' finished; say done";
    // With a key, all output goes through the redactor, which must not hold back the last lines of a quiet job.
    let key = format!("[pools.a]\nenv = {{ API_KEY = '{}' }}", "dummy-key-".repeat(20));
    let project = Project::new().with_historian("a", body).with_config(&key);
    let project = project.with("src/old", "").with("src/edited", "old\n").with("src/kept", "kept\n");
    stop(&project, &["script", &project.save(WRITER)], signal);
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
fn an_agent_that_was_at_work_when_the_script_failed_goes_on() {
    let body = "if mkdir ~/.a/once; then tool 'echo half > work' edited; hang; fi; tool 'echo rest >> work' finished; say done";
    let project = Project::new().with_historian("a", body);
    let script = "swarm.workflow { allow = { write = '**' } }
        local writer = swarm.spawn('writer', function() return swarm.agent('task', { write = '**' }).text end)
        swarm.exec { 'sh', '-c', 'until test -e ~/go/now; do sleep 0.01; done; test -e ~/go/on' }
        return writer:await()";
    project.sh("mkdir ~/go");
    let run = project.start(&["script", &project.save(script)]);
    wait_until("the agent hangs", || run.stderr_so_far().contains("a: waiting"));
    project.sh("touch ~/go/now");
    run.wait().expect("failed");
    project.sh("touch ~/go/on");
    assert_eq!(project.resume(&[]).value(), "done");
    assert_eq!(project.read("work").unwrap(), "half\nrest\n");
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
fn a_killed_agents_edits_are_kept_aside_if_they_clash_with_a_persons() {
    let project = interrupted(Signal::KILL);
    project.write("src/edited", "mine\n");
    project.resume(&[]).noted("`src/edited` changed in the meantime");
    assert_eq!(project.read("src/edited").unwrap(), "mine\n");
}

const RESTART: &str =
    "find \"$SWARM_HOME\"/runs/*/unfinished -maxdepth 3 -name turn.json -exec sed -i 's/\"boot\":\"/&x/' {} +";

#[test]
fn after_a_restart_of_the_machine_a_killed_agents_edits_are_kept_aside() {
    let project = interrupted(Signal::KILL);
    project.sh(RESTART);
    let stderr = project.resume(&[]).noted("the machine has restarted").stderr;
    let kept = &stderr.split_once("its edits are kept as ").unwrap().1[..64];
    assert!(project.plain(&["cas", "get", kept]).stdout.contains("src/edited"));
}

#[test]
fn if_either_is_gone_or_untrusted_both_are_dropped() {
    for damage in [
        "rm ~/.a/*.jsonl",
        "chmod -R u+rwx \"$SWARM_HOME\"/runs; rm -r \"$SWARM_HOME\"/runs/*/unfinished",
        // A copy view's edits are in `tmp`, and an overlay view's in `upper`.
        "cd \"$SWARM_HOME\"/runs/*/; chmod -R u+rwx .; if [ -e unfinished/*/*/stamps ]; then rm -r ../../workspaces/*/copies; else rm -r unfinished/*/*/upper; fi",
        RESTART,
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
fn gc_between_two_kills_and_a_resume_costs_no_work() {
    let body =
        "echo >> ~/.a/count; n=$(wc -l < ~/.a/count); tool \"echo $n > work$n\" edit$n; [ $n = 3 ] || hang; say done";
    let project = Project::new().with_historian("a", body);
    stop(&project, &["script", &project.save(&WRITER.replace(".text", ".session"))], Signal::KILL);
    stop(&project, &["resume", "last"], Signal::KILL);
    assert_eq!(project.swarm(&["gc"]).code, Some(0));
    let session = project.resume(&[]).value();
    assert_eq!(project.sh("cat work*"), "1\n2\n3\n");
    let events = project.session_events(session.as_str().unwrap());
    let results = events.iter().filter(|event| event["type"] == "tool_result");
    assert_eq!(results.map(|event| &event["text"]).collect::<Vec<_>>(), ["edit1", "edit2", "edit3"]);
}

#[test]
fn a_resume_that_reaches_no_agent_costs_no_work() {
    for signal in [Signal::INT, Signal::KILL] {
        let project = interrupted(signal);
        std::fs::rename(project.bin.join("a"), project.outside("a")).unwrap();
        project.resume(&[]).expect("failed").error("no_route", "");
        std::fs::rename(project.outside("a"), project.bin.join("a")).unwrap();
        assert_eq!(project.resume(&["--limit", "agents=2"]).value(), "done");
        assert_eq!(project.read("work").unwrap(), "half\nrest\n");
    }
}

/// The change that a resume said it had kept, as an agent is shown it after `swarm gc`.
fn kept_patch(project: &Project, resumed: &Ran) -> String {
    let kept = &resumed.stderr.split_once("its edits are kept as ").expect(&resumed.stderr).1[..64];
    assert_eq!(project.swarm(&["gc"]).code, Some(0));
    project.script(&format!("swarm.agent('look', {{ context = {{ change = '{kept}' }} }})"));
    project.sh("cat ~/.a/last-request")
}

#[test]
fn edits_that_a_person_has_overtaken_are_kept_and_not_built_on() {
    for signal in [Signal::INT, Signal::KILL] {
        let project = interrupted(signal);
        project.write("src/edited", "mine\n");
        let resumed = project.resume(&[]).expect("finished");
        assert_eq!(project.last_request("a"), ["user:task"]);
        assert_eq!(project.sh("cat src/edited work"), "mine\nrest\n");
        assert!(kept_patch(&project, &resumed).contains("+half"));
    }
}

#[test]
fn edits_that_have_no_history_are_kept_and_named() {
    let body = "cat > ~/.a/last-request; if mkdir ~/.a/once; then echo half > work; echo waiting; sleep 600; fi; echo rest >> work; echo done";
    let project = Project::new().with_agent("a", body);
    stop(&project, &["script", &project.save(WRITER)], Signal::KILL);
    let resumed = project.resume(&[]).expect("finished");
    assert_eq!(project.read("work").unwrap(), "rest\n");
    assert!(kept_patch(&project, &resumed).contains("+half"));
}

#[test]
fn a_killed_agent_does_not_replace_a_file_that_was_hidden_from_it() {
    let body = "if mkdir ~/.a/once; then tool 'echo theirs > settings' edited; hang; fi; tool 'echo rest > work' edited; say done";
    let project = Project::new().with("settings", "mine\n").with_historian("a", body);
    project.sh("sed -i 's/controls =/hides = { \"settings\" }, &/' \"$SWARM_HOME\"/connectors/a.lua");
    stop(&project, &["script", &project.save(WRITER)], Signal::KILL);
    project.resume(&[]).expect("finished");
    assert_eq!(project.read("settings").unwrap(), "mine\n");
}

#[test]
fn a_shortened_history_does_not_cost_the_next_pool_its_task() {
    let long = "big=$(head -c 15000 /dev/zero | tr '\\0' x); for n in $(seq 30); do tool true $big; done";
    let body = format!("if mkdir ~/.a/once; then say fine; else {long}; echo 'out of quota' >&2; exit 1; fi");
    let project = Project::new().with_historian("a", &body).with_historian("b", "say done");
    let script = "local first = swarm.agent('old-task', { pool = 'a' })
        return swarm.agent('new-task', { pool = { 'a', 'b' }, session = first.session }).pool";
    assert_eq!(project.script(script).value(), "b");
    assert_eq!(project.sh("grep -o '...-task' ~/.b/last-request"), "old-task\nnew-task\n");
}
