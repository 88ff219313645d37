//! What can be done with a run that has begun.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use swarm::model::Hash;

use super::{COMMANDS, FILES, PUTS, run};
use crate::{
    bed::Bed,
    row::{Row, Suite, count, words},
};

pub fn all() -> Vec<Suite> {
    [long_run(), outputs(), changes(), history(), live()].into_iter().flatten().collect()
}

fn long_run() -> Vec<Suite> {
    let last = || json!({ "run": "last" });
    let rows =
        vec![
            Row::new("`runs show`, effects").command("runs show last", "/effects"),
            Row::new("`runs show` and `status`, one page")
                .command("runs show last --limit 10", "/totals/effects")
                .tool("status", last(), "/totals/effects"),
            Row::new("`wait`").command("wait last", "/effects/ran").tool("wait", last(), "/effects/ran"),
            Row::new("`runs events`")
                .cli(|bed| Ok(bed.text(&words("runs events last"))?.matches(" ended ").count() as u64))
                .library(|bed| count(&bed.library(&words("runs events last"))?, "")),
            Row::new("`runs report`").command("runs report last", "/observed/effects/cas.put"),
            Row::new("`runs report --html`").expecting(|_| 1).cli(|bed| {
                bed.json(&words("runs report last --html ../page.html"))?;
                Ok(fs_err::read_to_string(bed.path("../page.html"))?.matches("</html>").count() as u64)
            }),
            Row::new("`doctor --store`").expecting(|_| 1).command("doctor --store", "/ok"),
            Row::new("`test --replay`").expecting(|_| 1).command("test --replay last", "/passed"),
            Row::new("`resume --preview`").command("resume last --preview", "/reused"),
            Row::new("`resume`").command("resume last", "/effects/reused"),
            Row::new("`runs delete`").spending().expecting(|_| 1).command("runs delete last --yes", "/deleted"),
        ];
    let garbage = |bed: &mut Bed| {
        run(bed, "for i = 1, n do swarm.cas.put(i .. ('x'):rep(10000)) end")?;
        bed.json(&words("runs delete last --yes"))?;
        // `gc` spares what is under a second old.
        std::thread::sleep(std::time::Duration::from_millis(1100));
        Ok(())
    };
    let commands = vec![
        Row::new("`status`, every page of commands").mcp(|bed, session| {
            let pages = (0..bed.size).step_by(10).map(|after| json!({ "run": "last", "after": after }));
            pages.map(|page| session.count("status", page, "/effects")).sum()
        }),
        Row::new("`runs export`, commands").spending().command("runs export last ../export", "/effects"),
    ];
    vec![
        Suite::new(10_000, |bed| run(bed, PUTS), rows),
        Suite::new(200, |bed| run(bed, COMMANDS), commands),
        Suite::new(
            1000,
            garbage,
            vec![Row::new("`gc`, blobs and a script").spending().expecting(|blobs| blobs + 1).command("gc", "/blobs")],
        ),
    ]
}

/// A megabyte for each unit of size.
fn blob(bed: &Bed) -> String {
    Hash::of(&vec![b'x'; 1_000_000 * bed.size as usize]).to_string()
}

fn outputs() -> Vec<Suite> {
    let get = Row::new("`cas get` and `read`, MB")
        .expecting(|megabytes| megabytes * 1_000_000)
        .cli(|bed| Ok(bed.text(&["cas", "get", &blob(bed)])?.len() as u64))
        .lua(|bed| count(&bed.lua(&format!("return #swarm.cas.get('{}')", blob(bed)))?, "/value"))
        .mcp(|bed, session| Ok(session.read(&blob(bed).into())?.len() as u64))
        .library(|bed| count(&bed.library(&["cas", "get", &blob(bed)])?, ""));
    vec![
        Suite::new(2, |bed| run(bed, "swarm.cas.put(('x'):rep(n * 1000000))"), vec![get]),
        Suite::new(
            100_000,
            |bed| run(bed, "swarm.exec { 'seq', '-f', 'line %.0f of the output', n }"),
            vec![Row::new("`runs logs`, lines").command("runs logs last 1", "/stdout")],
        ),
    ]
}

fn changes() -> Vec<Suite> {
    let gated = |bed: &mut Bed| run(bed, &format!("swarm.add_gate('g', {{ check = {{ 'true' }} }}) {FILES}"));
    let staged = |bed: &mut Bed| bed.workflow(FILES).and_then(|()| bed.json(&words("script bench --stage")).map(drop));
    let apply =
        Row::new("`apply`, files").spending().command("apply last", "/changed").leaving(|bed| bed.entries("out"));
    let rows = vec![
        Row::new("`runs diff`, files")
            .cli(|bed| Ok(bed.text(&words("runs diff last"))?.matches("diff --git").count() as u64)),
        Row::new("`runs report`, files")
            .expecting(|files| files.min(500))
            .command("runs report last", "/observed/files"),
        Row::new("`undo`, files").spending().command("undo last", "/restored"),
        Row::new("`verify`, files").spending().expecting(|_| 1).command("verify last", "/gates"),
    ];
    let landings = vec![
        Row::new("`resume`, landings").command("resume last", "/effects/reused"),
        Row::new("`runs diff`, landings").cli(|bed| count(&bed.json(&words("runs diff last"))?, "/changed")),
        Row::new("`undo`, landings").spending().command("undo last", "/restored"),
    ];
    vec![
        Suite::new(500, gated, rows),
        Suite::new(500, staged, vec![apply]),
        Suite::new(200, |bed| run(bed, "for i = 1, n do swarm.fs.write('out/' .. i, 'x') end"), landings),
    ]
}

fn history() -> Vec<Suite> {
    let runs = |bed: &mut Bed| {
        bed.write("workflows/bench.lua", "swarm.now() return 1")?;
        (0..bed.size).try_for_each(|_| bed.json(&["script", "bench"]).map(drop))
    };
    let mut start = super::bench("A start, runs of history").flat();
    start.spends = false;
    let rows = vec![
        Row::new("`runs --all`, runs of history").command("runs --all --limit 1000000", ""),
        Row::new("`gc`, runs of history").expecting(|_| 0).command("gc", "/blobs"),
        Row::new("`status`, runs of history").flat().command("runs show last --limit 10", "/totals/effects").tool(
            "status",
            json!({ "run": "last" }),
            "/totals/effects",
        ),
        start,
    ];
    vec![Suite::new(100, runs, rows)]
}

fn sleepers(bed: &mut Bed) -> Result<()> {
    bed.concurrency = bed.size;
    bed.workflow("swarm.map(items, function() swarm.exec { 'sh', '-c', 'echo ready; sleep 600' } end)")?;
    bed.start()?;
    for effect in 1..=bed.size {
        while !bed.text(&["runs", "logs", "last", &effect.to_string()]).is_ok_and(|log| log.contains("ready")) {
            ensure!(bed.is_running(), "the run ended by itself");
        }
    }
    Ok(())
}

fn live() -> Vec<Suite> {
    let cancelled = |bed: &Bed| {
        let run = bed.json(&words("runs show last"))?;
        ensure!(run["status"] == "cancelled", "the run is {}", run["status"]);
        count(&run, "/effects")
    };
    let cancel = Row::new("`cancel`, processes").spending().expecting(|_| 1).leaving(cancelled);
    let cancel = cancel.command("cancel last", "/run").tool("cancel", json!({ "run": "last" }), "/run");
    let paused = |bed: &mut Bed| {
        let stopped = run(bed, "return #swarm.map(items, function(i) return swarm.ask('Item ' .. i) end)");
        stopped.err().context("the run did not pause").map(drop)
    };
    let answer = |bed: &Bed, send: fn(&Bed, &[&str]) -> Result<serde_json::Value>| {
        (1..=bed.size).try_for_each(|id| send(bed, &["answer", "last", &id.to_string(), "yes"]).map(drop))?;
        count(&send(bed, &["resume", "last"])?, "/value")
    };
    let answers = Row::new("`answer`, questions, and a resume")
        .spending()
        .cli(move |bed| answer(bed, |bed, words| bed.json(words)))
        .library(move |bed| answer(bed, |bed, words| bed.library(words)));
    vec![Suite::new(10, sleepers, vec![cancel]), Suite::new(20, paused, vec![answers])]
}
