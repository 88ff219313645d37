//! `map`, `parallel`, `spawn` and `semaphore`.

use serde_json::json;

use super::{assert_errors, assert_values};
use crate::support::Project;

#[test]
fn results_come_in_item_order_or_by_key() {
    let cases = [
        (
            "return swarm.map({ 0.05, 0 }, function(delay, i) swarm.sleep(delay) return i * 10 end)",
            json!([10, 20]),
        ),
        ("return swarm.map({}, print)", json!([])),
        ("return swarm.map({ 1, 1, 2 }, function(n) return n == 2 and n or nil end)", json!([null, null, 2])),
        ("return swarm.map({ true, false }, function(flag) return flag end)", json!([true, false])),
        (
            "return swarm.map({ { id = 1 } }, function(item) return item.id end, { key = function(item) return item.id end })",
            json!([1]),
        ),
        ("return swarm.parallel { a = function() return 1 end, b = function() return 2 end }", json!({ "a": 1, "b": 2 })),
        ("return { swarm.spawn('t', function() swarm.now() return 1, 2 end):await() }", json!([1, 2])),
        (
            "local next_one = coroutine.wrap(function() coroutine.yield(swarm.exec({ 'echo', 'a' }).stdout) return 'b' end)
            return { next_one(), next_one() }",
            json!(["a\n", "b"]),
        ),
    ];
    assert_values(&Project::new(), &cases);
}

#[test]
fn a_failing_item_lets_its_siblings_finish() {
    let cases = [
        (
            "local done = {}
            local _, e = pcall(swarm.map, { 1, 2, 3 }, function(n)
              assert(n > 1, 'first') swarm.now() done[#done + 1] = n
            end, { concurrency = 1 })
            return { e.message, done }",
            json!(["first", [2, 3]]),
        ),
        (
            "local r = swarm.map({ 'true', 'false' }, function(p) return swarm.exec({ p }).code end, { try = true })
            return { r[1], r[2].ok, r[2].error.kind }",
            json!([{ "ok": true, "value": 0 }, false, "exit"]),
        ),
    ];
    assert_values(&Project::new(), &cases);
}

#[test]
fn concurrency_and_semaphores_bound_what_runs_at_once() {
    let project = Project::new();
    for (fan_out, most) in [
        ("swarm.map(items, work)", 6),
        ("swarm.map(items, work, { concurrency = 2 })", 2),
        ("local s = swarm.semaphore(3) swarm.map(items, function() s:run(work) end)", 3),
        ("local s = swarm.semaphore(1) pcall(s.run, s, error) swarm.map(items, function() s:run(work) end)", 1),
    ] {
        let lua = format!(
            "local items, active, most = {{ 1, 2, 3, 4, 5, 6 }}, 0, 0
            local function work() active = active + 1 most = math.max(most, active) swarm.now() active = active - 1 end
            {fan_out} return most"
        );
        assert_eq!(project.script(&lua).value(), most, "{fan_out}");
    }
}

#[test]
fn a_failure_that_nobody_awaits_or_a_deadlock_fails_the_run() {
    let cases = [
        ("swarm.spawn('t', function() error('unseen') end) swarm.now()", "script", "unseen"),
        ("local s = swarm.semaphore(1) s:run(function() s:run(print) end)", "script", "waiting for another"),
    ];
    assert_errors(&Project::new(), "failed", &cases);
}

/// Scheduling that is quadratic in the items would pass the limit on computing without a pause.
#[test]
fn large_maps_stay_within_the_limits() {
    let project = Project::new();
    for (items, body, options) in [
        (30_000, "return n", "nil"),
        (30_000, "return n", "{ concurrency = 4 }"),
        (10_000, "return s:run(function() swarm.budget() return n end)", "nil"),
    ] {
        let lua = format!(
            "local items, s = {{}}, swarm.semaphore(500)
            for n = 1, {items} do items[n] = n end
            return swarm.map(items, function(n) {body} end, {options})[{items}]"
        );
        assert_eq!(project.script(&lua).value(), items);
    }
}
