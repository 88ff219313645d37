use serde_json::json;

use crate::support::Project;

const YES: &str = r#"echo '{"ok":true,"summary":"fine","concerns":[]}'"#;
const NO: &str = r#"echo '{"ok":false,"summary":"not yet","concerns":["too long"]}'"#;

/// Writes `a.txt` when asked to work, and runs `verdict` when asked to review.
fn with_both(project: Project, name: &str, verdict: &str) -> Project {
    let review = format!("printf '%s' \"$prompt\" > ~/.{name}/review; echo >> ~/.{name}/calls; {verdict}");
    project.with_agent(name, &format!("prompt=$(cat); case $prompt in *'You are reviewing'*) {review};; *write*) echo more >> a.txt; echo wrote;; *) echo thought;; esac"))
}

#[test]
fn the_reviewer_is_of_another_family_however_the_subject_is_passed() {
    let project = with_both(with_both(Project::new(), "a", YES), "b", YES)
        .with_config("pools.a = {}\npools.a2.connector = 'a'\npools.b = {}");
    // Pace alone would send every review to the author's family.
    project.meter("b", "week", "95", "6d");
    let script = "swarm.workflow { allow = { write = '**' } }
        local thought = swarm.agent('think', { pool = 'a' })
        local wrote = swarm.agent('write', { pool = 'a', write = '**' })
        local change = swarm.isolate(function() swarm.agent('write', { pool = 'a', write = '**' }) end)
        local forged = { ref = thought.ref, pool = 'b', family = 'b' }
        local subjects = { thought, thought.ref, wrote, change, forged, swarm.cas.put(thought .. ' '), thought .. '!' }
        local reviews = swarm.map(subjects, function(subject) return swarm.review('good', { subject = subject }) end)
        assert(reviews[1].subject == thought.ref and reviews[3].subject == wrote.change and reviews[4].subject == change.ref)
        return swarm.map(reviews, function(review) return review.ok and review.reviewer.independent and review.reviewer.pool end)";
    assert_eq!(project.script(script).value(), json!(vec!["b"; 7]));
    for option in ["pool = 'a'", "session = 'x'", "write = '**'"] {
        project
            .script(&format!("swarm.review('good', {{ subject = 'x', {option} }})"))
            .expect("refused")
            .error("invalid", "no option");
    }
}

#[test]
fn with_one_family_the_verdict_says_so_and_the_conversation_is_new() {
    let project = with_both(Project::new(), "a", NO);
    let script = "local review = swarm.review('short', { subject = swarm.agent('private-words') })
        return { review.ok, review.concerns, review.reviewer.independent }";
    assert_eq!(project.script(script).value(), json!([false, ["too long"], false]));
    let asked = project.sh("cat ~/.a/review");
    assert!(asked.contains("thought") && !asked.contains("private-words"), "{asked}");
}

#[test]
fn a_review_gate_sees_the_whole_change_and_a_later_change_needs_a_new_review() {
    let project = with_both(Project::new(), "a", YES);
    let header = "swarm.workflow { allow = { write = '**' }, gates = { review = { review = 'good' } } }";
    let once = project
        .script(&format!("{header} swarm.fs.write('b.txt', 'first') assert(swarm.gate('review').ok)"))
        .expect("verified");
    assert_eq!((project.sent_to("a").len(), &once.report["usage"]["agents"]), (1, &json!(1)));
    project
        .script(&format!(
            "{header} swarm.fs.write('c.txt', 'early') swarm.gate('review') swarm.fs.write('d.txt', 'late')"
        ))
        .expect("verified");
    let asked = project.sh("cat ~/.a/review");
    assert!(project.sent_to("a").len() == 3 && asked.contains("+early") && asked.contains("+late"), "{asked}");
}

#[test]
fn only_a_well_formed_yes_passes_a_gate() {
    let script = "swarm.workflow { gates = { review = { review = 'good', timeout = '1s' } } }";
    let writes = format!("touch stray; {YES}");
    let fails = format!("{YES}; exit 1");
    let hangs = format!("{YES}; sleep 600");
    for verdict in [NO, "echo Looks good to me.", "true", r#"echo '{"ok":"true"}'"#, &writes, &fails, &hangs] {
        let run = with_both(Project::new(), "a", verdict).script(script).expect("failed");
        assert_eq!(
            (&run.report["error"]["kind"], &run.report["gates"]["review"]["ok"]),
            (&json!("gate"), &json!(false)),
            "{verdict}"
        );
    }
}

#[test]
fn no_review_is_paid_for_after_a_failed_check_or_bought_again_by_resuming() {
    let project = with_both(Project::new(), "a", NO);
    project
        .script("swarm.workflow { gates = { review = { review = 'good' }, tests = { check = { 'false' } } } }")
        .expect("failed");
    assert_eq!(project.sent_to("a").len(), 0);
    project
        .script("swarm.workflow { gates = { review = { review = 'good' } } }")
        .expect("failed")
        .error("gate", "too long");
    project.resume(&[]).expect("failed");
    assert_eq!(project.sent_to("a").len(), 1);
    project
        .script("swarm.workflow { limits = { agents = 0 }, gates = { review = { review = 'good' } } }")
        .expect("paused");
}

#[test]
fn a_yes_that_the_reviewer_only_quotes_is_asked_about_again() {
    let quotes = format!("echo 'The stub returns'; echo '```json'; {YES}; echo '```'; echo 'so it is faked.'");
    let project = Project::new().with_agent("a", &format!("if grep -q 'Answer again'; then {NO}; else {quotes}; fi"));
    let script = "local review = swarm.review('good', { subject = 'x' }) return { review.ok, review.concerns }";
    assert_eq!(project.script(script).value(), json!([false, ["too long"]]));
}

#[test]
fn a_yes_that_ends_a_refusal_is_no_verdict() {
    let quotes = format!("echo 'Rejected. Once that is mended, I would answer:'; {YES}");
    let project = Project::new().with_agent("a", &format!("if grep -q 'Answer again'; then {NO}; else {quotes}; fi"));
    let by_role = "swarm.agent('judge', { role = 'audit', schema = { type = 'object' } }).value";
    for verdict in ["swarm.review('good', { subject = 'x' })", by_role] {
        assert_eq!(project.script(&format!("return {verdict}.ok")).value(), false, "{verdict}");
    }
}

#[test]
fn a_yes_with_a_concern_that_blocks_is_a_no() {
    for (concern, expected) in [
        (r#"{"text":"no test","blocking":true}"#, json!([false, ["no test"]])),
        (r#""no test""#, json!([false, ["no test"]])),
        (r#"{"text":"a long name","blocking":false}"#, json!([true, ["a long name (not blocking)"]])),
    ] {
        let project = Project::new().with_agent("a", &YES.replace("[]", &format!("[{concern}]")));
        let script = "local review = swarm.review('good', { subject = 'x' }) return { review.ok, review.concerns }";
        assert_eq!(project.script(script).value(), expected);
    }
}

#[test]
fn the_final_review_judges_what_a_person_added_even_after_a_yes() {
    let project = with_both(Project::new(), "a", &format!("case $prompt in *'old flag'*) {NO};; *) {YES}; esac"));
    let script = "swarm.workflow { gates = { review = { review = 'good' } } }
        swarm.steering() assert(swarm.gate('review').ok) swarm.ask('Go on?')";
    let wait = project.script(script).waits_for("question", "Go on?");
    project.ok(&["steer", "last", "Keep the old flag."]);
    project.ok(&["answer", "last", &wait, "yes"]);
    project.resume(&[]).expect("failed").error("gate", "too long");
    project.resume(&[]).expect("failed");
    assert_eq!(project.sent_to("a").len(), 2);
    let report = project.plain(&["runs", "report", "last"]).stdout;
    assert!(report.contains("Keep the old flag."), "{report}");
}
