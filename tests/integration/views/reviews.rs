//! A review gate is bound to the run's own change.

use super::*;

const HEADER: &str = "allow = { write = { '**' } }, gates = { r = { review = 'adds the feature' } }";
const ADD: &str = "sh('sed -i 10afeature a', all)";

fn project() -> Project {
    let reviewer = r#"cat > ~/.bot/asked; echo >> ~/.bot/calls; echo '{"ok":true,"summary":"fine","concerns":[]}'"#;
    let project = holdable(Project::new().with_agent("bot", reviewer));
    project.sh("seq 40 > a; touch notes");
    project.committed()
}

fn reviewed(project: &Project, body: &str, person: &str) -> (Ran, usize) {
    let ran = interrupt(project, project.start(&["script", &project.save(&lua(HEADER, body))]), person);
    (ran, project.sh("cat ~/.bot/calls || true").len())
}

#[test]
fn what_a_person_does_around_the_change_buys_no_second_review() {
    for person in [
        "echo more >> notes; touch new",
        "sed -i '1d; 30s/$/mine/' a",
        "git commit -qam mine",
        "git stash; git stash pop",
    ] {
        let (ran, reviews) = reviewed(&project(), &format!("{ADD} swarm.gate('r') sh('hold')"), person);
        ran.expect("verified");
        assert_eq!(reviews, 1, "{person}");
    }
}

#[test]
fn the_reviewer_is_shown_the_runs_lines_and_not_the_persons() {
    let (project, body) = (project(), "sh('sed -i 10afeature a; hold', all) sh('sed -i 20asecond a', all)");
    reviewed(&project, body, "sed -i 30amine a; echo mine > notes").0.expect("verified");
    let asked = project.sh("cat ~/.bot/asked");
    assert!(asked.contains("+feature") && asked.contains("+second") && !asked.contains("+mine"), "{asked}");
}

#[test]
fn a_change_that_has_gone_is_not_verified_and_no_review_is_paid_for_it() {
    for (review, paid) in [("", 0), ("swarm.gate('r')", 1)] {
        for person in ["git stash -q", "sed -i -e /feature/d -e 30afeature a", "sed -i '/feature/d; 30s/$/mine/' a"] {
            let (ran, reviews) = reviewed(&project(), &format!("{ADD} {review} sh('hold')"), person);
            ran.expect("failed").error("gate", "no longer there");
            assert_eq!(reviews, paid, "{person}");
        }
    }
}

#[test]
fn a_line_that_is_moved_or_rewritten_is_reviewed_again() {
    for (later, person) in
        [("sh('sed -i -e /feature/d -e 30afeature a', all)", "true"), ("", "sed -i s/feature/bug/ a")]
    {
        let (ran, reviews) = reviewed(&project(), &format!("{ADD} swarm.gate('r') sh('hold') {later}"), person);
        ran.expect("verified");
        assert_eq!(reviews, 2, "{later}{person}");
    }
}
