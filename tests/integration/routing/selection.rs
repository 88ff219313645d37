use serde_json::{Value, json};

use super::MODELS;
use crate::support::Project;

fn pick(project: &Project, options: &str) -> Value {
    project.script(&format!("return swarm.router.pick {options}")).value()
}

#[test]
fn a_calls_options_and_the_configs_tiers_reach_the_router() {
    let project = Project::new()
        .with_echoes(&["a", "b", "c"])
        .with_config("pools.a.tier = 1\npools.b.tier = 2\npools.c.tier = 3");
    assert_eq!(pick(&project, "{ role = 'scout' }")["pool"], "a");
    let pick = pick(&project, "{ role = 'docs', tier = 3 }");
    assert_eq!((&pick["pool"], pick["candidates"].as_array().unwrap().len()), (&json!("c"), 3));
    project
        .script("swarm.agent('x', { role = 'review', pool = 'b' })")
        .expect("failed")
        .error("no_route", "tier 2, and the call needs tier 3");
    project.script("swarm.agent('x', { role = 'revew' })").error("invalid", "did you mean `review`");
    project.script("swarm.agent('x', { tools = { deny = 'Bash' } })").error("no_route", "cannot enforce `tools`");
    assert!(["a", "b", "c"].iter().all(|name| project.sent_to(name).is_empty()));
}

#[test]
fn meters_and_the_pool_in_use_last_from_run_to_run() {
    let project = Project::new().with_echoes(&["a", "b"]);
    let served = || {
        project.script("local pick = swarm.router.pick(); local got = swarm.agent('x').pool; assert(got == pick.pool); return got").value()
    };
    project.meter("a", "week", "40", "84h");
    for (used, pool) in [("20", "b"), ("48", "b"), ("52", "a")] {
        project.meter("b", "week", used, "84h");
        assert_eq!(served(), pool, "{used}");
    }
}

#[test]
fn a_reserve_is_left_for_the_owner() {
    let project = Project::new().with_echoes(&["a"]).with_config("pools.a.reserve = 20");
    project.meter("a", "week", "80", "1d");
    let run = project.script_with("swarm.agent('x')", &["--no-wait"]).expect("paused");
    assert_eq!(run.report["waiting"][0]["kind"], "quota");
    assert!(run.stdout.contains("kept in reserve") && project.sent_to("a").is_empty(), "{}", run.stdout);
}

#[test]
fn work_in_flight_in_another_run_counts_and_is_forgotten_when_that_run_dies() {
    let project = Project::new()
        .with_agent("a", "echo >> ~/.a/calls; sleep 600")
        .with_agent("b", "echo >> ~/.b/calls; sleep 600");
    let busy =
        project.start(&["script", &project.save("swarm.map({1,2,3,4,5,6,7,8}, function() swarm.agent('x') end)")]);
    crate::support::wait_until("all have started", || project.sent_to("a").len() + project.sent_to("b").len() == 8);
    assert_eq!((project.sent_to("a").len(), project.sent_to("b").len()), (4, 4));
    let in_flight = || {
        project.script("local pools = swarm.router.pools(); return { pools[1].in_flight, pools[2].in_flight }").value()
    };
    assert_eq!(in_flight(), json!([4, 4]));
    drop(busy);
    assert_eq!(in_flight(), json!([0, 0]));
}

#[test]
fn models_are_chosen_by_tier_and_a_pin_passes_the_same_checks() {
    let project = Project::new().with_rich_agent("rich", MODELS, "say fine");
    assert_eq!(pick(&project, "{}")["model"], Value::Null);
    assert_eq!(pick(&project, "{ role = 'audit' }")["model"], "big");
    project.script("swarm.agent('x', { model = 'small' })").error("no_route", "`small` is tier 1");
    project.script("swarm.agent('x', { model = 'bigg' })").error("no_route", "did you mean `big`");
    project.script("swarm.agent('x', { model = 'nosy', role = 'docs' })").error("no_route", "retains data");
    let project = project.with_config("pools.rich.allow_data_retention = true").with("RULES.md", "Be brief.");
    project
        .script("swarm.agent('x', { model = 'nosy', role = 'docs', effort = 'low', tools = { allow = {} } })")
        .value();
    let call: Value = serde_json::from_str(&project.sent_to("rich")[0]).unwrap();
    assert_eq!(
        (&call["model"], &call["effort"], &call["tools"]),
        (&json!("nosy"), &json!("low"), &json!({"allow": []}))
    );
    assert!(call["instructions"].as_str().unwrap().contains("Be brief."));
    let answer = &project.effects()[0]["receipt"]["answer"]["agent"];
    assert!(answer["route"]["reason"].is_string() && answer["inventory"].is_string(), "{answer}");
}

#[test]
fn what_a_connector_hides_is_not_in_its_view_or_its_change() {
    let project = Project::new()
        .with_program("plain", "ls -A | xargs")
        .with("a", "")
        .with(".plugins/x.js", "")
        .with("plugins.json", "");
    crate::support::write(
        &project.state.join("connectors/plain.lua"),
        "return { command = { 'plain' }, hides = { '.plugins', 'plugins.json' } }",
    );
    let before = project.snapshot();
    assert_eq!((project.script("return swarm.agent('x').text").value(), project.snapshot()), (json!("a"), before));
}

#[test]
fn pools_that_fail_their_probe_get_no_work() {
    let project = Project::new()
        .with_rich_agent("mute", "nonsense", "say fine")
        .with_rich_agent("old", r#"{"version":"0.1","missing":["--json"]}"#, "say fine")
        .with_rich_agent("out", r#"{"version":"1","signed_in":false}"#, "say fine")
        .with_rich_agent("unsure", r#"{"version":"1"}"#, "say fine");
    let states: Vec<_> =
        project.swarm(&["pools"]).report.as_array().unwrap().iter().map(|pool| pool["state"].clone()).collect();
    assert_eq!(json!(states), json!(["unverified", "unverified", "unavailable", "constrained"]));
    assert_eq!(std::fs::read_dir(&project.home).unwrap().count(), 1, "probing made something beside .gitconfig");
    project.script("swarm.agent('x', { pool = { 'mute', 'old', 'out' } })").error("no_route", "lacks `--json`");
    assert_eq!(project.script("return swarm.agent('x').pool").value(), "unsure");
}

#[test]
fn findings_are_cached_until_the_program_changes() {
    let project =
        Project::new().with_rich_agent("rich", r#"{"version":"'$$-$(cat /proc/sys/kernel/random/uuid)'"}"#, "");
    let version = |project: &Project| project.swarm(&["pools"]).report[0]["version"].as_str().unwrap().to_owned();
    assert_eq!(version(&project), version(&project));
    assert_eq!(version(&project.with_rich_agent("rich", r#"{"version":"2"}"#, "")), "2");
}

#[test]
fn a_stray_key_is_withheld_from_a_cli_that_has_a_login() {
    let project = Project::new().with_env("RICH_KEY", "stray");
    let project = project.with_rich_agent("keyed", r#"{"version":"1"}"#, "say key=$RICH_KEY");
    let project = project.with_rich_agent("plan", r#"{"version":"1","login":true}"#, "say key=$RICH_KEY");
    let said = project
        .script("return { swarm.agent('x', { pool = 'keyed' }).text, swarm.agent('x', { pool = 'plan' }).text }")
        .value();
    assert_eq!(said, json!(["key=stray", "key="]));
}

#[test]
fn independent_rules_out_the_author_and_prefers_another_family() {
    let project =
        Project::new().with_echoes(&["a", "b"]).with_config("pools.a = {}\npools.a2.connector = 'a'\npools.b = {}");
    let script =
        "local first = swarm.agent('x'); return { first.pool, swarm.agent('y', { independent = { first } }).pool }";
    assert_eq!(project.script(script).value(), json!(["a", "b"]));
    project
        .script("swarm.agent('y', { pool = 'a', independent = { swarm.agent('x', { pool = 'a' }) } })")
        .error("no_route", "independent");
}

#[test]
fn a_dearer_pool_does_not_keep_work_that_it_got_by_a_pin_or_as_a_stand_in() {
    let project = Project::new()
        .with_echoes(&["plan", "dear"])
        .with_config("pools.plan.tier = 2\npools.dear = { cost = 5, tier = 3 }");
    let script = "local function pool(options) return swarm.agent('x', options).pool end
        return { pool { pool = 'dear' }, pool {}, pool { role = 'audit' }, pool {} }";
    assert_eq!(project.script(script).value(), json!(["dear", "plan", "dear", "plan"]));
    project.meter("plan", "5h", "95", "1h");
    assert_eq!(project.script("return swarm.agent('x').pool").value(), "dear");
    project.meter("plan", "5h", "0", "5h");
    assert_eq!(pick(&project, "{}")["pool"], "plan");
}

#[test]
fn the_config_corrects_a_tier_and_does_not_opt_in_to_data_retention() {
    let project = Project::new().with_rich_agent("rich", MODELS, "say fine");
    let project = project.with_config("[pools.rich]\ntier = 1\nmodels = { nosy = 3 }");
    project.script("swarm.agent('x', { model = 'nosy' })").error("no_route", "retains data");
    project.script("swarm.agent('x', { model = 'mid' })").error("no_route", "`mid` is tier 1");
    assert_eq!(pick(&project, "{}")["model"], "big");
}
