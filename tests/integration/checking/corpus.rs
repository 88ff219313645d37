//! Scripts of the kinds that models and newcomers write. The corpus is model-written and model-labelled.

use super::found;
use crate::support::Project;

/// Each case begins with `=== name`, and then perhaps `| words that its error must have`.
#[track_caller]
fn assert_judged(corpus: &str, refused: bool) {
    let project = Project::new().with("README.md", "# A project\n");
    let cases: Vec<_> = corpus.split("=== ").filter_map(|case| case.split_once('\n')).collect();
    let wrong = cases.iter().filter_map(|(title, lua)| {
        let ran = project.script_with(lua, &["--dry-run"]);
        let (errors, words) = (found(&ran, "error"), title.split_once(" | ").map_or("", |(_, words)| words));
        let is_right = errors.iter().any(|error| error.1.contains(words)) == refused;
        (!is_right || ran.code != Some(if refused { 2 } else { 0 }))
            .then(|| format!("{title}: {errors:?} {:?}", found(&ran, "warning")))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(cases.len() >= 40 && wrong.is_empty(), "{} of {}:\n{}", wrong.len(), cases.len(), wrong.join("\n"));
}

#[test]
fn scripts_that_would_fail_are_refused() {
    assert_judged(include_str!("corpus/faulty.txt"), true);
}

#[test]
fn scripts_that_misread_a_value_are_refused() {
    assert_judged(include_str!("corpus/values.txt"), true);
}

#[test]
fn scripts_that_cannot_do_what_they_are_for_are_refused() {
    assert_judged(include_str!("corpus/futile.txt"), true);
}

#[test]
fn no_valid_script_is_refused() {
    assert_judged(include_str!("corpus/valid.txt"), false);
}

#[test]
fn nor_is_one_that_only_looks_like_a_mistake() {
    assert_judged(include_str!("corpus/unusual.txt"), false);
}

#[test]
fn what_may_be_meant_is_only_warned_of() {
    for (lua, words) in [
        ("local passed = false if swarm.now() > 0 then local passed = true end return passed", "new `passed`"),
        ("return swarm.exec({ 'ls' }).stdout:find('left|right')", "has no `|`"),
    ] {
        let ran = Project::new().script_with(lua, &["--dry-run"]);
        assert!(ran.code == Some(0) && found(&ran, "warning").iter().any(|it| it.1.contains(words)), "{ran:?}");
    }
}
