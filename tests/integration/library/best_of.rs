use serde_json::json;

use super::say;
use crate::support::{Project, Ran};

/// Each vendor adds its text to the file, and as a judge takes `choice`.
fn vendors(texts: &[(&str, &str)], choice: &str) -> Project {
    let verdict = say(json!({ "choice": choice, "reason": "the clearest" }));
    texts.iter().fold(Project::new().with("src/a", "base\n"), |project, (name, text)| {
        let judge = format!("note judge; printf %s \"$prompt\" > ~/.{name}/asked; {verdict}");
        let body = format!("case $prompt in 'You are judging'*) {judge};; *) echo {text} >> src/a; echo done;; esac");
        project.with_worker(name, &body)
    })
}

fn best_of(project: &Project) -> Ran {
    project.run_shipped("best-of", &["task=Add a line", "check=grep good src/a"], &[])
}

#[test]
fn an_outsider_judges_only_what_passed_and_only_the_winner_lands() {
    let project = vendors(&[("va", "good one"), ("vb", "broken"), ("vc", "good two")], "candidate 2");
    let value = best_of(&project).expect("verified").report["value"].take();
    assert_eq!((&value["winner"], &value["independent"]), (&json!("vc 3"), &json!(true)));
    assert!(value["dropped"]["vb 2"].as_str().unwrap().contains("check fails"));
    assert_eq!(project.read("src/a").unwrap(), "base\ngood two\n");
    let asked = project.sh("cat ~/.vb/asked");
    assert!(asked.contains("+good one") && !asked.contains("broken") && !asked.contains("vc 3"), "{asked}");
}

#[test]
fn with_no_outsider_the_result_says_so() {
    let run = best_of(&vendors(&[("va", "good")], "candidate 3")).expect("verified");
    assert_eq!((&run.report["value"]["independent"], &run.report["usage"]["agents"]), (&json!(false), &json!(4)));
}

#[test]
fn nothing_lands_if_none_passes_or_the_judge_takes_none() {
    for (text, kind, judged) in [("broken", "gate", 0), ("good", "rejected", 1)] {
        let project = vendors(&[("va", text)], "none");
        best_of(&project).expect("failed").error(kind, "nothing landed");
        assert_eq!((project.read("src/a").unwrap(), project.take_notes("va").len()), ("base\n".into(), judged));
    }
}
