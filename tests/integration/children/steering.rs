use serde_json::json;

use crate::support::{Project, wait_until};

#[test]
fn an_added_gate_binds_the_run_and_cannot_be_changed() {
    let project = Project::new();
    project
        .script("swarm.add_gate('found', { check = { 'true' } }) assert(swarm.add_gate('found', { check = { 'true' } }) == nil)")
        .expect("verified");
    let weaken = "swarm.add_gate('found', { check = { 'false' } }) return swarm.add_gate('found', { check = { 'true' } }, { try = true }).error.kind";
    assert_eq!(project.script(weaken).expect("failed").error("gate", "found").report["value"], "denied");
    project.resume(&[]).expect("failed").error("gate", "found");
}

#[test]
fn a_replacement_retires_added_gates_once_and_late_work_cannot_land() {
    let project = Project::new().with_agent(
        "a",
        "touch ~/.a/started; until [ -e ~/.a/go ]; do sleep 0.02; done; echo old > old.txt; echo done",
    );
    let script = "swarm.workflow { allow = { write = '**' } }
        swarm.add_gate('accept', { check = { 'false' } })
        local late = swarm.agent('work', { write = '**', try = true })
        local guidance = swarm.steering()
        swarm.add_gate('accept', { check = { 'test', '-e', 'new.txt' } })
        swarm.fs.write('new.txt', guidance[2].text)
        swarm.ask('go on?')
        return { late.error.kind, guidance[1].replace, guidance[2].replace, #swarm.steering() }";
    let run = project.start(&["script", &project.save(script)]);
    wait_until("the agent works", || project.home.join(".a/started").exists());
    project.swarm(&["steer", "last", "a hint"]);
    project.swarm(&["steer", "last", "--replace", "another aim"]);
    project.sh("touch ~/.a/go");
    let wait = run.wait().expect("paused").report["waiting"][0]["id"].to_string();
    project.swarm(&["answer", "last", &wait, "yes"]);
    assert_eq!(project.resume(&[]).expect("verified").report["value"], json!(["rejected", false, true, 0]));
    assert_eq!(project.sh("ls; cat new.txt"), "new.txt\nanother aim");
}

#[test]
fn a_script_that_never_takes_a_replacement_does_not_succeed() {
    let project = Project::new();
    project.script("swarm.steering() swarm.ask('?')").expect("paused");
    project.swarm(&["steer", "last", "--replace", "another aim"]);
    project.swarm(&["answer", "last", "1", "yes"]);
    project.resume(&[]).expect("failed").error("rejected", "objective was replaced");
}

#[test]
fn a_script_that_cannot_take_steering_is_sent_none_and_goes_on() {
    let child = "swarm.steering { try = true } return swarm.ask('?')";
    let large = format!("return swarm.ask('swarm.steering()') --{}", " ".repeat(300_000));
    for script in [
        "return swarm.ask('swarm.steering()?')",
        "-- swarm.steering()\nreturn swarm.ask('?') --[[ swarm.steering() ]]",
        "local answer = swarm.ask('?') local swarm = { steering = function() end } swarm.steering() return answer",
        "return swarm.call('child')",
        &large,
    ] {
        let project = Project::new().with("workflows/child.lua", child);
        let wait = project.script(script).expect("paused").report["waiting"][0]["id"].to_string();
        project.swarm(&["steer", "last", "a hint"]).expect("refused").error("invalid", "swarm.steering");
        project.swarm(&["steer", "last", "--replace", "another aim"]).expect("refused");
        project.swarm(&["answer", "last", &wait, "yes"]);
        assert_eq!(project.resume(&[]).value(), "yes");
    }
}

#[test]
fn a_script_takes_steering_by_whatever_name_it_calls_for_it() {
    let large = format!("swarm.ask('?') return swarm.steering() --{}", " ".repeat(300_000));
    for script in [
        "local host = swarm swarm.ask('?') return host.steering()",
        "local take = swarm['steering'] swarm.ask('?') return take()",
        "swarm.ask('?') return select(2, pcall(swarm . steering))",
        "local guide = require('guide') swarm.ask('?') return guide()",
        "local take = swarm[('STEERING'):lower()] take() swarm.ask('?') return take()",
        &large,
    ] {
        let project = Project::new().with("swarm.toml", "").with("lib/guide.lua", "local s = swarm return s.steering");
        project.script(script).expect("paused");
        let sent = project.swarm(&["steer", "last", "a hint"]);
        assert_eq!(sent.code, Some(0), "{}: {sent:?}", script.trim_end());
        project.swarm(&["answer", "last", "1", "yes"]);
        assert_eq!(project.resume(&[]).value()[0]["text"], "a hint");
    }
}

#[test]
fn cancel_stops_one_effect_or_the_whole_run() {
    let project = Project::new();
    let script = "local first = swarm.exec({ 'sleep', '601' }, { try = true }) assert(first.error.kind == 'rejected') swarm.exec { 'sleep', '602' }";
    let run = project.start(&["script", &project.save(script)]);
    let runs = |what: &str| project.processes().iter().any(|process| process.starts_with(what));
    wait_until("the first sleeps", || runs("sleep 601"));
    assert_eq!(project.swarm(&["cancel", "last", "--effect", "1"]).report["status"], "running");
    assert!(!runs("sleep 601"));
    wait_until("the second sleeps", || runs("sleep 602"));
    let cancelled = project.swarm(&["cancel", "last"]).report;
    assert!(cancelled["status"] == "cancelled" && cancelled["took_ms"].is_u64() && !runs("sleep"), "{cancelled}");
    run.wait().expect("cancelled");
    project.swarm(&["cancel", "last"]).expect("refused").error("invalid", "ended already");

    project.script("swarm.ask('?')").expect("paused");
    assert_eq!(project.swarm(&["cancel", "last"]).report["status"], "cancelled");
}
