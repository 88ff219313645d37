//! The host is killed while a change lands.

use super::*;

const CHANGE: &str = "echo more >> a; rm -r gone swap; echo now > swap; mkdir -p new/deep; ln -s a new/deep/link";

fn project() -> Project {
    Project::new().with("a", "a\n").with("gone/x", "x").with("swap/y", "y")
}

/// None if the run ended before it reached that point.
fn killed_at(project: Project, point: &str, command: &str) -> Option<Project> {
    let mut project = project.with_env("SWARM_CRASH_AT", point);
    let code = run(&project, &format!("sh('{command}', all)")).code;
    project.env.remove("SWARM_CRASH_AT");
    code.is_none().then_some(project)
}

fn kill_at_every(kind: &str, recover: impl Fn(&Project, bool)) {
    let (none, whole) = (project(), project());
    whole.sh(CHANGE);
    let mut points = 0;
    while let Some(project) = killed_at(project(), &format!("{kind}:{}", points + 1), CHANGE) {
        points += 1;
        let (left, before, after) = (files(&project), files(&none), files(&whole));
        let is_litter = |(path, file): &(&PathBuf, _)| ![before.get(*path), after.get(*path)].contains(&Some(*file));
        assert_eq!(left.iter().find(is_litter), None, "{kind}:{points}");
        recover(&project, left != before);
        let now = files(&project);
        assert!(now == after || (kind == "journal" && now == before), "{kind}:{points} left {now:?}");
    }
    assert!(points > 2, "only {points} points of kind {kind}");
}

#[test]
fn a_resume_completes_a_landing() {
    kill_at_every("landing", |project, _| drop(project.resume(&[]).expect("finished")));
}

#[test]
fn any_other_run_completes_a_landing() {
    kill_at_every("landing", |project, _| drop(project.script("return 1").expect("finished")));
}

#[test]
fn a_kill_at_any_write_of_the_journal_leaves_all_or_nothing() {
    kill_at_every("journal", |project, begun| {
        if begun {
            project.resume(&[]).expect("finished");
        } else {
            value(project, "return 1");
        }
    });
}

#[test]
fn an_edit_to_a_file_that_had_yet_to_land_takes_the_landing_back() {
    for (command, point) in [("echo job | tee a b", "landing:3"), ("rm a b", "landing:1")] {
        let project = killed_at(Project::new().with("a", "old").with("b", "old"), point, command).unwrap();
        assert!(project.read("a").as_deref() != Some("old") && project.read("b").unwrap() == "old");
        project.write("b", "mine");
        project.resume(&[]).expect("failed").error("conflict", "b");
        assert_eq!(project.sh("ls -A; cat a b"), "a\nb\noldmine", "{command}");
    }
}

#[test]
fn an_edit_to_a_file_that_had_landed_is_left_alone() {
    let project = killed_at(Project::new(), "landing:5", "echo job | tee a b").unwrap();
    project.sh("echo mine >> b");
    project.resume(&[]).expect("finished");
    assert_eq!(project.sh("cat a b"), "job\njob\nmine\n");
}

/// Also gives the run's id.
fn killed_half_way() -> (Project, String) {
    let project = Project::new().with("a", "old\n").with("b", "old\n").committed();
    let project = killed_at(project, "landing:3", "echo job | tee a b").unwrap();
    assert_eq!(project.sh("git status --short --ignored"), " M a\n");
    let run = project.sh("ls ../state/runs").trim().into();
    (project, run)
}

#[test]
fn a_landing_that_a_person_has_cleared_away_waits_for_a_resume() {
    let (project, id) = killed_half_way();
    project.sh("git reset -q --hard");
    for other in [project.script("return 1"), run(&project, "sh('true', all)")] {
        assert!(other.stderr.contains(&format!("`swarm resume {id}`")), "{}", other.stderr);
        other.expect("finished");
        assert_eq!(project.sh("git status --short"), "");
    }
    project.swarm(&["resume", &id, "--original"]).expect("finished");
    assert_eq!(project.sh("cat a b"), "job\njob\n");
}

#[test]
fn a_landing_is_not_finished_on_another_branch() {
    for (back, flags) in [("git checkout -q main", &[][..]), ("true", &["--here"])] {
        let (project, id) = killed_half_way();
        project.sh("git checkout -qb release");
        project.script("return 1").expect("finished");
        assert_eq!(project.read("b").unwrap(), "old\n");
        project.swarm(&["resume", &id, "--original"]).expect("refused").error("invalid", "switch back");
        assert_eq!(project.read("b").unwrap(), "old\n");
        project.sh(back);
        project.swarm(&[&["resume", &id, "--original"], flags].concat()).expect("finished");
        assert_eq!(project.sh("cat a b"), "job\njob\n");
    }
}
