use serde_json::json;

use super::{Team, blocked, column, spec, spec_with};

#[test]
fn an_unsound_plan_is_refused_before_any_review() {
    let mut unsound = spec_with("/sources", json!(["f".repeat(64)]));
    unsound["acceptance"][1] = json!({ "id": "A1", "requirements": ["R9"], "check": "true" });
    unsound["slices"][0]["needs"] = json!(["two"]);
    unsound["slices"][1]["needs"] = json!(["one"]);
    unsound["slices"][0]["files"] = json!(["src/", "../out", ".git/hooks", "*.txt"]);
    unsound["slices"][1]["files"] = json!(["./src/a.rs"]);
    let faults = [
        "not one of the brief's refs",
        "`A1` is used twice",
        "unknown requirement `R9`",
        "no acceptance check proves `R2`",
        "cycle",
        "both own `./src/a.rs`",
        "`../out`",
        "`.git/hooks`",
        "`*.txt`",
    ];
    for (plan, faults) in [
        (unsound, &faults[..]),
        (spec_with("/slices/0/needs", json!(["three"])), &["no step has that id"]),
        (spec_with("/slices/0/files", json!(["elsewhere/x"])), &["`write` asks for `elsewhere/x`"]),
    ] {
        let team = Team::new(&plan, "");
        faults.iter().fold(team.run(&["rounds=1", "write=one.txt two.txt"]), |run, fault| blocked(run, fault));
        assert_eq!(team.calls(), ["specify"]);
    }
}

#[test]
fn the_same_plan_twice_is_reviewed_once_and_nothing_is_written_without_a_yes() {
    let team = Team::new(&spec(), r#"review*) verdict false '"too vague"';;"#);
    blocked(team.run(&["rounds=2"]), "too vague");
    assert_eq!((team.count("specify"), team.count("review"), team.files()), (2, 1, "*.txt".into()));
}

#[test]
fn research_cannot_write() {
    let team = Team::new(&spec(), "'research 1') echo early > one.txt; report;; review*) verdict false;;");
    blocked(team.run(&["streams=2", "rounds=1"]), "rejected");
    assert_eq!(team.files(), "*.txt");
}

#[test]
fn failed_and_partial_research_stays_visible_and_only_blockers_block() {
    let cases = r#"survey) echo '{"questions":["where?","how?","why?"]}';;
        'research 1') echo 'the parser is in lex.rs'; exit 1;;
        'research 2') report false '"tabs are used"' '' '"which encoding?"';;
        'research 3') report true '' '"the licence forbids it"';;"#;
    let team = Team::new(&spec(), cases);
    let paused = blocked(team.run(&["streams=3"]), "the licence forbids it");
    assert_eq!((paused.report["waiting"].as_array().unwrap().len(), team.count("s")), (1, 1));
    let handoff = team.answer(&paused, "we have leave").expect("verified").report["value"].take();
    assert_eq!(column(&handoff["research"], "state"), json!(["failed", "partial", "complete"]));
    let open = handoff["open_questions"].to_string();
    assert!(open.contains("where?") && open.contains("which encoding?"), "{open}");
    let synthesis = &team.briefs("synthesis")[0];
    assert!(["lex.rs", "tabs are used", "we have leave"].iter().all(|kept| synthesis.contains(kept)), "{synthesis}");
    assert_eq!(team.count("research"), 3);
}

#[test]
fn each_version_is_reviewed_by_another_family_than_wrote_it() {
    let cases = r#"specify) if has 'earlier draft"'; then sed 's/Two files/Second/' spec.json; else cat spec.json; fi;;
        review*) if has Second; then verdict true; else verdict false; fi;;"#;
    let team = Team::new(&spec(), cases);
    let versions = team.run(&["streams=2"]).expect("verified").report["value"]["versions"].take();
    let answers = |label: &str, kind: &str| {
        let effects = team.0.effects().into_iter().filter(|effect| effect["label"] == label);
        effects.map(|effect| effect["receipt"]["answer"][kind].clone()).collect::<Vec<_>>()
    };
    let (drafts, reviews) = (answers("specify", "agent"), answers("review the specification", "review"));
    assert_eq!(column(&json!(reviews), "subject"), column(&versions, "plan"));
    // The host knows a draft's author only if the plan is, byte for byte, what that agent answered.
    assert_eq!((drafts.len(), column(&json!(drafts), "value")), (2, column(&versions, "plan")));
    for (draft, review) in drafts.iter().zip(&reviews) {
        assert!(draft["family"] != review["by"]["family"] && review["independent"] == true, "{review}");
    }
}

#[test]
fn a_review_that_times_out_does_not_pass() {
    // The timeout is every call's, so on a busy machine a short one can stop the run before the review.
    let reviewed = ["timeout=2s", "timeout=15s", "timeout=60s"].into_iter().find_map(|timeout| {
        let team = Team::new(&spec(), "review*) verdict true; sleep 600;;");
        let run = team.run(&[timeout]);
        (team.count("review") > 0).then_some((team, run))
    });
    let (team, run) = reviewed.expect("the review starts");
    blocked(run, "The review of the specification is blocked");
    assert_eq!(team.count("slice"), 0);
}

#[test]
fn every_brief_stays_within_64_kb_and_keeps_what_matters() {
    let cases = r#"research*|synthesis) report true "$(seq -s, -f '"finding %0300g"' 200)" '' "$(seq -s, -f '"question %0200g"' 300)";;
        'slice two') echo draft > two.txt; report;;
        repair) echo done > two.txt; report;;"#;
    let mut long = spec_with("/slices/0/task", format!("{} last-words", "é".repeat(11_000)).into());
    long["acceptance"][1]["check"] = "seq 100000; grep -q done two.txt".into();
    let team = Team::new(&long, cases);
    let objective = format!("objective=first-words {}", "very long ".repeat(12_000));
    let handoff = team.run(&[&objective, "streams=2"]).expect("verified").report["value"].take();
    let (plan, stream) = (handoff["plan"].as_str().unwrap(), handoff["research"][1]["ref"].as_str().unwrap());
    assert_eq!(team.briefs("").len(), 9);
    for brief in team.briefs("") {
        assert!(brief.len() <= 64_000 && brief.contains("first-words"), "{} bytes", brief.len());
    }
    for (task, owed) in
        [("slice one", "the check test -s one.txt"), ("repair", "`accept A2` fails"), ("review", "fit only if")]
    {
        let brief = &team.briefs(task)[0];
        assert!([plan, stream, owed, "last-words"].iter().all(|part| brief.contains(part)), "{task}");
    }
}

#[test]
fn a_check_that_is_not_valid_shell_goes_back_to_its_author() {
    let team = Team::new(&spec_with("/acceptance/0/check", "grep 'done one.txt".into()), "");
    blocked(team.run(&["rounds=1"]), "`A1`: the check is not a valid shell line");
}
