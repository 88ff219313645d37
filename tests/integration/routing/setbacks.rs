use serde_json::json;

use crate::support::{Project, wait_until};

/// Serves `calls` calls, and then fails each with `error`.
fn failing_after(name: &str, calls: u32, error: &str) -> String {
    format!(
        "echo >> ~/.{name}/calls; if [ $(wc -l < ~/.{name}/calls) -gt {calls} ]; then echo '{error}' >&2; exit 1; fi; echo fine"
    )
}

#[test]
fn a_fan_out_finishes_while_one_pool_runs_dry_and_another_loses_its_sign_in() {
    let project = Project::new().with_agent("a", &failing_after("a", 10, "Usage limit reached"));
    let project = project
        .with_agent("b", &failing_after("b", 15, "Not logged in"))
        .with_agent("c", &failing_after("c", 1000, ""));
    // The third pool is left until the others have failed.
    project.meter("c", "week", "90", "6d");
    let script = "swarm.workflow { limits = { agents = 100 } }
        local items = {}; for i = 1, 100 do items[i] = i end
        return #swarm.map(items, function(i) return swarm.agent('item ' .. i).text end)";
    let run = project.script(script).expect("finished");
    assert_eq!((&run.report["value"], &run.report["usage"]["agents"]), (&json!(100), &json!(100)));
    assert_eq!(run.report["effects"], json!({"ran": 100, "reused": 0, "failed": 0}));
    // Only what was already in flight reached a pool after its first error.
    let sent = (project.sent_to("a").len(), project.sent_to("b").len());
    assert!((11..=18).contains(&sent.0) && (16..=23).contains(&sent.1), "{sent:?}");

    assert_eq!(project.script("return swarm.agent('another run').pool").value(), "c");
    assert_eq!((project.sent_to("a").len(), project.sent_to("b").len()), sent);
    let health = project.swarm(&["health"]);
    assert_eq!((health.code, health.report["clusters"][0].as_array().unwrap().len()), (Some(1), 2));
}

#[test]
fn a_run_waits_for_a_stated_reset_and_the_pool_returns_by_itself() {
    let dry = r#"[ -e ~/.rich/dry ] && { say fine; exit; }; touch ~/.rich/dry
        echo '{"type":"failed","message":"out","setback":"quota","resets_at":'$(($(date +%s) + 2))'}'; exit 1"#;
    let project = Project::new().with_rich_agent("rich", super::MODELS, dry);
    let run =
        project.script("swarm.workflow { limits = { agents = 1 } }; return swarm.agent('x').text").expect("finished");
    assert_eq!(
        (&run.report["value"], &run.report["usage"]["agents"], project.sent_to("rich").len()),
        (&json!("fine"), &json!(1), 2)
    );
}

#[test]
fn a_run_that_waits_for_quota_says_so() {
    let project = Project::new().with_agent("a", "echo 'usage limit reached' >&2; exit 1");
    let run = project.start(&["script", &project.save("swarm.agent('x')")]);
    wait_until("it tells", || {
        run.stderr_so_far().contains("waiting  no pool can serve this call now. `a`: it is out of")
    });
}

#[test]
fn a_lost_sign_in_pauses_the_run_and_a_resume_tries_again() {
    let project = Project::new().with_agent("a", "[ -e ~/.a/login ] || { echo 'not logged in'; exit 0; }; echo fine");
    let run = project.script("return swarm.agent('x').text").expect("paused");
    assert_eq!(run.report["waiting"][0]["kind"], "quota");
    project.resume(&[]).expect("paused");
    project.sh("touch ~/.a/login");
    assert_eq!(project.resume(&[]).value(), "fine");
}

#[test]
fn a_burst_limit_backs_off_and_ramps_up() {
    let limited = r#"if mkdir ~/.rich/once; then echo '{"type":"failed","message":"slow down","setback":"rate"}'; exit 1; fi; say fine"#;
    let project = Project::new().with_rich_agent("rich", super::MODELS, limited);
    let script = "swarm.agent('x'); local after_one = swarm.router.pools()[1].most_in_flight
        swarm.agent('y'); return { after_one, swarm.router.pools()[1].most_in_flight }";
    assert_eq!(project.script(script).value(), json!([2, 4]));
}

#[test]
fn half_the_work_and_then_a_quota_message_moves_to_the_next_pool() {
    let project = Project::new()
        .with_agent("a", "echo half > f; echo 'Let me edit f first.'; echo 'Usage limit reached. Try again at 5pm.'")
        .with_agent("b", "echo whole > f; echo done");
    project.swarm(&["run", "x", "--write", "f", "--pool", "a", "--pool", "b"]).expect("finished");
    assert_eq!(project.read("f").unwrap(), "whole\n");
}
