//! Limits and the clock pause a run, with its work kept.

use super::bot::project;

#[test]
fn a_fan_out_stops_at_its_limit_and_a_resume_does_not_reset_it() {
    let project = project();
    let script = "swarm.workflow { limits = { agents = 3 } }
        swarm.map({ 1, 2, 3, 4, 5, 6, 7, 8, 9 }, function(i) swarm.agent(tostring(i)) end)";
    let ran = project.script(script);
    assert_eq!(ran.report["waiting"][0]["flags"], "--limit agents=6");
    ran.waits_for("limit", "`agents`");
    for (flags, calls) in [(&[][..], 3), (&["--limit", "agents=5"], 5), (&[], 5)] {
        project.resume(flags).waits_for("limit", "`agents`");
        assert_eq!(project.calls().len(), calls);
    }
    assert_eq!(project.resume(&["--limit", "agents=9"]).expect("finished").report["usage"]["agents"], 9);
    assert_eq!(project.take_calls(), "1 2 3 4 5 6 7 8 9");
}

#[test]
fn a_limit_cannot_be_caught_and_does_not_stop_the_verdict() {
    let project = project();
    let script = "swarm.workflow { limits = { effects = 2 }, gates = { g = { check = { 'true' } } } }
        for _ = 1, 3 do pcall(swarm.exec, { 'true' }, { try = true }) end";
    project.script(script).waits_for("limit", "`effects`");
    assert_eq!(project.count_effects("exec"), 2);
    project.resume(&["--limit", "effects=3"]).expect("verified");
}

#[test]
fn time_is_summed_over_invocations() {
    let project = project();
    let script = "swarm.workflow { limits = { time = 0.1 } } swarm.sleep(0.15) swarm.agent('a')";
    project.script(script).waits_for("limit", "`time`");
    project.resume(&[]).waits_for("limit", "`time`");
    project.resume(&["--limit", "time=1h"]).expect("finished");
}

#[test]
fn a_sleep_keeps_its_end_across_pauses() {
    let project = project();
    project.script_with("swarm.sleep(1) return 'awake'", &["--no-wait"]).waits_for("timer", "sleep");
    crate::support::wait_until("the sleep is over", || project.resume(&["--no-wait"]).code == Some(0));
    assert_eq!(project.resume(&["--no-wait"]).value(), "awake");
    assert_eq!(project.count_effects("sleep"), 1);
}

#[test]
fn a_sleep_that_loses_a_race_does_not_pause_the_run() {
    let script = "return swarm.race { deadline = function() swarm.sleep('1h') end, work = function() return swarm.agent('a').text end }";
    assert_eq!(project().script_with(script, &["--no-wait"]).value(), "a");
}
