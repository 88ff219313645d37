//! Scripts of the kinds that models and newcomers write. The corpus is model-written and model-labelled.

use super::found;
use crate::support::Project;

/// The names of the scripts that a dry run, which checks first, refuses (or not), and how many there are in all.
fn judged(corpus: &str, refused: bool) -> (Vec<String>, usize) {
    let project = Project::new().with("README.md", "# A project\n");
    let scripts: Vec<_> = corpus.split("=== ").filter_map(|case| case.split_once('\n')).collect();
    let chosen = scripts.iter().filter_map(|(name, lua)| {
        let ran = project.script_with(lua, &["--dry-run"]);
        let errors = found(&ran, "error");
        (errors.is_empty() != refused).then(|| format!("{name}: {errors:?} {:?}", found(&ran, "warning")))
    });
    (chosen.collect(), scripts.len())
}

#[test]
fn nineteen_in_twenty_faulty_scripts_are_refused() {
    let (missed, all) = judged(include_str!("corpus/faulty.txt"), false);
    println!("missed {} of {all}:\n{}", missed.len(), missed.join("\n"));
    assert!(all >= 60 && missed.len() * 20 <= all);
}

#[test]
fn no_valid_script_is_refused() {
    let (refused, all) = judged(include_str!("corpus/valid.txt"), true);
    assert!(all >= 40 && refused.is_empty(), "refused {} of {all}:\n{}", refused.len(), refused.join("\n"));
}
