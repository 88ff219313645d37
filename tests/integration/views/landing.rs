//! Landing as a three-way merge: its ancestor, who is credited, writes that race with it, and `undo`.

use std::sync::Mutex;

use serde_json::json;
use swarm::{
    exec::Linux,
    model::{Change, Edit, Hash, RelPath, RunId},
    store::Store,
    workspace::{Kernel, Landed, Lander, Workspace, entry_at},
};

use super::*;

fn numbered() -> Project {
    let project = holdable(Project::new());
    project.sh("seq 20 > a; seq 20 > b");
    project
}

/// The lines that a patch adds and removes.
fn edits(patch: &str) -> Vec<&str> {
    patch
        .lines()
        .filter(|line| line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("---"))
        .collect()
}

#[test]
fn the_run_is_credited_with_its_own_lines_and_undo_takes_only_those() {
    for body in [
        "sh('sed -i 18cjob a; hold; sed -i 10cjob a', all)",
        "sh('sed -i 18cjob a', all) sh('hold') sh('sed -i 10cjob a', all)",
    ] {
        let project = numbered().committed();
        meanwhile(&project, body, "sed -i 2cmine a").expect("finished");
        assert_eq!(project.sh("grep -n '[a-z]' a"), "2:mine\n10:job\n18:job\n");
        assert_eq!(edits(&project.plain(&["runs", "diff", "last"]).stdout), ["-10", "+job", "-18", "+job"], "{body}");
        project.sh("sed -i 14clater a");
        assert_eq!(project.swarm(&["undo", "last"]).code, Some(0));
        assert_eq!(edits(&project.sh("git diff")), ["-2", "+mine", "-14", "+later"], "{body}");
    }
}

#[test]
fn the_ancestor_is_the_file_as_the_job_found_it_whatever_git_has() {
    for (kind, setup) in [
        ("no repository", "rm -rf .git"),
        ("untracked", "git rm -q --cached a"),
        ("dirty", "sed -i 10cdirty a"),
        ("staged and dirty", "sed -i 9cstaged a; git add a; sed -i 10cdirty a"),
        ("assumed unchanged", "git update-index --assume-unchanged a; sed -i 10cdirty a"),
        (
            "CRLF by setting",
            "git config core.autocrlf true; rm a; git checkout -q a; touch -d 2020-01-01 a; git status",
        ),
        (
            "CRLF by attribute",
            "echo 'a eol=crlf' > .gitattributes; rm a; git checkout -q a; touch -d 2020-01-01 a; git status",
        ),
        ("LF where git would write CRLF", "touch -d 2020-01-01 a; git status; git config core.autocrlf true"),
    ] {
        let project = numbered().committed();
        project.sh(setup);
        let before = project.read("a").unwrap();
        assert_eq!(before.contains('\r'), kind.starts_with("CRLF"), "{kind}");
        let ran = meanwhile(&project, "sh('sed -i s/^18/job/ a; hold', all)", "sed -i s/^3/mine/ a");
        let expected = before.replace("\n18", "\njob").replace("\n3", "\nmine");
        assert_eq!(project.read("a").unwrap(), expected, "{kind}\n{}", ran.stderr);
    }
}

#[test]
fn a_clean_repository_copies_no_contents_to_the_store() {
    let project = Project::new().with("clean", "as committed").with("dirty", "old");
    project.sh("touch -d 2020-01-01 clean");
    let project = project.committed().with("dirty", "as edited");
    project.script(&lua(&gated(WRITE_ALL, "true"), "sh('touch new', all)")).expect("verified");
    let store = Store::open(&project.state).unwrap();
    assert_eq!(
        ["as committed", "as edited"].map(|text| store.has_blob(Hash::of(text.as_bytes())).unwrap()),
        [false, true]
    );
}

#[test]
fn the_patch_that_is_kept_after_a_clash_is_what_the_job_did() {
    let project = numbered().committed();
    meanwhile(&project, "sh('sed -i 3cjob a b; hold', all)", "sed -i -e 3cmine -e 9cmine a").error("conflict", "`a`");
    std::fs::write(project.outside("patch"), project.plain(&["runs", "diff", "last", "--effect", "1"]).stdout).unwrap();
    assert_eq!(project.sh("git checkout -q a; git apply ../patch; grep -n '[a-z]' a b"), "a:3:job\nb:3:job\n");
}

#[test]
fn undo_restores_all_or_nothing_and_a_preview_only_says_which() {
    let project = numbered();
    let before = project.snapshot();
    value(&project, "sh('sed -i 3cjob a b; touch new', all)");
    for (person, code, expected) in [
        ("sed -i 3cmine b", 1, json!({ "restored": [], "refused": ["b"] })),
        ("sed -i 3cjob b", 0, json!({ "restored": ["a", "b", "new"], "refused": [] })),
    ] {
        project.sh(person);
        let edited = project.snapshot();
        let preview = project.swarm(&["undo", "last", "--preview"]);
        assert_eq!((preview.code, &preview.report, &project.snapshot()), (Some(code), &expected, &edited));
        let undone = project.swarm(&["undo", "last"]);
        assert_eq!((undone.code, &undone.report), (Some(code), &expected));
        assert_eq!(&project.snapshot(), if code == 0 { &before } else { &edited });
    }
}

#[test]
fn a_file_that_is_open_for_writing_is_not_replaced() {
    for job in ["sed -i 1d a b", "rm a b"] {
        let project = numbered();
        let mut open = File::options().append(true).open(project.workspace.join("b")).unwrap();
        run(&project, &format!("sh('{job}', all)")).error("conflict", "`b` is being written");
        open.write_all(b"21\n").unwrap();
        project.sh("seq 20 | cmp - a; seq 21 | cmp - b");
    }
}

/// Runs a person's command at the last moment before `b` is moved or replaced.
struct Racing<'a>(&'a Project, Mutex<Option<&'a str>>);

impl Kernel for Racing<'_> {
    fn move_or_swap(&self, from: &Path, to: &Path, swap: bool) -> rustix::io::Result<()> {
        if let Some(person) = self.1.lock().unwrap().take_if(|_| from.ends_with("b") || to.ends_with("b")) {
            self.0.sh(person);
        }
        Linux.move_or_swap(from, to, swap)
    }

    fn is_being_written(&self, file: &Path) -> bool {
        Linux.is_being_written(file)
    }

    fn begin_writeback(&self, _: &File) {}
}

#[test]
fn a_write_that_races_with_the_swap_stays_and_nothing_lands() {
    for (has_file, leaves_file) in [(true, true), (true, false), (false, true)] {
        for person in ["echo mine >> b", "echo mine > new; mv new b", "rm -f b; mkdir b; echo mine > b/inner"] {
            let [project, alone] =
                [(); 2].map(|()| Project::new().with("a", "old").with(if has_file { "b" } else { "c" }, "old"));
            let store = Store::open(&project.state).unwrap();
            let entry = |name| entry_at(&project.workspace.join(name), Some(&store)).unwrap();
            let new = entry("a").map(|entry| entry.with_blob(store.put(b"job").unwrap()));
            let edit =
                |name, after| Edit { path: RelPath::parse(str::as_bytes(name)).unwrap(), before: entry(name), after };
            let change = Change::from_iter([edit("a", new), edit("b", new.filter(|_| leaves_file))]);
            let (workspace, run) = (Workspace::open(&project.workspace, &store).unwrap(), RunId("racing".into()));
            let kernel = Racing(&project, Some(person).into());
            let landed = Lander::new(&workspace, &run, &change, &kernel).land(store.put_change(&change).unwrap());
            alone.sh(person);
            assert_eq!(files(&project), files(&alone), "{person} against {change:?}");
            assert!(matches!(landed.unwrap(), Landed::Raced(path) if path.as_bytes() == b"b"), "{person}");
        }
    }
}

#[test]
fn other_hard_links_keep_the_old_contents_and_a_note_says_so() {
    let project = Project::new().with("linked", "old").with("single", "old");
    project.sh("ln linked ../other");
    let ran = run(&project, "sh('printf new | tee linked single', all)").expect("finished");
    assert!(ran.stderr.contains("`linked` had other hard links"), "{}", ran.stderr);
    assert_eq!(project.sh("cat linked ../other"), "newold");
}
