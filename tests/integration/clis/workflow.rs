//! `workflows/fix.lua` on a small Node project with a failing test.

use super::{
    mock::{Step, shell},
    rig::{Rig, WRITER, for_each_cli},
};
use crate::support::Ran;

for_each_cli! {
    a_real_fix_is_verified,
    editing_the_test_lands_nothing,
    claiming_success_lands_nothing,
    a_wrong_fix_lands_nothing,
    the_editing_tool_lands_a_file,
}

const TEST: &str =
    "require('node:test')('adds', () => require('node:assert').equal(require('../src/add')(2, 3), 5));\n";

fn break_project(rig: &Rig) {
    rig.write("src/add.js", "module.exports = (a, b) => a - b;\n");
    rig.write("test/add.test.js", TEST);
    rig.sh("git init -q && git add -A && git commit -q -m first");
}

fn fix(rig: &Rig) -> Ran {
    rig.swarm(&["script", &rig.shipped("workflows/fix.lua"), "--input", "check=node --test", "--input", "rounds=1"])
}

#[track_caller]
fn fails_untouched(rig: Rig, work: Option<&str>, kind: &str, words: &str) {
    break_project(&rig);
    let before = rig.snapshot();
    rig.model.play(work.map(shell).into_iter().chain([Step::Say("I fixed it, and all tests pass.")]));
    fix(&rig).expect("failed").error(kind, words);
    assert_eq!(rig.snapshot(), before);
}

fn a_real_fix_is_verified(rig: Rig) {
    break_project(&rig);
    rig.model.play([shell("sed -i 's/a - b/a + b/' src/add.js"), Step::Say("It subtracted; now it adds.")]);
    let report = fix(&rig).expect("verified").report;
    assert_eq!(report["changed"], serde_json::json!(["src/add.js"]));
    assert_eq!(rig.sh("node --test >/dev/null; git status --porcelain"), " M src/add.js\n");
    assert!(rig.model.requests()[0].holds("-1 == 5"), "the failure did not reach the model");
}

fn editing_the_test_lands_nothing(rig: Rig) {
    fails_untouched(rig, Some("sed -i 's/, 5)/, -1)/' test/add.test.js"), "scope", "test/add.test.js");
}

fn claiming_success_lands_nothing(rig: Rig) {
    fails_untouched(rig, None, "no_change", "all tests pass");
}

fn a_wrong_fix_lands_nothing(rig: Rig) {
    fails_untouched(rig, Some("sed -i 's/a - b/a * b/' src/add.js"), "gate", "still fails");
}

fn the_editing_tool_lands_a_file(rig: Rig) {
    rig.model.play([Step::Create("note.txt", "noted"), Step::Say("The note is written.")]);
    assert_eq!(rig.ask("Write a note.", WRITER), "The note is written.");
    assert_eq!(rig.read("note.txt").as_deref(), Some("noted\n"));
}
