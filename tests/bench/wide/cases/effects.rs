//! What a script can do without an agent.

use super::{COMMANDS, FILES, PUTS, bench, script, script_after};
use crate::{
    bed::Bed,
    row::{Row, Suite},
};

pub fn effects() -> Vec<Suite> {
    vec![
        Suite::new(
            10_000,
            |bed| bed.workflow(PUTS),
            vec![bench("Recorded values").leaving(|bed| {
                let document = bed.json(&["runs", "show", "last"])?;
                let effects = document["effects"].as_array().into_iter().flatten();
                Ok(effects.filter(|effect| effect["kind"] == "cas.put").count() as u64)
            })],
        ),
        script("A map of commands", 1000, COMMANDS),
        script(
            "A chain of commands",
            100,
            "for i = 1, n do items[i] = swarm.exec({ 'true' }).code + 1 end return sum(items)",
        ),
        script(
            "Outward actions",
            20,
            "for i = 1, n do items[i] = swarm.exec({ 'true' }, { external = true }).code + 1 end return sum(items)",
        ),
        script(
            "MB of a command's output",
            6,
            "return #swarm.exec({ 'seq', '-f', '%099.0f', n * 10000 }).stdout // 1000000",
        ),
        script(
            "Tasks that sleep, behind a semaphore",
            1000,
            "local places, tasks = swarm.semaphore(100), {}
            for i = 1, n do
              tasks[i] = swarm.spawn(i, function() return places:run(function() swarm.sleep(0) return 1 end) end)
            end
            for i = 1, n do items[i] = tasks[i]:await() end
            return sum(items)",
        ),
        script(
            "Tasks that await the two before, after a handled failure",
            1000,
            "local tasks = {}
            for i = 1, n do
              tasks[i] = swarm.spawn(i, function()
                if i == 1 then assert(not swarm.exec({ 'false' }, { try = true }).ok) return 1 end
                if i > 2 then tasks[i - 2]:await() end
                local before = tasks[i - 1]:await()
                swarm.now()
                return before + 1
              end)
            end
            return tasks[n]:await()",
        ),
        script(
            "Branches of a race",
            100,
            "local begun, branches = 0, {}
            for i = 1, n do branches[i] = function() begun = begun + 1 swarm.sleep(i == n and 0 or 3600) end end
            swarm.race(branches)
            return begun",
        ),
        script(
            "Questions that time out",
            100,
            "return sum(swarm.map(items, function(i) return swarm.ask('Item ' .. i, { default = 1, timeout = 0.001 }) end))",
        ),
        script(
            "Child scripts",
            50,
            "for i = 1, n do items[i] = swarm.expand('swarm.now() return 1 -- ' .. i) end return sum(items)",
        ),
        script(
            "Gates",
            20,
            "for i = 1, n do
              swarm.add_gate('g' .. i, { check = { 'true', tostring(i) } })
              items[i] = swarm.gate('g' .. i).ok and 1 or 0
            end
            return sum(items)",
        ),
        script("Phases and log lines", 2000, "for i = 1, n do swarm.phase('Item ' .. i) swarm.log(i) end return n"),
        script(
            "Objects to JSON and back",
            10_000,
            "for i = 1, n do items[i] = { id = i, name = 'item ' .. i } end
            return #swarm.json.decode(swarm.json.encode(items))",
        ),
    ]
}

/// The script lands one file in `out` for each unit of size.
fn landing(title: &'static str, size: u64, body: &'static str) -> Suite {
    let row = Row::workflow(title, "bench", |_| serde_json::json!({}), "/changed");
    Suite::new(size, move |bed| bed.workflow(body), vec![row.leaving(|bed| bed.entries("out"))])
}

fn copy_views(bed: &mut Bed) -> anyhow::Result<()> {
    bed.copy_views = true;
    Ok(())
}

pub fn files() -> Vec<Suite> {
    const BIG: &str =
        "swarm.exec({ 'sh', '-c', 'head -c ' .. n .. '000000 /dev/urandom > big' }, { write = '**' }) return n";
    const WRITERS: &str = "for i = 1, 10 do swarm.exec({ 'sh', '-c', 'echo x > f' .. i }, { write = '**' }) end
        return tonumber(swarm.exec({ 'sh', '-c', 'cat src/*/* | wc -l' }).stdout)";
    vec![
        Suite::new(
            100,
            |bed| bed.workflow(BIG),
            vec![bench("MB in a file that lands").leaving(|bed| Ok(bed.path("big").metadata()?.len() / 1_000_000))],
        ),
        landing("Landings by `fs.write`", 500, "for i = 1, n do swarm.fs.write('out/' .. i, 'x') end"),
        landing(
            "Landings by commands",
            100,
            "swarm.map(items, function(i) swarm.exec({ 'sh', '-c', 'mkdir -p out; echo x > out/' .. i }, { write = '**' }) end)",
        ),
        landing("Files in one landing", 500, FILES),
        landing(
            "A map of isolates",
            100,
            "swarm.map(items, function(i) swarm.apply(swarm.isolate(function() swarm.fs.write('out/' .. i, 'x') end)) end)",
        ),
        landing(
            "Writing commands in one isolate",
            30,
            "swarm.apply(swarm.isolate(function()
              for i = 1, n do swarm.exec({ 'sh', '-c', 'mkdir -p out; echo x > out/' .. i }, { write = '**' }) end
            end))",
        ),
        script_after(
            "Edits merged into a file of 3,000 lines",
            20,
            |bed| bed.write("list", (1..=bed.size.max(1000)).map(|line| format!("old {line}\n\n\n")).collect::<String>()),
            "local changes = swarm.map(items, function(i)
              return swarm.isolate(function() swarm.exec({ 'sed', '-i', 's/^old ' .. i .. '$/new/', 'list' }, { write = '**' }) end)
            end)
            for _, change in ipairs(changes) do swarm.apply(change) end
            return select(2, swarm.fs.read('list'):gsub('new', ''))",
        ),
        script_after(
            "Commands that add to an ignored folder",
            20,
            |bed| bed.write(".gitignore", "cache/\n"),
            "for i = 1, n do swarm.exec { 'sh', '-c', 'mkdir -p cache; echo x > cache/' .. i } end
            return tonumber(swarm.exec({ 'sh', '-c', 'cat cache/* | wc -l' }).stdout)",
        ),
        script_after(
            "Files listed and read",
            1000,
            |bed| bed.sources("1"),
            "return sum(swarm.map(swarm.fs.list('src/**'), function(file) return tonumber(swarm.fs.read(file)) end))",
        ),
        script_after(
            "Files under a gate",
            2000,
            |bed| bed.sources("x\n"),
            "swarm.add_gate('g', { check = { 'sh', '-c', 'ls src/*/* | wc -l' } }) return tonumber(swarm.gate('g').output)",
        ),
        script_after("Files under ten writers, on copy views", 1000, |bed| copy_views(bed).and(bed.sources("x\n")), WRITERS),
        script_after("A map of commands, on copy views", 100, copy_views, COMMANDS),
    ]
}
