//! Outward actions: approved one by one, and never repeated unasked.

use super::bot::project;
use crate::support::{Project, wait_until};

const HEADER: &str = "swarm.workflow { allow = { write = { '**' }, external = { 'git' } } }
    local function git(...) return swarm.exec({ 'git', ... }, { external = true }) end\n";
const PUBLISH: &str = "local title = swarm.agent('title echo 1').text
    swarm.agent('work echo 1 >> file', { write = { 'file' } })
    git('commit', '-qam', title) git('push', '-q', 'origin', 'main')";
const GRANT: [&str; 2] = ["--allow", "external:git"];

/// Each `git push` is noted in `~/pushes`, and then stays for as long as `~/hang` does.
fn with_remote() -> Project {
    let project = project().with("file", "").committed();
    project.sh("git init -q --bare ../remote && git remote add origin ../remote && mv ../bin/git ../bin/real-git");
    let git = r#"[ "$1" = push ] || exec real-git "$@"
        echo push >> ~/pushes; real-git "$@" || exit; echo pushed > ~/pushed
        while [ -e ~/hang ]; do sleep 0.02; done"#;
    project.with_program("git", git)
}

fn pushes(project: &Project) -> usize {
    std::fs::read_to_string(project.home.join("pushes")).unwrap_or_default().lines().count()
}

fn published() -> Project {
    let project = with_remote();
    project.script_with(&format!("{HEADER}{PUBLISH}"), &GRANT).expect("finished");
    project
}

#[test]
fn an_approval_covers_one_exact_request_once() {
    let (project, script) = (with_remote(), format!("{HEADER}git('tag', 'one')"));
    project.script(&script).waits_for("approval", "`git tag one`");
    project.ok(&["approve", "last"]);
    let script = script.replace("'one')", "'two') git('tag', '-f', 'two') git('tag', '-f', 'two')");
    project.resume_edited(&script).waits_for("approval", "`git tag two`");
    assert_eq!(project.sh("git tag"), "");
    for _ in 0..2 {
        project.ok(&["approve", "last"]);
        project.resume(&[]).waits_for("approval", "`git tag -f two`");
    }
    assert_eq!(project.sh("git tag"), "two\n");
}

#[test]
fn a_rejected_action_fails_and_can_be_asked_for_again() {
    let project = with_remote();
    let id = project.script(&format!("{HEADER}git('tag', 'one')")).waits_for("approval", "");
    project.swarm(&["answer", "last", &id, "yes"]).refused("swarm approve");
    project.ok(&["reject", "last", &id]);
    project.swarm(&["approve", "last", &id]).refused("not waiting");
    project.resume(&[]).expect("failed").error("rejected", "git tag one");
    project.resume(&[]).waits_for("approval", "");
    assert_eq!(project.sh("git tag"), "");
}

#[test]
fn an_action_needs_the_header_and_the_real_checkout() {
    let project = with_remote();
    project
        .script_with("swarm.exec({ 'git', 'tag', 'x' }, { external = true })", &GRANT)
        .error("denied", "allow.external");
    let isolated = format!("{HEADER}swarm.isolate(function() git('tag', 'x') end)");
    project.script_with(&isolated, &GRANT).error("denied", "isolate");
    project.script_with(&format!("{HEADER}git('tag', 'x')"), &["--stage"]).error("denied", "--stage");
    assert_eq!(project.sh("git tag"), "");
}

#[test]
fn no_kill_leads_to_a_second_push() {
    for point in 1.. {
        let project = with_remote();
        let script = project.save(&format!("{HEADER}{PUBLISH}"));
        if project.crash_at(&format!("journal:{point}"), &["script", &script, GRANT[0], GRANT[1]]).code.is_some() {
            return assert!(point > 10 && pushes(&project) == 1);
        }
        if project.has_run() {
            let ran = project.resume(&[]);
            if ran.code != Some(0) {
                ran.waits_for("unknown_outcome", "cut off");
            }
            assert!(pushes(&project) <= 1, "killed at {point}");
            assert_eq!(project.read("file").unwrap(), "1\n", "killed at {point}");
        }
    }
}

#[test]
fn a_push_that_was_cut_off_is_repeated_or_skipped_as_a_person_says() {
    for (answer, expected) in [("skip", 1), ("repeat", 2)] {
        let project = with_remote();
        project.sh("touch ~/hang");
        let run = project.begin(&format!("{HEADER}{PUBLISH}"), &GRANT);
        wait_until("it has pushed", || project.home.join("pushed").exists());
        project.kill(run);
        project.sh("rm ~/hang");
        let id = project.resume(&["--retry-failed"]).waits_for("unknown_outcome", "cut off");
        project.swarm(&["approve", "last", &id]).refused("swarm answer");
        project.swarm(&["answer", "last", &id, "yes"]).refused("choices");
        project.ok(&["answer", "last", &id, answer]);
        project.resume(&[]).expect("finished");
        project.resume(&[]).expect("finished");
        assert_eq!(pushes(&project), expected);
    }
}

#[test]
fn a_push_that_timed_out_is_not_repeated_by_a_resume_or_a_retry_loop() {
    let project = with_remote();
    project.sh("touch ~/hang");
    let push = "swarm.exec({ 'git', 'push', 'origin', 'main' }, { external = true, timeout = 0.3 })";
    project.script_with(&format!("{HEADER}{push}"), &GRANT).expect("failed").error("timeout", "git push");
    project.resume(&[]).waits_for("unknown_outcome", "timed out");
    project.resume_edited(&format!("{HEADER}{}", push.replace("0.3", "60"))).waits_for("unknown_outcome", "timed out");
    let retrying = format!("{HEADER}for _ = 1, 3 do pcall(function() {push} end) end");
    project.script_with(&retrying, &GRANT).waits_for("unknown_outcome", "may or may not");
    assert_eq!(project.count_effects("external"), 1);
}

#[test]
fn a_push_that_a_person_cancelled_is_not_repeated_by_a_retry_loop() {
    let project = with_remote();
    project.sh("touch ~/hang");
    let run = project.begin(&format!("{HEADER}for _ = 1, 2 do pcall(git, 'push', 'origin', 'main') end"), &GRANT);
    wait_until("it has pushed", || project.home.join("pushed").exists());
    project.ok(&["cancel", "last", "--effect", "1"]);
    run.wait().waits_for("unknown_outcome", "may or may not");
    assert_eq!(project.count_effects("external"), 1);
}

#[test]
fn an_edit_to_an_earlier_prompt_asks_about_each_action() {
    for (from, to, doubt) in
        [("work echo 1", "work echo 2", "led up to it"), ("title echo 1", "title echo 2", "is new")]
    {
        let project = published();
        let id = project
            .resume_edited(&format!("{HEADER}{}", PUBLISH.replace(from, to)))
            .waits_for("unknown_outcome", doubt);
        project.sh("echo more >> file");
        project.ok(&["answer", "last", &id, "repeat"]);
        // The recorded push did not carry this commit, so it cannot stand in for a push of it.
        let id = project.resume(&[]).waits_for("unknown_outcome", "`git push -q origin main` has run before");
        project.ok(&["answer", "last", &id, "skip"]);
        project.resume(&[]).expect("finished");
        assert_eq!(pushes(&project), 1);
    }
}

#[test]
fn any_new_action_may_be_the_repeat_of_one_that_left_the_script() {
    let project = published();
    let edited = PUBLISH.replace("git('push', '-q',", "git('fetch') git('push', '-v',");
    let id = project.resume_edited(&format!("{HEADER}{edited}")).waits_for("unknown_outcome", "`git fetch` is new");
    project.ok(&["answer", "last", &id, "repeat"]);
    project.resume(&[]).waits_for("unknown_outcome", "`git push -v origin main` is new");
    assert_eq!(pushes(&project), 1);
}

#[test]
fn an_edit_that_leaves_the_actions_alone_asks_nothing() {
    let project = published();
    project.resume_edited(&format!("{HEADER}swarm.agent('new') {PUBLISH} git('tag', 'v1')")).expect("finished");
    assert_eq!((pushes(&project), project.sh("git tag")), (1, "v1\n".into()));
    project.resume(&["--redo", "4"]).waits_for("unknown_outcome", "has run before");
}

#[test]
fn an_approval_shows_the_whole_request() {
    let call =
        r"swarm.exec({ 'git', 'apply' }, { external = true, cwd = 'sub', env = { A = 'b c' }, stdin = '# x\ny' })";
    let shown = r##"`A='b c' git apply` in `sub` with the input "# x\ny" (5 bytes)"##;
    project().with("sub/file", "").script(&format!("{HEADER}{call}")).waits_for("approval", shown);
}
