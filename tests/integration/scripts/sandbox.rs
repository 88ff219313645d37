//! What the sandbox lacks, and that it gives the same results in every process.

use serde_json::json;

use super::{assert_run_time_errors, assert_values};
use crate::support::Project;

#[test]
fn missing_parts_say_what_to_use_instead() {
    let cases = [
        ("io.open('a')", "script", "swarm.fs.read"),
        ("os.time()", "script", "swarm.now"),
        ("debug.getinfo(1)", "script", "not available"),
        ("return package.path", "script", "`require`"),
        ("dofile('a')", "script", "`require`"),
        ("loadfile('a')", "script", "`require`"),
        ("collectgarbage()", "script", "not available"),
        ("string.dump(print)", "script", "dump"),
        ("assert(load('\\27Lua', 'chunk', 'b'))", "script", "binary chunk"),
        ("setmetatable({}, { __gc = function() while true do end end })", "script", "`<close>`"),
        ("setmetatable({}, { __mode = 'k' })", "script", "not available"),
        ("return undefined_name", "script", "not defined"),
        ("return ('%p'):format({})", "script", "address"),
        ("for _ in pairs { [{}] = 1 } do end", "script", "no order"),
        ("next { [print] = 1 }", "script", "no order"),
    ];
    assert_run_time_errors(&Project::new(), &cases);
}

#[test]
fn the_rest_of_lua_works() {
    let cases = [
        ("return load('return x', 'chunk', 't', { x = 5 })()", json!(5)),
        ("unset = nil return unset == nil", json!(true)),
        ("return ('%d%%p %s'):format(1, true)", json!("1%p true")),
        ("return (('ab'):rep(40):gsub('a', ''))", json!("b".repeat(40))),
        (
            "local k = {} for key in pairs { b = 1, a = 1, 7, [9] = 1 } do k[#k + 1] = key end return k",
            json!([1, 9, "a", "b"]),
        ),
        (
            "local t = { 'b2', 'a2', 'b1', 'a1', 'a3' }
            table.sort(t, function(x, y) return x:sub(1, 1) < y:sub(1, 1) end) return t",
            json!(["a2", "a1", "a3", "b2", "b1"]),
        ),
        ("local t = { 3, 1, 2, 5, 4 } table.sort(t, function() return true end) return #t", json!(5)),
    ];
    assert_values(&Project::new(), &cases);
}

#[test]
fn every_process_computes_the_same() {
    let lua = "local seen, set, holes, ties = {}, {}, {}, {}
        local function note(value) seen[#seen + 1] = tostring(value) end
        for n = 1, 300 do set['key' .. n], holes['key' .. n], holes[n % 7 == 0 and -n or n] = n, n, n end
        for key in pairs(set) do note(key) end
        for key in next, set do note(key) end
        for n = 1, 3000 do ties[n] = { rank = n % 3, n = n } end
        table.sort(ties, function(a, b) return a.rank < b.rank end)
        for _, tie in ipairs(ties) do note(tie.n) end
        note(#holes) note({}) note(print) note(coroutine.create(print)) note(('%s'):format({}))
        note(math.random(1 << 40)) math.randomseed() note(math.random())
        note(swarm.json.encode(set)) note(swarm.spawn('t', print))
        return table.concat(seen, ' ')";
    let project = Project::new();
    let first = project.script(lua).value();
    (0..4).for_each(|_| assert_eq!(project.script(lua).value(), first));
}
