//! Which failures replay, and how to ask for a result again.

use super::bot::{WRITES, project};

#[test]
fn only_the_trailing_failures_of_a_failed_run_are_tried_again() {
    let project = project();
    ["fail-handled", "fail-y", "fail-z"].iter().for_each(|flag| project.set(flag, ""));
    let script = "local handled = swarm.agent('handled', { try = true }) swarm.agent('next')
        swarm.map({ 'x', 'y', 'z' }, function(n) swarm.agent(n) end) return handled.ok";
    project.script(script).expect("failed");
    project.take_calls();
    ["fail-handled", "fail-y", "fail-z"].iter().for_each(|flag| project.unset(flag));
    assert!(project.plain(&["resume", "last", "--preview"]).stdout.contains("it failed with `exit`"));
    assert_eq!(project.resume(&[]).value(), false);
    assert_eq!(project.take_calls(), "y z");
    assert_eq!(project.resume(&["--retry-failed"]).value(), true);
    assert_eq!(project.take_calls(), "handled");
}

#[test]
fn a_failure_that_a_parent_task_has_built_on_replays_unless_it_ended_the_run() {
    let project = project();
    ["fail-x", "fail-late"].iter().for_each(|flag| project.set(flag, ""));
    let script = "local x = swarm.map({ 'x' }, function(n) swarm.agent(n) end, { try = true })[1]
        local ended local late = swarm.spawn('late', function()
          local answer = swarm.agent('late', { try = true }) ended = true return assert(answer.ok, answer.error)
        end)
        while not ended do swarm.sleep(0.01) end
        swarm.agent('next') late:await() return x.ok";
    project.script(script).expect("failed");
    project.take_calls();
    ["fail-x", "fail-late"].iter().for_each(|flag| project.unset(flag));
    assert_eq!(project.resume(&[]).value(), false);
    assert_eq!(project.take_calls(), "late");
}

#[test]
fn a_failure_that_later_tasks_have_built_on_replays() {
    let tests = "function() return swarm.exec({ 'sh', '-c', 'date +%N; exit 1' }, { try = true }).stdout end";
    for way in ["swarm.parallel({ t = TESTS }).t", "swarm.isolate(TESTS).value", "swarm.race { t = TESTS }"] {
        let handled = way.replace("TESTS", tests);
        let project = project();
        project.set("fail-last", "");
        let script = format!(
            "local output = {handled}
            swarm.map({{ 'a', 'b' }}, function(n) swarm.agent(n .. ' : ' .. output) end) swarm.agent('last')"
        );
        project.script(&script).expect("failed");
        assert_eq!(project.take_calls(), "a b last");
        project.unset("fail-last");
        project.resume(&[]).expect("finished");
        assert_eq!(project.take_calls(), "last");
    }
}

#[test]
fn a_failure_is_followed_once_through_a_graph_with_countless_paths() {
    let project = project();
    project.set("fail-last", "");
    let script = "local t = { [0] = swarm.spawn(0, function() end) }
        t[1] = swarm.spawn(1, function() return swarm.exec({ 'sh', '-c', 'date +%N; exit 1' }, { try = true }).stdout end)
        for i = 2, 100 do t[i] = swarm.spawn(i, function() t[i - 2]:await() return t[i - 1]:await() end) end
        swarm.spawn('told', function() swarm.agent('a : ' .. t[100]:await()) end):await() swarm.agent('last')";
    project.capped(&["script", &project.save(script)]).expect("failed");
    project.unset("fail-last");
    project.resume(&[]).expect("finished");
    assert_eq!(project.take_calls(), "a last last");
}

#[test]
fn a_report_of_a_failure_does_not_keep_it_but_an_agents_does_and_the_way_on_is_given() {
    for (report, status) in [("swarm.fs.write('report', 'bad')", "finished"), ("swarm.agent('sum')", "failed")] {
        let project = project();
        project.set("fail-x", "");
        let body = format!(
            "local x = swarm.map({{ 'x' }}, function(n) swarm.agent(n) end, {{ try = true }})[1]
            if not x.ok then {report} error(x.error) end"
        );
        project.script(&format!("{WRITES}{body}")).expect("failed");
        project.unset("fail-x");
        project.resume(&[]).expect(status);
        assert_eq!(project.plain(&["resume", "last"]).stderr.contains("--retry-failed"), status == "failed");
    }
}

#[test]
fn a_fault_of_the_machine_does_not_retry_the_failure_that_a_finished_agent_was_told_of() {
    let project = project();
    let body = "local output = swarm.exec({ 'sh', '-c', 'date +%N; exit 1' }, { try = true }).stdout
        swarm.agent('w echo mended > file; : ' .. output, W)";
    project.set("hold-w", "");
    let run = project.begin(&format!("{WRITES}{body}"), &[]);
    project.await_call("w");
    // A landing first writes a note of this name.
    project.sh("cd ../state/runs/*; mkdir landing.new");
    project.unset("hold-w");
    run.wait().expect("failed").error("host", "landing.new");
    project.sh("rmdir ../state/runs/*/landing.new");
    project.resume(&[]).expect("finished");
    assert_eq!((project.take_calls(), project.read("file").unwrap()), ("w".into(), "mended\n".into()));
}

#[test]
fn a_last_failure_that_was_handled_replays() {
    let project = project();
    project.set("fail-a", "");
    project.script("swarm.agent('a', { try = true })").expect("finished");
    assert_eq!(project.resume(&[]).expect("finished").report["effects"]["failed"], 1);
    assert_eq!(project.take_calls(), "a");
}

#[test]
fn a_timeout_replays_until_its_deadline_changes() {
    let project = project();
    project.set("hold-a", "");
    let script = "local a = swarm.agent('a', { try = true, timeout = 0.2 }) return a.ok or a.error.kind";
    assert_eq!(project.script(script).value(), "timeout");
    project.unset("hold-a");
    assert_eq!(project.resume(&[]).value(), "timeout");
    assert_eq!(project.resume_edited(&script.replace("0.2", "60")).value(), true);
}

#[test]
fn a_spent_quota_is_not_a_result() {
    let project = project().with_program("bot", "echo usage limit reached >&2; exit 1");
    project.script_with("return swarm.agent('a', { try = true }).ok", &["--no-wait"]).expect("paused");
    assert_eq!(project.finished(), [""; 0]);
}

#[test]
fn redo_runs_one_effect_and_what_depends_on_it() {
    let project = project();
    let body = "swarm.agent('a') swarm.agent('w date +%N >> file', W) swarm.agent('b')";
    project.script(&format!("{WRITES}{body}")).expect("finished");
    project.take_calls();
    project.resume(&["--redo", "9"]).refused("no effect 9");
    assert_eq!(project.ok(&["resume", "last", "--redo", "1", "--preview"])["next"][0]["cause"], "retry");
    for (flags, calls) in [(&[][..], ""), (&["--redo", "1"], "a"), (&["--redo", "2"], "b w"), (&[], "")] {
        project.resume(flags).expect("finished");
        assert_eq!(project.take_calls(), calls);
    }
}

#[test]
fn redo_of_an_attempt_that_was_replaced_names_the_one_that_stands() {
    let project = project();
    project.script("swarm.agent('a')").expect("finished");
    project.resume(&["--redo", "1"]).expect("finished");
    project.resume(&["--redo", "1"]).refused("`--redo 2`");
}
