//! Checking, testing, importing and sharing workflows.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    ANSWERS, each,
    workflows::{job_spec, phased_spec},
};
use crate::{
    bed::Bed,
    row::{Row, Suite, count, words},
};

/// Three lines for each unit of size.
fn long_script(bed: &mut Bed) -> Result<()> {
    let step = |number| format!("do\n  swarm.log(swarm.exec({{ 'true', '{number}' }}).stdout)\nend\n");
    bed.write("long.lua", each(bed, step).concat())
}

fn draft(bed: &mut Bed) -> Result<()> {
    let steps =
        each(bed, |number| format!("\n-- step: s{number}\nsteps.s{number} = swarm.exec {{ 'true', '{number}' }}\n"));
    bed.write(".swarm/drafts/d.lua", format!("swarm.workflow {{}}\n\nlocal steps = {{}}\n{}", steps.concat()))
}

fn workflows(bed: &Bed, folder: &str) -> Result<()> {
    let text = |number| format!("swarm.workflow {{ description = 'Item {number}' }}\nreturn {number}");
    (1..=bed.size).try_for_each(|number| bed.write(&format!("{folder}/w{number}.lua"), text(number)))
}

fn tests(bed: &mut Bed) -> Result<()> {
    bed.write("ask.lua", "return swarm.agent('x').text")?;
    let case = |number| {
        format!(
            "test.case('c{number}', function() test.equal(test.run('ask.lua', {{ agent = '42' }}).value, '42') end)\n"
        )
    };
    bed.write("ask_test.lua", format!("local test = require('swarm.test')\n{}", each(bed, case).concat()))
}

/// A command through the CLI and the library, whose documents `tally` counts.
fn tallied(title: &'static str, line: &'static str, tally: fn(Value) -> u64) -> Row {
    Row::new(title)
        .cli(move |bed| Ok(tally(bed.json(&words(line))?)))
        .library(move |bed| Ok(tally(bed.library(&words(line))?)))
}

fn prompts(document: Value) -> u64 {
    document["lua"].as_str().map_or(0, |lua| lua.matches("Item ").count() as u64)
}

fn references(bed: &Bed, mut read: impl FnMut() -> Result<String>) -> Result<u64> {
    for _ in 0..bed.size {
        ensure!(read()?.contains("swarm.exec"), "that is not the reference");
    }
    Ok(bed.size)
}

pub fn all() -> Vec<Suite> {
    let check = Row::new("`check`, blocks of three lines")
        .spending()
        .expecting(|_| 1)
        .command("check long.lua", "/ok")
        .lua(|bed| count(&bed.lua("return swarm.check(swarm.fs.read('long.lua')).ok")?, "/value"))
        .tool("check", json!({ "workflow": "long.lua" }), "/ok");
    let reference = Row::new("`docs` and `reference`, calls")
        .cli(|bed| references(bed, || bed.text(&["docs"])))
        .lua(|bed| {
            let body = "local read = 0 for _ = 1, n do read = read + (swarm.reference():find('swarm.exec') and 1 or 0) end return read";
            count(&bed.lua(body)?, "/value")
        })
        .mcp(|bed, session| references(bed, || session.text("reference", json!({}))))
        .library(|bed| references(bed, || Ok(bed.library(&["docs"])?.to_string())));
    let dry_run =
        Row::new("`script --dry-run`, agent calls").spending().command("script --dry-run bench", "/agents/passing");
    let add = Row::new("`draft add`, steps before it").spending().expecting(|steps| steps + 1);
    let drafts = vec![
        add.command("draft add d last --lua swarm.now()", "/steps"),
        Row::new("`draft run`, steps").spending().command("draft run d", "/effects/ran"),
    ];
    let list = tallied("`list`, workflows", "list", |document| {
        let all = document["workflows"].as_array().into_iter().flatten();
        all.filter(|listed| listed["description"].as_str().is_some_and(|text| text.starts_with("Item "))).count() as u64
    });
    let library = Row::new("`lib add`, workflows").spending().command("lib add team ../team", "/libraries/0/workflows");
    let modules = |bed: &mut Bed| {
        (1..=bed.size).try_for_each(|number| bed.write(&format!("../team/lib/m{number}.lua"), "return 1"))?;
        bed.write("../team/swarm.toml", "")?;
        bed.json(&words("lib add team ../team"))?;
        bed.workflow(
            &(each(bed, |number| format!("items[{number}] = require('team.m{number}')\n")).concat()
                + "return sum(items)"),
        )
    };
    vec![
        Suite::new(100, long_script, vec![check]),
        Suite::new(10, |_| Ok(()), vec![reference]),
        Suite::new(500, |bed| bed.workflow(ANSWERS), vec![dry_run]),
        Suite::new(10, tests, vec![Row::new("`test`, cases").spending().command("test", "/passed")]),
        Suite::new(50, draft, drafts),
        Suite::new(500, |bed| job_spec(bed), vec![tallied("`import`, jobs", "import jobs.yaml", prompts)]),
        Suite::new(500, |bed| phased_spec(bed), vec![tallied("`import`, steps", "import phases.json", prompts)]),
        Suite::new(50, |bed| workflows(bed, "workflows"), vec![list.spending()]),
        Suite::new(
            100,
            |bed| bed.write("../team/swarm.toml", "").and(workflows(bed, "../team/workflows")),
            vec![library],
        ),
        Suite::new(30, modules, vec![super::bench("A library's modules, required")]),
    ]
}
