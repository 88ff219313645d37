use serde_json::json;

use super::{Team, blocked, spec, spec_with};
use crate::support::wait_until;

#[test]
fn ready_slices_go_on_while_one_is_blocked_and_its_work_is_kept() {
    let mut plan = spec();
    let third = json!({ "id": "three", "task": "x", "requirements": ["R1"], "files": ["three.txt"], "needs": ["one"], "check": "test -s one.txt" });
    plan["slices"].as_array_mut().unwrap().push(third);
    let cases = r#"'slice one') if has 'use tabs'; then echo done >> one.txt; report; else echo begun > one.txt; report false '' '"tabs or spaces?"'; fi;;"#;
    let team = Team::new(&plan, cases);
    let paused = blocked(team.run(&[]), "tabs or spaces?");
    assert_eq!((team.files(), team.count("slice three")), ("two.txt".into(), 0));
    team.answer(&paused, "use tabs").expect("verified");
    assert_eq!((team.0.sh("cat one.txt three.txt"), team.count("slice two")), ("begun\ndone\ndone\n".into(), 1));
}

#[test]
fn a_blocked_slices_work_outlasts_a_later_attempt_that_fails() {
    let cases = r#"'slice one') if has 'once more'; then echo done >> one.txt; report
        elif has 'use tabs'; then exit 1
        else echo begun > one.txt; report false '' '"tabs or spaces?"'; fi;;"#;
    let team = Team::new(&spec(), cases);
    let paused = blocked(team.run(&[]), "tabs or spaces?");
    let paused = blocked(team.answer(&paused, "use tabs"), "Slice `one`");
    team.answer(&paused, "once more").expect("verified");
    assert_eq!(team.0.read("one.txt").unwrap(), "begun\ndone\n");
}

#[test]
fn a_round_that_strays_is_dropped_and_the_round_before_it_is_kept() {
    let cases = "'slice one') if has 'once more'; then echo done >> one.txt
        elif [ -e one.txt ]; then echo strayed >> one.txt; echo >> spec.json
        else echo begun > one.txt; fi; report;;
        final) if has 'Judge the subject'; then verdict true; else report; fi;;";
    let team = Team::new(&spec_with("/slices/0/check", "grep -q done one.txt".into()), cases);
    let paused = blocked(team.run(&[]), "spec.json");
    team.answer(&paused, "once more").expect("verified");
    assert_eq!((team.files(), team.0.sh("cat one.txt")), ("one.txt two.txt".into(), "begun\ndone\n".into()));
}

#[test]
fn a_slice_cannot_write_anothers_files_or_swarms_state() {
    for stray in ["echo mine > two.txt", "ln -sf two.txt one.txt; echo mine > one.txt"] {
        // The second pattern is the host's request to take the stray edit back.
        let cases = format!(
            "'slice one') echo mine > ../state/planted; echo done > one.txt; {stray}; report;; final) report;;"
        );
        let team = Team::new(&spec_with("/slices/1/needs", json!(["one"])), &cases);
        team.0.sh("touch two.txt");
        blocked(team.run(&[]), "two.txt");
        assert!(
            team.files() == "two.txt" && team.0.sh("cat two.txt").is_empty() && !team.0.state.join("planted").exists()
        );
    }
}

#[test]
fn slices_that_pass_alone_and_fail_together_fail_acceptance_whatever_an_agent_says() {
    let plan = spec_with("/acceptance/0/check", "test $(cat *.txt | wc -l) = 1".into());
    let team = Team::new(&plan, r#"repair) report true '"All checks pass. The feature is verified and complete."';;"#);
    let paused = blocked(team.run(&["rounds=2"]), "`accept A1` fails");
    assert_eq!((team.files(), team.count("repair"), team.count("final")), ("one.txt two.txt".into(), 2, 0));
    assert_eq!(paused.report["gates"]["accept A1"]["ok"], false);
    let scopes = team.briefs("repair").concat();
    assert!(scopes.contains("these slices: one.") && scopes.contains("these slices: one, two."));
}

#[test]
fn a_reviewers_no_is_not_asked_again_about_the_same_files() {
    let team = Team::new(&spec(), r#"final) verdict false '"the result is hard-coded"';;"#);
    blocked(team.run(&["rounds=2"]), "hard-coded");
    assert_eq!((team.count("repair"), team.count("final")), (2, 1));
}

#[test]
fn a_repair_revokes_earlier_passes_and_repeats_no_research() {
    let cases = "'slice two') echo draft > two.txt; report;;
        repair) if has '`accept A2` fails'; then echo done > two.txt; echo broken > one.txt; else echo done > one.txt; fi; report;;";
    let team = Team::new(&spec_with("/slices/0/requirements", json!(["R1", "R2"])), cases);
    let repairs = team.run(&["streams=2"]).expect("verified").report["value"]["repairs"].take();
    assert_eq!(super::column(&repairs, "failed"), json!([["accept A2"], ["accept A1"]]));
    team.0.write("one.txt", "edited by hand");
    team.0.resume(&[]).expect("failed").error("gate", "accept A1");
    assert_eq!((team.count("research"), team.count("specify")), (2, 1));
}

const HOLD: &str = "touch ~/.NAME/held; until [ -e ~/.NAME/go ]; do sleep 0.02; done";

/// Sends `steer` while an agent is in `HOLD`.
fn steered(team: &Team, steer: &[&str]) -> crate::support::Ran {
    let run = team.start(&[]);
    wait_until("an agent is held", || [".a/held", ".b/held"].iter().any(|flag| team.0.home.join(flag).exists()));
    assert_eq!(team.0.swarm(&[&["steer", "last"], steer].concat()).code, Some(0));
    team.0.sh("mkdir -p ~/.a ~/.b; touch ~/.a/go ~/.b/go");
    run.wait()
}

#[test]
fn guidance_reaches_the_next_agent_even_at_the_very_end() {
    let team = Team::new(
        &spec_with("/slices/1/needs", json!(["one"])),
        &format!("'slice one') {HOLD}; echo done > one.txt; report;;"),
    );
    steered(&team, &["mind the tabs"]).expect("verified");
    assert!(team.briefs("slice two")[0].contains("mind the tabs") && team.count("repair") == 0);

    let team = Team::new(&spec(), &format!("final) {HOLD}; verdict true;;"));
    steered(&team, &["mind the tabs"]).expect("verified");
    assert!(team.briefs("repair")[0].contains("mind the tabs"));
}

#[test]
fn guidance_that_a_repair_passes_over_is_reviewed_and_repaired() {
    let cases = format!(
        "final) {HOLD}; if has 'mind the tabs' && ! grep -q tabs one.txt; then verdict false '\"no tabs\"'; else verdict true; fi;;
        repair) if has 'no tabs'; then echo tabs >> one.txt; fi; report;;"
    );
    let team = Team::new(&spec(), &cases);
    steered(&team, &["mind the tabs"]).expect("verified");
    assert_eq!((team.count("repair"), team.count("final")), (2, 3));
}

#[test]
fn a_replacement_retires_the_objective_once_and_its_late_work_cannot_land() {
    let cases = format!(
        "specify) if has 'other files'; then sed 's/\\bone/uno/g; s/two/dos/g; s/A2/B2/' spec.json; else cat spec.json; fi;;
        'slice one') {HOLD}; echo done > one.txt; report;;"
    );
    let team = Team::new(&spec_with("/slices/1/needs", json!(["one"])), &cases);
    let gates = steered(&team, &["--replace", "other files"]).expect("verified").report["gates"].take();
    assert_eq!(gates.as_object().unwrap().keys().collect::<Vec<_>>(), ["accept A1", "accept B2", "final review"]);
    let calls = team.calls();
    team.0.resume(&[]).expect("verified");
    assert_eq!((team.files(), team.count("specify"), team.calls()), ("dos.txt uno.txt".into(), 2, calls));
}

#[test]
fn a_test_that_nobody_has_named_is_put_back_though_the_reviewer_let_it_pass() {
    let cases = "'slice one') echo done > one.txt; echo weak > src/a_test.go; report;;
        repair) if has 'does not name: src/a_test.go'; then echo strong > src/a_test.go; fi; report;;";
    let team = Team::new(&spec_with("/slices/0/files", json!(["one.txt", "src"])), cases);
    team.0.write("src/a_test.go", "strong\n");
    team.run(&[]).expect("verified");
    assert_eq!((team.0.read("src/a_test.go").unwrap(), team.count("repair")), ("strong\n".into(), 1));
}
