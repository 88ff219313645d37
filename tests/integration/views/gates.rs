//! A person works in the checkout while a gate runs. That must neither decide the gate nor keep it from ending.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use super::*;
use serde_json::json;

/// What the gate should judge, what else the person has, and how the run must end.
const SIDES: [(&str, &str, &str); 2] = [("bad", "good", "failed"), ("good", "bad", "verified")];

fn project(source: &str) -> Project {
    holdable(with_makefile(Project::new(), "build").with("src/a", source).with("notes", "").committed())
}

fn start_gated(project: &Project, check: &str, body: &str, flags: &[&str]) -> Started {
    project.start(&[&["script", &project.save(&lua(&gated(WRITE_ALL, check), body))], flags].concat())
}

#[test]
fn a_persons_build_does_not_stand_in_for_that_of_a_staged_change() {
    for (ours, theirs, status) in SIDES {
        for (wait, check) in [("sh('hold')", "make test"), ("", "hold; make test")] {
            let project = project(theirs);
            let started =
                start_gated(&project, check, &format!("swarm.fs.write('src/a', '{ours}') {wait}"), &["--stage"]);
            interrupt(&project, started, "make build/app").expect(status);
            assert_eq!(project.sh("cat src/a build/app"), theirs.repeat(2));
        }
    }
}

#[test]
fn a_build_that_began_before_an_edit_landed_and_ends_after_it_is_not_trusted() {
    for (ours, theirs, status) in SIDES {
        let project = project(theirs);
        let started = start_gated(&project, "make test", &format!("swarm.fs.write('src/a', '{ours}') sh('hold')"), &[]);
        interrupt(&project, started, "mkdir build; git show HEAD:src/a > build/app; make -q build/app").expect(status);
    }
}

#[test]
fn what_is_up_to_date_is_not_built_again_because_a_file_landed_beside_its_source() {
    let project = project("good");
    project.sh("make build/app");
    start_gated(&project, "make -q build/app", "sh('touch new src/new', all)", &[]).wait().expect("verified");
}

#[test]
fn the_verdict_is_of_the_final_snapshot_and_later_edits_are_named() {
    for (ours, theirs, status) in SIDES {
        for (person, later) in [
            (&*format!("printf {theirs} > src/a; make build/app"), json!(["src/a"])),
            (&format!("printf {theirs} > new; mv new src/a; git commit -q --allow-empty -am mine"), json!(["src/a"])),
            ("git stash -q; make build/app; git stash pop -q", json!([])),
            ("rm -r src; touch new; mkdir empty", json!(["new", "src/a"])),
        ] {
            let project = project(theirs);
            let started = start_gated(&project, "hold; make test", &format!("swarm.fs.write('src/a', '{ours}')"), &[]);
            let ran = interrupt(&project, started, person).expect(status);
            assert_eq!(json!(ran.report["changed_after"].as_array().unwrap_or(&Vec::new())), later, "{person}");
        }
    }
}

#[test]
fn a_stash_that_is_popped_before_the_gate_ends_does_not_decide_it() {
    for (ours, theirs, status) in SIDES {
        let project = with_pipe(project(theirs), "linger");
        let check = "hold; make test || failed=1; linger; test -z \"$failed\"";
        let started = start_gated(&project, check, &format!("swarm.fs.write('src/a', '{ours}')"), &[]);
        let mut hold = held(&project);
        project.sh("git stash -q");
        hold.write_all(&[b'\n'; 100]).unwrap();
        let linger = held_at(&project, "linger");
        project.sh("git stash pop -q");
        let_go(started, linger).expect(status);
    }
}

#[test]
fn a_file_that_is_swapped_for_an_older_one_is_built_again() {
    for (ours, theirs, status) in SIDES {
        for swap in ["mv ../old/a src/a", "cp -p ../old/a src/a", "rm -r src; mv ../old src"] {
            let project = project(theirs);
            project
                .sh(&format!("make build/app; mkdir ../old; printf {ours} > ../old/a; touch -d 2020-01-01 ../old/a"));
            let ran = interrupt(&project, start_gated(&project, "make test", "sh('hold')", &[]), swap);
            assert_eq!(ran.report["status"], status, "{swap}\n{}", ran.stderr);
        }
    }
}

#[test]
fn a_gate_ends_though_the_person_never_stops() {
    for person in [
        "echo more >> notes",
        "date +%N > notes.new; mv notes.new notes",
        "cp src/a src/new; mv src/new src/a",
        "rm -rf build; make build/app",
        "touch src/a; make build/app; git commit -q --allow-empty -m more",
    ] {
        for (ours, theirs, status) in SIDES {
            let (project, has_ended) = (project(theirs), AtomicBool::new(false));
            let body = format!("swarm.fs.write('src/a', '{ours}')");
            let ran = std::thread::scope(|scope| {
                scope.spawn(|| {
                    wait_until("the run ends", || {
                        project.sh(person);
                        std::thread::sleep(Duration::from_millis(20));
                        has_ended.load(Ordering::Relaxed)
                    })
                });
                let ran = start_gated(&project, "sleep 0.1; make test", &body, &["--stage"]).wait();
                has_ended.store(true, Ordering::Relaxed);
                ran
            });
            let verdict = (&ran.report["status"], &ran.report["gates"]["g"]["ok"]);
            assert_eq!(verdict, (&json!(status), &json!(ours == "good")), "{person}\n{}", ran.stderr);
            if ours == "bad" {
                ran.error("gate", "does not pass on the final revision");
            }
        }
    }
}

#[test]
fn a_layer_beneath_which_the_person_builds_is_made_again() {
    for body in ["sh('cp build/part build/whole; hold')", "sh('cp build/part build/whole') sh('hold')"] {
        let project = project("").with("build/part", "old");
        let started = start_gated(&project, "grep -x new build/whole", body, &[]);
        interrupt(&project, started, "echo new > build/part").expect("verified");
        assert_eq!(project.sh("ls build"), "part\n");
    }
}

#[test]
fn a_layer_is_made_again_from_the_sources_that_it_was_first_made_from() {
    let project = project("first").with("build/part", "old");
    let body = "sh('cp src/a build/copy') swarm.fs.write('src/a', 'second') sh('hold')";
    let started = start_gated(&project, "grep -x first build/copy; grep -x second src/a", body, &[]);
    let ran = interrupt(&project, started, "echo new > build/part").expect("verified");
    assert!(ran.stderr.contains("gone or out of date"), "{}", ran.stderr);
}

#[test]
fn a_check_sees_a_link_as_new_when_it_was_turned_to_an_older_file() {
    for (ours, theirs, status) in SIDES {
        let project = project(theirs).with("other", ours);
        project.sh("touch -d 2020-01-01 other; make build/app");
        start_gated(&project, "make test", "sh('ln -sf ../other src/a', all)", &[]).wait().expect(status);
    }
}

/// The inode of each file of this name in swarm's state.
fn copies(project: &Project, name: &str) -> String {
    project.sh(&format!("find ../state -name work -prune -o -name {name} -printf '%i\\n'"))
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_an_ignored_folder_that_nobody_touches_is_never_copied() {
    let project = project("good").with("node_modules/deep/untouched", "").with_env("SWARM_VIEWS", "overlay");
    let project = with_pipe(project, "linger");
    let check = "test -e node_modules/deep/untouched; if test -e build/app; then linger; else hold; fi";
    let (started, hold) = (start_gated(&project, check, "", &[]), held(&project));
    assert_eq!(copies(&project, "untouched"), "");
    project.sh("echo more >> notes; touch src/a; make build/app");
    drop(hold);
    let linger = held_at(&project, "linger");
    assert_eq!((copies(&project, "untouched").lines().count(), copies(&project, "app").lines().count()), (0, 1));
    let ran = let_go(started, linger).expect("verified");
    assert!(ran.stderr.contains("the checkout changed while"), "{}", ran.stderr);
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_pinned_folder_is_kept_for_the_next_run_which_copies_only_what_differs() {
    let project = project("").with("build/same", "").with("build/gone", "").with_env("SWARM_VIEWS", "overlay");
    let pinned = |person: &str, check: &str| {
        interrupt(&project, start_gated(&project, &format!("hold; {check}"), "", &[]), person).expect("verified");
        copies(&project, "same")
    };
    let first = pinned("echo one > build/app", "grep one build/app");
    assert_eq!(first.lines().count(), 1);
    // While it is open, no new copy can be given the same inode.
    let _open = File::open(project.workspace.join(project.sh("find ../state -name same").trim())).unwrap();
    assert_eq!(pinned("echo two > build/app; rm build/gone", "grep two build/app; test ! -e build/gone"), first);
    project.swarm(&["gc"]);
    assert_eq!(copies(&project, "same"), "");
}
