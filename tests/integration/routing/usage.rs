use serde_json::json;

use super::MODELS;
use crate::support::Project;

/// Each call uses 100 tokens and a dollar, and reports its cost for the whole conversation.
const METERED: &str = r#"n=$(wc -l < ~/.rich/calls); cost=1; case $call in *'"session"'*) cost=2;; esac
    echo '{"type":"session","id":"s"}'; echo '{"type":"usage","input":60,"cache_read":30,"output":10,"cost":'$cost'}'
    echo '{"type":"meter","minutes":10080,"used":'$((n * 2))',"resets_at":'$(($(date +%s) + 9000))'}'; say fine"#;

#[test]
fn usage_is_marked_and_a_continued_conversation_is_counted_once() {
    let project = Project::new().with_rich_agent("rich", MODELS, METERED);
    let run =
        project.script("return swarm.agent('y', { session = swarm.agent('x').session }).usage").expect("finished");
    let marks = json!({"input": "reported", "cache_read": "reported", "cache_write": "unknown", "output": "reported", "cost": "reported", "quota": "estimated"});
    assert_eq!(
        run.report["value"],
        json!({"input": 60, "cache_read": 30, "output": 10, "cost": 1.0, "quota": 2.0, "marks": marks})
    );
    assert_eq!((&run.report["usage"]["input"], &run.report["usage"]["cost"]), (&json!(120), &json!(2.0)));
    assert_eq!(project.swarm(&["pools"]).report[0]["meters"][0]["used"], 4.0);
}

#[test]
fn what_a_cli_does_not_report_is_estimated_or_unknown() {
    let project = Project::new().with_agent("a", "echo 12345678");
    let usage = project.script("return swarm.agent('abcd').usage").value();
    assert_eq!(
        json!([usage["input"], usage["output"], usage["marks"]["input"], usage["marks"]["cost"]]),
        json!([1, 2, "estimated", "unknown"])
    );
    let project = project.with_config("pools.a.price = { input = 1e6, output = 2e6 }");
    let usage = project.script("return swarm.agent('abcd').usage").value();
    assert_eq!((&usage["cost"], &usage["marks"]["cost"]), (&json!(5.0), &json!("estimated")));
}

#[test]
fn a_fan_out_cannot_overshoot_a_token_or_cost_limit() {
    for (limit, raised) in [("tokens = 300", "tokens=1000"), ("cost = 3", "cost=10")] {
        let project = Project::new().with_rich_agent("rich", MODELS, METERED);
        let script = format!(
            "swarm.workflow {{ limits = {{ {limit} }} }}; return #swarm.map({{1,2,3,4,5,6}}, function() return swarm.agent('x') end)"
        );
        assert_eq!(project.script(&script).expect("paused").report["waiting"][0]["kind"], "limit");
        assert_eq!(project.sent_to("rich").len(), 3);
        assert_eq!((project.resume(&["--limit", raised]).value(), project.sent_to("rich").len()), (json!(6), 6));
    }
}

#[test]
fn a_negative_cost_is_unknown() {
    let project = Project::new().with_rich_agent("rich", MODELS, r#"echo '{"type":"usage","cost":-1}'; say fine"#);
    let project = project.with_config("pools.rich.price = { input = -1, output = -1 }");
    let script = "swarm.workflow { limits = { cost = 2 } }; return { swarm.agent('x').usage.marks.cost, swarm.budget().cost == 2 }";
    assert_eq!(project.script(script).value(), json!(["unknown", true]));
}
