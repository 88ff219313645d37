//! The limits that a user can change. A long one is set short, and its default read from what swarm records.

use serde_json::json;

use super::*;

#[track_caller]
fn assert_paused(ran: Ran, words: &str) {
    let wait = ran.expect("paused").report["waiting"][0].take();
    assert_eq!(wait["kind"], "limit");
    assert_has(wait["message"].as_str().unwrap(), words);
}

/// | `agents`, calls in a run | 25 |
#[test]
fn agent_calls() {
    let project = Project::new().with_agent("a", "echo >> ~/.a/calls; echo fine");
    assert_paused(run(&project, "for _ = 1, 26 do swarm.agent('x') end"), "25");
    assert_eq!(project.sh("wc -l < ~/.a/calls"), "25\n");
}

/// | `agents` that a header may ask for without a grant | 200 |
#[test]
fn agents_without_a_grant() {
    let ask = |agents| Project::new().capped_script(&sized("swarm.workflow { limits = { agents = $N } }", agents));
    ask(200).expect("finished");
    ask(201).expect("refused").error("denied", "--limit agents=201");
}

/// | `effects` | 1,000,000 |
/// | `time`, `tokens`, `cost` | Unset |
#[test]
fn effects_time_tokens_and_cost() {
    let project =
        Project::new().with_agent("a", "echo fine").with_config("pools.a.price = { input = 1e6, output = 0 }");
    let defaults = json!({ "agents": 25, "concurrency": 8, "depth": 3, "effects": 1_000_000 - 1 });
    assert_eq!(run(&project, "return swarm.budget()").value(), defaults);
    for (name, value) in [("effects", "2"), ("time", "0.05"), ("tokens", "1"), ("cost", "1")] {
        let lua = format!(
            "swarm.workflow {{ limits = {{ {name} = {value} }} }} swarm.agent('x') swarm.sleep(0.06) swarm.agent('y')"
        );
        assert_paused(project.capped_script(&lua), &format!("`{name}`"));
    }
}

/// | `concurrency`, processes at once | 8 |
#[test]
fn processes_at_once() {
    let count_others = "cd ~/.a; touch out; echo >> in; until [ $(wc -l < in) -ge 8 ]; do sleep 0.05; done; sleep 0.2
        echo $(($(wc -l < in) - $(wc -l < out))) at once; echo >> out";
    let lua = "local seen = swarm.map({ 1, 2, 3, 4, 5, 6, 7, 8, 9 }, function() return swarm.agent('x', { timeout = 60 }).text end)
        table.sort(seen) return seen[9]";
    assert_eq!(run(&Project::new().with_agent("a", count_others), lua).value(), "8 at once");
}

/// | `depth` of child scripts | 3 |
#[test]
fn child_scripts() {
    let nest = |depth| (0..depth).fold("return 1".to_owned(), |inner, _| format!("return swarm.expand({inner:?})"));
    let project = Project::new();
    assert_eq!(run(&project, &nest(3)).value(), 1);
    assert_refused(run(&project, &nest(4)), "limit", "depth");
}

/// | A command's `timeout` | 30 minutes |
#[test]
fn a_commands_timeout() {
    let project = Project::new();
    let lua = "swarm.add_gate('g', { check = { 'true' } }) swarm.exec({ 'sleep', '600' }, { timeout = 0.1 })";
    assert_refused(run(&project, lua), "timeout", "after 100ms; raise `timeout`");
    assert_eq!(project.effects()[0]["receipt"]["answer"]["value"].as_f64(), Some(1800.0));
}

/// | An agent's `timeout`; its `idle` | 2 hours; 15 minutes |
#[test]
fn an_agents_deadlines() {
    let project = Project::new().with_agent("a", "sleep 600");
    for (short, other, seconds) in [("idle", "timeout", 7200), ("timeout", "idle", 900)] {
        let ran = run(&project, &format!("swarm.agent('x', {{ {short} = 0.1 }})"));
        assert_refused(ran, "timeout", &format!("raise `{short}`"));
        assert_eq!(project.effects()[0]["receipt"]["expired"][other]["secs"], seconds);
    }
}
