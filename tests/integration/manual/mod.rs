//! Every example in the README and `docs/` runs.
//!
//! A Lua block is a script, unless its first line is a comment that says otherwise: `-- connector`, a file's path
//! (saved there, and checked or tested), or the `swarm script` line that runs it. A codec is loaded. A TOML block is a config or a
//! `swarm.toml`. A shell line that is meant to fail ends with `# exits N`.

mod page;
mod reader;

use std::collections::BTreeMap;

use page::Page;
use rayon::prelude::*;
use reader::Reader;

use crate::support::Project;

#[test]
fn every_example_runs() {
    let manual = Page::all();
    let faults: Vec<_> = manual.par_iter().flat_map(|page| Reader::faults_in(page, &manual)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn a_stale_example_is_caught() {
    let stale = [
        ("lua", "swarm.exec({ 'true' }, { timout = 1 })"),
        ("lua", "-- a_test.lua\nrequire('swarm.test').case('it', error)"),
        ("toml", "[pools.a]\nreserv = 1"),
        ("toml", "[allow]\nwrit = []"),
        ("sh", "swarm script gone"),
        ("sh", "swarm resume RUN --gone"),
        ("sh", "swarm list # exits 1"),
    ];
    let page = Page::of(&stale.map(|(language, code)| format!("```{language}\n{code}\n```\n")).concat());
    let faults = Reader::faults_in(&page, &[]);
    assert_eq!(faults.len(), stale.len(), "{faults:#?}");
}

#[test]
fn the_commands_and_flags_in_prose_exist() {
    let (project, mut helps, mut faults) = (Project::new(), BTreeMap::new(), Vec::new());
    for page in Page::all() {
        for span in page.spans().filter_map(|span| span.strip_prefix("swarm ")) {
            let is_name = |word: &&str| word.chars().all(|c| c.is_ascii_lowercase());
            let command: Vec<_> = span.split_whitespace().take_while(is_name).take(2).collect();
            let help = helps.entry(command.join(" ")).or_insert_with(|| {
                // The second word is a subcommand or an argument.
                let asked = (command.len().min(1)..=command.len()).map(|words| [&["help"], &command[..words]].concat());
                asked.map(|arguments| project.plain(&arguments).stdout).collect::<String>()
            });
            let mut flags = span.split([' ', '[', ']', '|', '\\', '=', '\n']).filter(|word| word.starts_with("--"));
            if help.is_empty() || flags.any(|flag| !help.contains(flag)) {
                faults.push(format!("{}: swarm {span}", page.name));
            }
        }
    }
    assert!(helps.len() > 10 && faults.is_empty(), "{faults:#?}");
}
