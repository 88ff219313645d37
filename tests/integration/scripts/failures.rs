//! Failures as tables, `try`, and what cannot be caught.

use serde_json::json;

use super::assert_values;
use crate::support::Project;

#[test]
fn a_failure_is_a_table_that_prints_and_concatenates() {
    let lua = "local _, e = pcall(swarm.exec, { 'sh', '-c', 'echo why; exit 7' })
        return { e.kind, e.effect, e.result.code, e.result.stdout, '' .. e == tostring(e), ('' .. e):match('test.lua:1: ') }";
    assert_eq!(Project::new().script(lua).value(), json!(["exit", 1, 7, "why\n", true, "test.lua:1: "]));
}

#[test]
fn try_gives_the_failure_back() {
    let cases = [
        (
            "local r = swarm.exec({ 'false' }, { try = true }) return { r.ok, r.code, r.error.kind }",
            json!([false, 1, "exit"]),
        ),
        ("return swarm.exec({ 'sleep', '60' }, { timeout = 0.05, try = true }).error.kind", json!("timeout")),
        ("return swarm.agent('hi', { try = true }).error.kind", json!("no_route")),
        ("return swarm.fs.read('a', { try = true })", json!({ "ok": true, "value": "text" })),
        ("return select(2, xpcall(swarm.exec, function(e) return e.kind end, { 'false' }))", json!("exit")),
        ("return select(2, pcall(error, 'plain'))", json!("plain")),
        ("return select(2, pcall(table.sort, { 1, 'a' }))", json!("attempt to compare string with number")),
    ];
    assert_values(&Project::new().with("a", "text"), &cases);
}

#[test]
fn a_script_raises_kinds_of_its_own() {
    Project::new().script("error { kind = 'stale', message = 'too old' }").expect("failed").error("stale", "too old");
}

#[test]
fn cleanup_may_call_effects_while_an_uncaught_error_passes() {
    let project = Project::new();
    let lua = "swarm.workflow { allow = { write = { 'cleaned' } } }
        local _ <close> = setmetatable({}, { __close = function() swarm.fs.write('cleaned', 'yes') end })
        error('broke')";
    assert_eq!(project.script(lua).expect("failed").error("script", "broke").report["error"]["line"], 3);
    assert_eq!(project.read("cleaned").unwrap(), "yes");
}

#[test]
fn cancellation_passes_through_every_way_of_catching() {
    let project = Project::new();
    for catcher in [
        "pcall(block)",
        "xpcall(block, function() caught = true end)",
        "coroutine.resume(coroutine.create(block))",
        "swarm.exec({ 'sleep', '600' }, { try = true })",
        "swarm.map({ 1 }, block, { try = true })",
    ] {
        let lua = format!(
            "local caught = false
            local function block() swarm.sleep('10m') end
            local task = swarm.spawn('t', function() {catcher} caught = true end)
            swarm.now()
            task:cancel()
            return {{ caught, select(2, pcall(task.await, task)).message }}"
        );
        let expected = json!([false, "task `t` was cancelled, so it has no result"]);
        assert_eq!(project.script(&lua).value(), expected, "{catcher}");
    }
}
