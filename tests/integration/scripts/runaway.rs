//! Scripts that never end, or that take all memory.

use super::{assert_errors, has_error};
use crate::support::Project;

#[test]
fn a_memory_bomb_cannot_be_caught() {
    let cases = [
        ("local s = ('x'):rep(1 << 30)", "limit", "memory"),
        ("pcall(string.rep, 'x', 1 << 30) return 'caught'", "limit", "memory"),
        ("xpcall(string.rep, print, 'x', 1 << 30) return 'caught'", "limit", "memory"),
        ("coroutine.resume(coroutine.create(function() return ('x'):rep(1 << 30) end))", "limit", "memory"),
        (
            "swarm.map({ 1 }, function() local s = 'x' while true do s = s .. s end end, { try = true })",
            "limit",
            "memory",
        ),
        ("local t, s = {}, ('x'):rep(1 << 24) while true do t[#t + 1] = s .. #t end", "limit", "memory"),
    ];
    assert_errors(&Project::new(), "failed", &cases);
}

#[test]
fn endless_recursion_is_an_error() {
    let cases = [
        ("local function f() return 1 + f() end f()", "script", "stack overflow"),
        ("local function f() return (('x'):gsub('.', f)) end f()", "script", "stack overflow"),
    ];
    assert_errors(&Project::new(), "failed", &cases);
}

#[track_caller]
fn assert_stopped(lua: &str) {
    let (project, start) = (Project::new(), "swarm.workflow { allow = { write = 'a' } } swarm.fs.write('a', '')");
    let run = project.capped_script(&format!("{start}\n{lua}")).expect("failed");
    assert_eq!(run.report["changed"][0], "a");
    assert_eq!(project.swarm(&["wait", "last"]).report, run.report);
    assert!(has_error(&run, ("limit", "computed for 5 seconds"), ("test.lua", 2)), "{run:?}");
}

/// Each costs five seconds of processor time, so one script nests every place where a loop could hide.
///
/// | Processor time between two waits for an effect | 5 seconds |
#[test]
fn an_endless_loop_is_stopped_wherever_it_hides() {
    assert_stopped(
        "local function spin() while true do end end \
         local function sort() local _ <close> = setmetatable({}, { __close = spin }) table.sort({ 1, 2 }, spin) end \
         local function catch() while true do xpcall(coroutine.wrap(function() while true do pcall(sort) end end), spin) end end \
         swarm.map({ 1 }, catch, { try = true })",
    );
}

#[test]
fn a_pattern_that_backtracks_for_ever_is_stopped() {
    assert_stopped("return ('a'):rep(1e5):find('.-.-.-.-b')");
}
