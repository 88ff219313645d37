//! The standard library, and libraries of the user's.

use serde_json::json;

use super::*;

/// | A planner's turn, and so its goal | 64 KB |
#[test]
fn a_planners_goal() {
    let done = r#"wc -c > ~/.a/size; echo '{"action":"blocked","script":"","more":false,"reason":"no idea"}'"#;
    let (project, lua) = (Project::new().with_agent("a", done), "require('std.plan').run { goal = ('x'):rep($N) }");
    let refusal = run(&project, &sized(lua, 64_000)).report["error"]["message"].to_string();
    let excess: usize = refusal.split(' ').find_map(|word| word.parse().ok()).expect(&refusal);
    assert_edge(&project, lua, 64_000 - excess, "invalid", "1 bytes too long");
    assert!((64_000 - excess..64_000).contains(&project.sh("cat ~/.a/size").trim().parse().unwrap()));
}

/// | A check's output that `std.repair` passes on | 20,000 bytes |
#[test]
fn a_checks_output() {
    let lua = "local seen
        pcall(require('std.repair').run, {
          check = function() return { ok = false, output = ('~'):rep($N) } end,
          edit = function(failure) seen = seen or failure end,
          rounds = 1,
        })
        return seen";
    let project = Project::new();
    assert_eq!(run(&project, &sized(lua, 20_000)).value(), "~".repeat(20_000));
    let cut = run(&project, &sized(lua, 20_001)).value().as_str().unwrap().to_owned();
    assert!(cut.len() <= 20_000 && cut.starts_with('~') && cut.ends_with('~'));
    assert_eq!(cut.trim_matches('~'), "\n[... cut ...]\n");
}

/// | Output that `std.repair` compares | 1,000,000 bytes |
#[test]
fn output_that_is_compared() {
    let lua = "local edits = 0
        pcall(require('std.repair').run, {
          check = function() return { ok = false, output = ('~'):rep(250000) .. edits .. ('~'):rep($N - 250001) } end,
          edit = function() edits = edits + 1 end,
        })
        return edits";
    let project = Project::new();
    assert_eq!([1_000_000, 1_000_001].map(|size| run(&project, &sized(lua, size)).value()), [3, 2]);
}

/// | The diff in an objection of `std.guard` | 10,000 bytes |
#[test]
fn a_guards_objection() {
    let lua = r"local head = 'diff --git a/tests.py b/tests.py\n--- a/tests.py\n+++ b/tests.py\n@@ -1 +1 @@\n-a\n+'
        local diff = head .. ('~'):rep($N - #head - 1) .. '\n'
        local shown = require('std.guard').objection(diff, 'Fix it'):match('diff %-%-git.*')
        return { #shown, shown == diff }";
    let project = Project::new();
    assert_eq!(run(&project, &sized(lua, 10_000)).value(), json!([10_000, true]));
    assert_eq!(run(&project, &sized(lua, 10_001)).value(), json!([10_000, false]));
}

/// | Of the descriptors 3 to 9, those that a shell check with a pipe uses itself | 5 |
#[test]
fn a_checks_descriptors() {
    let lua = "local line = 'exec'
        for descriptor = 3, 2 + $N do line = line .. ' ' .. descriptor .. '>/dev/null' end
        assert(not require('std.repair').command(line .. '; false | cat')().ok)";
    assert_edge(&Project::new(), lua, 5, "invalid", "descriptors 3 to 9");
}

/// | A [feature's](feature.md) specification; one list in it | 24,000 bytes; 60 items |
#[test]
fn a_specification() {
    let lua = "return require('std.feature.plan').faults({ ('x'):rep(24001 - #'[\"\"]') }, {})";
    assert_eq!(run(&Project::new(), lua).value(), json!(["the specification is 24001 bytes long, and may be 24000"]));
    let lua = "swarm.agent('x', { schema = require('std.feature.plan').SCHEMA.properties.requirements })";
    let list = json!(vec![json!({ "id": "a", "text": "b" }); 61]);
    run(&Project::new().with_agent("a", &format!("echo '{list}'")), lua).error("schema", "more than 60 items");
}

/// | Lua in one library | 32 MiB |
#[test]
fn a_library() {
    let project = Project::new();
    project.sh("mkdir ../large; cd ../large; truncate -s 8M a.lua b.lua c.lua d.lua; echo > e.lua");
    assert_refused(project.capped(&["lib", "add", "large", "../large"]), "invalid", "more than 32 MiB");
    assert!(project.snapshot().is_empty());
}
