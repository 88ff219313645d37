//! Just past each limit in `docs/limits.md`, under a cap on memory and processor time, swarm does as the table says.
//!
//! A test claims a row by quoting its "What" and "Limit" cells in a doc comment. One that must really wait a long
//! time is ignored, and has `slow_limits` in its name.

mod agents;
mod budget;
mod checking;
mod data;
mod jobs;
mod mcp;
mod modules;
mod paths;
mod reports;
mod scripts;
mod secrets;
mod watching;

use std::{collections::BTreeSet, fs::read_to_string, path::Path, process::Command};

use crate::support::{Project, Ran};

const CAPS: &str = "ulimit -d 2000000; ulimit -t 20;";

impl Project {
    /// The binary, under the caps.
    pub fn capped_command(&self) -> Command {
        let mut command = self.command("sh");
        command.args(["-ec", &format!("{CAPS} exec \"$0\" \"$@\"")]).arg(Self::binary());
        command
    }

    fn capped_plain(&self, arguments: &[&str]) -> Ran {
        self.capped_command().args(arguments).output().unwrap().into()
    }

    /// With `--json`.
    pub fn capped(&self, arguments: &[&str]) -> Ran {
        self.capped_plain(&[&["--json"], arguments].concat())
    }

    pub fn capped_script(&self, lua: &str) -> Ran {
        self.capped(&["script", &self.save(lua)])
    }
}

const WRITES: &str = "swarm.workflow { allow = { write = '**' } }";

fn run(project: &Project, lua: &str) -> Ran {
    project.capped_script(&format!("{WRITES} {lua}"))
}

/// `$N` in `template` stands for the number.
fn sized(template: &str, number: usize) -> String {
    template.replace("$N", &number.to_string())
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "no `{words}` in:\n{text:.3000}");
}

/// The error is short, whatever the size of what caused it.
#[track_caller]
fn assert_refused(ran: Ran, kind: &str, words: &str) {
    let ran = ran.error(kind, words);
    assert!(matches!(ran.code, Some(1 | 2)) && ran.report["error"].to_string().len() < 1000, "{ran:?}");
}

/// The script finishes with `$N` at `limit`, and fails one past it.
#[track_caller]
fn assert_edge(project: &Project, lua: &str, limit: usize, kind: &str, words: &str) {
    run(project, &sized(lua, limit)).expect("finished");
    assert_refused(run(project, &sized(lua, limit + 1)), kind, words);
}

/// The rows that the tests in `source` claim. A test that CI never runs claims none.
fn claims(source: &str) -> Vec<&str> {
    let runs = |test: &&str| {
        !test.contains("#[ignore")
            || ["slow_limits", "real_tools", "overlay_only"].iter().any(|round| test.contains(round))
    };
    let heads = source.split("\n\n").filter_map(|item| item.split("() {").next());
    let lines = heads.filter(|head| head.contains("\n#[test]\n")).filter(runs).flat_map(str::lines);
    lines.filter_map(|line| line.strip_prefix("/// | ")?.strip_suffix(" |")).collect()
}

#[test]
fn every_row_of_the_table_has_a_test() {
    assert_eq!(
        claims("/// | a |\n#[test]\nfn a() {\n\n/// | b |\n#[test]\n#[ignore]\nfn b() {\n\n/// | c |\nfn c() {"),
        ["a"]
    );
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = read_to_string(root.join("docs/limits.md")).unwrap();
    let cells = |row: &str| row.split('|').skip(2).take(2).collect::<Vec<_>>().join("|").trim().to_owned();
    let rows: BTreeSet<_> = page.lines().filter(|line| line.starts_with('|')).skip(2).map(cells).collect();
    let files = ignore::WalkBuilder::new(root.join("tests/integration")).standard_filters(false).build();
    let sources: Vec<_> = files.filter_map(|file| read_to_string(file.unwrap().path()).ok()).collect();
    let claimed: BTreeSet<_> = sources.iter().flat_map(|source| claims(source)).map(String::from).collect();
    let (untested, unlisted) = (&rows - &claimed, &claimed - &rows);
    assert!(untested.is_empty() && unlisted.is_empty(), "no test: {untested:#?}\nnot in the table: {unlisted:#?}");
}
