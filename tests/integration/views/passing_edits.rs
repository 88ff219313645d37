//! A person makes an edit while a job runs, and takes it back. The job must not bring it back as its own.

use super::*;

const LINES: &str = "one\ntwo\nthree\nfour\n";
const EDIT: &str = "hold; sed -i s/one/ONE/ f; linger";

/// Runs `first` while the job is at `hold`, and `then` while it is at `linger`.
fn in_passing(project: &Project, started: Started, first: &str, then: &str) -> Ran {
    let mut hold = held(project);
    project.sh(first);
    hold.write_all(&[b'\n'; 100]).unwrap();
    let linger = held_at(project, "linger");
    project.sh(then);
    let_go(started, linger)
}

fn project() -> Project {
    with_pipe(holdable(Project::new()), "linger").with("f", LINES)
}

#[test]
fn a_writer_lands_only_its_own_lines() {
    for job in [&format!("sh('{EDIT}', all)"), "swarm.agent('go', all)"] {
        for is_committed in [true, false] {
            let project = project().with_agent("bot", &format!("{EDIT}; echo done"));
            let project = if is_committed { project.committed() } else { project };
            in_passing(&project, start(&project, job), "echo passing >> f", "sed -i /passing/d f").value();
            assert_eq!(project.read("f").unwrap(), LINES.replace("one", "ONE"), "{job}");
        }
    }
}

#[test]
fn what_is_staged_for_a_moment_does_not_decide_a_check() {
    for (staged, first, then, status) in
        [("git add f", "git reset -q", "git add f", "failed"), ("true", "git add f", "git reset -q", "verified")]
    {
        let project = project().committed();
        project.sh(&format!("echo more >> f; {staged}"));
        let check = "hold; git diff --cached --quiet || failed=1; linger; test -z \"$failed\"";
        let started = project.start(&["script", &project.save(&lua(&gated(WRITE_ALL, check), ""))]);
        in_passing(&project, started, first, then).expect(status);
    }
}

#[test]
fn a_file_that_git_stores_with_other_line_ends_is_merged_all_the_same() {
    let project = project().with(".gitattributes", "f text\n").with("f", LINES.replace('\n', "\r\n")).committed();
    meanwhile(&project, "sh('sed -i s/one/ONE/ f; hold', all)", "sed -i s/four/FOUR/ f").value();
    assert_eq!(project.read("f").unwrap(), "ONE\r\ntwo\r\nthree\r\nFOUR\r\n");
}
