//! A person, or the run itself, switches git branch.

use super::*;

const EDIT: &str = "swarm.agent('go', all)";

fn project() -> Project {
    let agent = "echo >> ~/.bot/calls; echo new > a; hold; echo done";
    holdable(Project::new().with("a", "old\n").committed().with_agent("bot", agent))
}

#[test]
fn on_another_branch_a_run_pauses_with_its_work_kept() {
    for (switch, back, flags, branch) in [
        ("git checkout -qb release", "git checkout -q main", &[][..], "main"),
        ("git checkout -qb release", "true", &["--here"], "release"),
        ("git checkout -q --detach", "git checkout -q main", &[], "main"),
    ] {
        let project = project();
        for ran in [meanwhile(&project, EDIT, switch), project.resume(&[])] {
            assert_eq!(ran.expect("paused").report["waiting"][0]["kind"], "branch");
            assert_eq!(project.read("a").unwrap(), "old\n");
        }
        project.sh(back);
        project.resume(flags).expect("finished");
        assert_eq!(project.sh("git branch --show-current; cat a; wc -l < ~/.bot/calls"), format!("{branch}\nnew\n1\n"));
    }
}

#[test]
fn a_commit_or_a_switch_there_and_back_does_not_pause_a_run() {
    let project = project();
    let person = "git checkout -qb other; git checkout -q main; git commit -q --allow-empty -m more";
    meanwhile(&project, EDIT, person).expect("finished");
    assert_eq!(project.read("a").unwrap(), "new\n");
}

#[test]
fn a_run_that_only_reads_does_not_mind_the_branch() {
    let project = project();
    let started = project.start(&["script", &project.save(&lua("", "sh('hold') return out('cat a')"))]);
    assert_eq!(interrupt(&project, started, "git checkout -qb release").value(), "old\n");
}

#[test]
fn a_run_follows_its_own_switch_also_after_a_resume() {
    let project = project();
    let body = "swarm.exec({ 'git', 'checkout', '-qb', 'feature' }, { external = true })
        swarm.fs.write('a', 'one\\n') sh('test -e go; echo two >> a', all)";
    let script = lua("allow = { write = { '**' }, external = { 'git' } }", body);
    project.script_with(&script, &["--allow", "external:git"]).expect("failed").error("exit", "");
    project.write("go", "");
    project.resume(&[]).expect("finished");
    assert_eq!(project.sh("git branch --show-current; cat a"), "feature\none\ntwo\n");
}
