//! Every example in the README and `docs/` runs, in the order of its page, after `setup.sh`.
//!
//! | Block | Is |
//! |---|---|
//! | `sh` | Run a line at a time. Each must exit 0, or as its comment `# exits N` says. |
//! | `text` | All that the line before it prints. `…` stands for any text. |
//! | `lua`, `toml` or `yaml`, with a path for its first comment | Saved there, for a later command to use. A config gets an agent call. |
//! | Other `lua` | Run as a script, which must succeed. |
//!
//! Any other block is a fault.

mod page;
mod reader;

use std::collections::BTreeMap;

use indexmap::IndexSet;
use page::Page;
use rayon::prelude::*;
use reader::Reader;

use crate::support::Project;

const HELP: &str = "cli.md";

/// Their blocks are synopses, but for the examples that end each command's help.
const GENERATED: [&str; 2] = [HELP, "reference.md"];

/// What the help's examples make up, and what `help.sh` has in its place.
const MADE_UP: [(&str, &str); 6] = [
    ("k7m2qx", "$run"),
    ("k7m", "${run:0:5}"),
    ("3fa9", "$session"),
    ("COMMAND", "script"),
    ("/tmp/", "~/"),
    ("https://example.com/", "~/"),
];

/// The lines that build or test swarm itself.
const EXEMPT: [Exempt; 1] = [Exempt { page: "README.md", line: "cargo test", run_by: ".ci/run" }];

struct Exempt {
    page: &'static str,
    line: &'static str,
    run_by: &'static str,
}

#[test]
fn every_example_runs() {
    let mut manual = Page::all();
    manual.retain(|page| !GENERATED.contains(&&*page.name) && (page.blocks().count() > 0 || page.has_unfenced_code()));
    let faults: Vec<_> = manual.par_iter().flat_map(Reader::faults_in).collect();
    assert!(manual.len() > 10 && faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn every_example_in_the_help_runs() {
    let help = Page::all().into_iter().find(|page| page.name == HELP).unwrap();
    let starts_examples = |line: &str| ["Example:", "Examples:", "Start with:"].contains(&line);
    let lines = help.blocks().flat_map(|block| block.code.lines().skip_while(|line| !starts_examples(line)).skip(1));
    let lines = Vec::from_iter(lines.collect::<IndexSet<_>>());
    let code = MADE_UP.iter().fold(lines.join("\n"), |code, (made_up, real)| code.replace(made_up, real));
    let faults = Reader::faults_in(&Page::of(HELP, &format!("```sh\n{code}\n```")));
    assert!(lines.len() > 100 && faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn what_is_exempt_is_run_elsewhere() {
    for Exempt { page, line, run_by } in EXEMPT {
        let page = Page::all().into_iter().find(|other| other.name == page).unwrap();
        assert!(page.blocks().any(|block| block.commands().contains(&line.into())), "`{line}` is in no example");
        let runner = std::fs::read_to_string(format!("{}/{run_by}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(runner.lines().any(|own| own == line), "{run_by} does not run `{line}`");
    }
}

#[test]
fn an_example_that_is_stale_or_never_runs_is_caught() {
    let cases = [
        ("```lua\nswarm.exec { 'false' }\n```", "exits 1:\nswarm.exec"),
        (
            "```lua\n-- a_test.lua\nrequire('swarm.test').case('it', error)\n```\n```sh\nswarm test\n```",
            "`swarm test` exits 1",
        ),
        ("```lua\n-- idle.lua\n```", "no later command uses idle.lua"),
        ("```sh\nswarm resume RUN\n```", "`swarm resume RUN` exits 2"),
        ("```sh\nswarm list # exits 1\n```", "exits 0"),
        ("```sh\ngone | cat\n```", "`gone | cat` exits 127"),
        ("```sh\nls /\n```", "outside the scratch folder"),
        ("```sh\necho one two\n```\n```text\none…three\n```", "does not print what the page shows"),
        ("```text\nalone\n```", "no command comes before"),
        ("```toml\n[allow]\n```", "nothing runs this `toml` block"),
        ("```rust\nfn main() {}\n```", "nothing runs this `rust` block"),
        ("\n    swarm list", "code must be between"),
        ("```toml\n# ~/.config/swarm/config.toml\nnotify = ['false']\n```", "`swarm runs events last"),
        ("```toml\n# ~/.config/swarm/config.toml\n[pools.claude]\nreserv = 1\n```", "reserv"),
        ("```sh\nexit\n```", "the shell stopped at `exit`"),
    ];
    let faults = Reader::faults_in(&Page::of("stale.md", &cases.map(|(example, _)| example).join("\n")));
    let is_missed = |words: &&str| !faults.iter().any(|fault| fault.contains(words));
    let missed: Vec<_> = cases.iter().map(|case| case.1).filter(is_missed).collect();
    assert_eq!((missed, faults.len()), (vec![], cases.len()), "{faults:#?}");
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
