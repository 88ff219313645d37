//! Generated runs on Make projects, with kills and a person who edits, builds and uses git beside them. No gate gives
//! another result than its check does by hand, and no edit is lost.
//!
//! `SWARM_TEST_SEEDS=100..400 cargo test --test integration mixed -- --include-ignored --nocapture` tries other seeds.

mod oracle;
mod plan;
mod trial;

use plan::{IN_CHECK, OWN, Plan, SHARED};
use trial::{Ending, Setting, trial};

use super::person::{Act, Saving};

/// `check` gives the endings of the runs that it made.
fn for_each_seed(usual: &str, check: impl Fn(&Plan, u64) -> Vec<Ending>) {
    let seeds = std::env::var("SWARM_TEST_SEEDS").unwrap_or(usual.into());
    let (first, end) = seeds.split_once("..").unwrap();
    let (mut endings, mut failed) = (Vec::new(), Vec::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let plan = Plan::new(seed);
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&plan, seed))) {
            Ok(ended) => endings.extend(ended),
            Err(_) => {
                println!("seed {seed}: {plan:?}\n");
                failed.push(seed);
            }
        }
    }
    let sum = |count: fn(&Ending) -> u32| endings.iter().map(count).sum::<u32>();
    println!(
        "seeds {seeds}: {} runs, {} verified, {} revisions judged by hand, {} kills, {} saves",
        endings.len(),
        sum(|ending| ending.is_verified.into()),
        sum(|ending| ending.judged),
        sum(|ending| ending.kills),
        sum(|ending| ending.saves)
    );
    assert_eq!(failed, [0; 0], "the seeds that failed");
}

#[test]
fn a_resumed_run_leaves_the_sources_that_a_live_one_does() {
    for_each_seed("0..4", |plan, seed| {
        let [live, resumed] = [0, 3].map(|kills| trial(plan, seed, Setting { kills, ..Setting::default() }));
        // The person also builds after a kill, so outputs may differ.
        assert_eq!(resumed.sources(), live.sources());
        vec![live, resumed]
    });
}

#[test]
fn a_person_who_never_rests_decides_no_gate_and_loses_no_edit() {
    for_each_seed("4..8", |plan, seed| {
        vec![trial(plan, seed, Setting { kills: seed as u32 % 3, is_free: true, ..Setting::default() })]
    });
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_both_kinds_of_view_give_the_same_verdict_and_files() {
    for_each_seed("8..12", |plan, seed| {
        let [overlay, copy] =
            ["overlay", "copy"].map(|views| trial(plan, seed, Setting { views: Some(views), ..Setting::default() }));
        assert_eq!(
            (overlay.is_verified, &overlay.revision, &overlay.files),
            (copy.is_verified, &copy.revision, &copy.files)
        );
        vec![overlay, copy]
    });
}

#[test]
fn a_source_that_is_changed_back_to_its_pinned_version_is_built_again() {
    let steps = ["sh('hold 0')", "swarm.gate('check')", "sh('hold 1')", "sh('make -s', W)", "sh('hold 2')"];
    let save = |file| Act::Save { file, how: Saving::InPlace, breaks: false };
    let (touch, saves) = ([Act::Touch(OWN)], [save(SHARED[0]), Act::Commit, save(OWN)]);
    let points = [("0", &[][..]), (IN_CHECK, &touch), ("1", &saves), ("2", &[Act::Stash(None)]), (IN_CHECK, &[])];
    assert!(trial(&Plan::written(&steps, &points), 0, Setting::default()).is_verified);
}

#[test]
fn what_is_built_of_another_version_during_the_final_gate_is_built_again() {
    let plan = Plan::written(&["sh('hold 0')"], &[("0", &[]), (IN_CHECK, &[Act::Experiment(OWN)])]);
    assert!(trial(&plan, 0, Setting::default()).is_verified);
}
