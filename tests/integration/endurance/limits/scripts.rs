//! A script's source, and what it holds while it runs.

use super::*;
use crate::support::write;

/// | A script, module, connector or imported spec | 8 MiB |
#[test]
fn source_files() {
    let large = " ".repeat((8 << 20) + 1);
    let project = Project::new().with("large.lua", &large).with("large.yaml", &large);
    for file in ["large.lua", "large.yaml"] {
        assert_refused(project.capped(&["script", file]), "invalid", "larger than 8 MiB");
    }
    project.write("main.lua", "require('large')");
    assert_refused(project.capped(&["script", "main.lua"]), "invalid", "larger than 8 MiB");
    let connector = project.state.join("connectors/large.lua");
    write(&connector, &large);
    assert_refused(run(&project, "return 1"), "invalid", "larger than 8 MiB");
    let table = "return { command = { 'x' } }";
    write(&connector, table.to_owned() + &large[table.len() + 1..]);
    run(&project, "return 1").expect("finished");
}

/// | Nested tables, calls and blocks in its source | About 195 levels |
/// | Locals in one function | 200 |
#[test]
fn what_the_compiler_takes() {
    let project = Project::new();
    let nested = |levels| run(&project, &format!("local _ = {}{}", "{".repeat(levels), "}".repeat(levels)));
    nested(195).expect("finished");
    assert_refused(nested(200).expect("refused"), "script", "about 195 levels");
    run(&project, &"local _ ".repeat(200)).expect("finished");
    assert_refused(run(&project, &"local _ ".repeat(201)).expect("refused"), "script", "limit is 200");
}

/// | Lua's stack | 1,000,000 values |
#[test]
fn the_stack() {
    let (project, lua) = (Project::new(), "swarm.now() local _ = ('x'):rep($N):byte(1, -1)");
    run(&project, &sized(lua, 999_000)).expect("finished");
    assert_refused(run(&project, &sized(lua, 1_000_000)), "script", "stack overflow");
}

/// | Memory | 512 MiB |
#[test]
fn memory() {
    let project = Project::new();
    let lua = "swarm.now() local held, mebibyte = {}, ('x'):rep(1024):rep(1024)
        pcall(function() for i = 1, $N do held[i] = mebibyte .. i end end)";
    run(&project, &sized(lua, 500)).expect("finished");
    assert_refused(run(&project, &sized(lua, 512)), "limit", "512 MiB");
}

/// | Nested tasks and isolates | 200 levels |
#[test]
fn nested_tasks() {
    let project = Project::new();
    let lua =
        "local function nest(n) if n > 0 then swarm.spawn('t', function() nest(n - 1) end):await() end end nest($N)";
    assert_edge(&project, lua, 200, "invalid", "at most 200 deep");
    assert_refused(run(&project, "local function f() return swarm.isolate(f) end f()"), "invalid", "at most 200 deep");
}

/// | Text in one list or table that a call takes, such as `argv` or `env` | 64 MiB |
#[test]
fn text_in_a_list() {
    for call in ["{ 'x', half, half }", "({ 'true' }, { env = { A = half, B = half, C = 'x' } })"] {
        let lua = format!("local half = ('x'):rep(1024):rep(32 << 10) swarm.exec{call}");
        assert_refused(run(&Project::new(), &lua), "invalid", "64 MiB of text");
    }
}

/// | A duration | 320,000,000 seconds, about ten years |
#[test]
fn a_duration() {
    let lua = "swarm.exec({ 'true' }, { timeout = $N })";
    assert_edge(&Project::new(), lua, 320_000_000, "invalid", "at most 320000000 seconds");
}

/// | The value of `concurrency`; of another budget but `time` | 1,024; 10^15 |
#[test]
fn the_value_of_a_budget() {
    let project = Project::new();
    for (name, most) in [("concurrency", 1024), ("tokens", 10_usize.pow(15))] {
        let set = |value| project.capped_script(&format!("swarm.workflow {{ limits = {{ {name} = {value} }} }}"));
        set(most).expect("finished");
        assert_refused(set(most + 1).expect("refused"), "invalid", &format!("to {most},"));
    }
}

/// | `swarm.fs.read` | 64 MiB |
#[test]
fn a_file_to_read() {
    let project = Project::new();
    project.sh("truncate -s 67108865 large");
    assert_refused(run(&project, "swarm.fs.read('large')"), "output_limit", "larger than 64 MiB");
}

/// | A label | 200 characters |
#[test]
fn a_label() {
    let project = Project::new();
    run(&project, "for n = 200, 201 do swarm.exec({ 'true' }, { label = ('é'):rep(n) }) end").expect("finished");
    let labels: Vec<_> = project.effects().iter().map(|effect| effect["label"].clone()).collect();
    assert_eq!(labels, ["é".repeat(200), "é".repeat(200) + "…"]);
}
