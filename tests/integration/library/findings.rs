//! `audit` and `review`.

use serde_json::{Value, json};

use super::say;
use crate::support::Project;

fn claim(file: &str, line: u32, quote: &str, claim: &str) -> Value {
    json!({ "file": file, "line": line, "quote": quote, "severity": "high", "claim": claim })
}

/// Two vendors. As skeptics they go by a word in the claim, and otherwise they run `cases` on the prompt.
fn two_vendors(project: Project, cases: &str) -> Project {
    let verdict = |verdict: &str| say(json!({ "verdict": verdict, "reason": "I traced it" }));
    let body = format!(
        "case $prompt in 'You are a skeptic'*) note skeptic; case $prompt in
            *REAL*) {real};; *IMAGINED*) {};; *HARD*) test -e ~/mended || exit 1; {real};; *) {};; esac;;
          {cases} esac",
        verdict("refuted"),
        verdict("unsure"),
        real = verdict("confirmed"),
    );
    project.with_worker("a", &body).with_worker("b", &body)
}

fn notes(project: &Project) -> Vec<String> {
    let mut notes = [project.take_notes("a"), project.take_notes("b")].concat();
    notes.sort();
    notes
}

fn claims(findings: &Value) -> Vec<&str> {
    findings.as_array().unwrap().iter().map(|finding| finding["claim"].as_str().unwrap()).collect()
}

#[test]
fn an_audit_checks_citations_and_has_another_vendor_test_each_claim() {
    let found = [
        claim("src/a", 9, "x = 1 / 0", "REAL"),
        claim("src/a", 1, "first", "IMAGINED"),
        claim("src/a", 1, "first", "vague"),
        claim("src/a", 1, "not there", "REAL misquoted"),
        claim("src/a", 1, " ", "REAL unquoted"),
        claim("src/gone", 1, "first", "REAL missing"),
        claim("../outside", 1, "first", "REAL outside"),
    ];
    let finder = format!("*) note finder; {};;", say(json!({ "findings": found, "read": ["src/a"] })));
    let project = two_vendors(Project::new().with("src/a", "first\n  x = 1/0\n"), &finder);
    let report = project.run_shipped("audit", &[], &[]).value();
    assert_eq!((claims(&report["confirmed"]), claims(&report["refuted"])), (vec!["REAL"], vec!["IMAGINED"]));
    assert_eq!(claims(&report["unverified"]).len(), 5);
    assert_eq!((&report["confirmed"][0]["line"], &report["confirmed"][0]["independent"]), (&json!(2), &json!(true)));
    let mut work = [project.take_notes("a"), project.take_notes("b")];
    work.sort();
    assert_eq!(work, [vec!["finder"], vec!["skeptic"; 3]]);
}

#[test]
fn an_audit_with_gaps_fails_and_a_retry_fills_only_those() {
    let answer = |read: &[&str], found: &[Value]| say(json!({ "findings": found, "read": read }));
    let cases = format!(
        "*src/1*) note one; {};; *src/2*) note two; {};; *src/3*) note three; test -e ~/mended || exit 1; {};;",
        answer(&["src/1"], &[claim("src/1", 1, "x", "HARD"), claim("src/1", 1, "x", "REAL")]),
        answer(&["src/2"], &[]),
        answer(&["src/3"], &[]),
    );
    let project = two_vendors(Project::new().with("src/1", "x").with("src/2", "x").with("src/3", "x"), &cases);
    let run = project.run_shipped("audit", &["batch=2"], &[]).expect("failed");
    let run = run.error("incomplete", "- src/2: the finder did not").error("incomplete", "- src/3: ");
    assert!(run.error("incomplete", "- src/1:1: a skeptic failed").stderr.contains(r#""confirmed":[{"#));
    notes(&project);
    project.sh("touch ~/mended");
    assert_eq!(claims(&project.resume(&["--retry-failed"]).value()["confirmed"]), ["HARD", "REAL"]);
    assert_eq!(notes(&project), ["skeptic", "three", "two"]);
}

fn branch() -> Project {
    let project = Project::new().with("a", "one\n").committed();
    project.sh("git checkout -qb work; echo two >> a; git commit -qam two; git checkout -q main
        echo elsewhere > b; git add b; git commit -qm b; git checkout -q work");
    project
}

#[test]
fn a_review_covers_the_branch_alone_and_its_follow_ups_are_bounded() {
    let answer = |found: &[Value]| say(json!({ "summary": "read", "findings": found }));
    let cases = format!(
        "'You are planning'*) note plan; {};; *+elsewhere*) exit 1;; *'Who calls it'*) note follow; {};; *+two*) note diff; {};;",
        say(json!({ "questions": ["Who calls it?"] })),
        answer(&[]),
        answer(&[claim("a", 2, "two", "REAL")]),
    );
    let project = two_vendors(branch(), &cases);
    assert_eq!(claims(&project.run_shipped("review", &["follow_ups=2"], &[]).value()["confirmed"]), ["REAL"]);
    assert_eq!(notes(&project), ["diff", "follow", "follow", "plan", "plan", "skeptic"]);
    project.run_shipped("review", &["base=work"], &[]).expect("failed").error("invalid", "nothing to review");
    project.run_shipped("review", &["base=--help"], &[]).expect("failed").error("exit", "--help");
}

#[test]
fn every_line_of_a_large_diff_is_reviewed_or_the_review_fails() {
    let cases = format!(
        r#"'You are planning'*) note plan; {};;
        *) case $prompt in *+29999*) test -e ~/mended || exit 1;; esac
           case $prompt in *'diff --git a/'*) note "$(printf %s "$prompt" | grep '^+[0-9]')";; esac; {};;"#,
        say(json!({ "questions": [] })),
        say(json!({ "summary": "read", "findings": [] })),
    );
    let project = two_vendors(branch(), &cases);
    project.sh("seq 30000 > a");
    project
        .run_shipped("review", &[], &["--limit", "concurrency=1"])
        .expect("failed")
        .error("incomplete", "part 4 of 4");
    project.sh("touch ~/mended");
    project.resume(&["--retry-failed"]).expect("finished");
    let mut expected: Vec<_> = (1..=30000).map(|line| format!("+{line}")).chain(["plan".into()]).collect();
    expected.sort();
    assert!(notes(&project) == expected);
}
