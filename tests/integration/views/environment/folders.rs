//! Folders that are renamed, and mounts beneath the workspace, which an overlay cannot do by itself.

use super::*;

fn project() -> Project {
    let project = Project::new().with("old/a", "a").with("old/deep/er/b", "b").with("other/c", "c");
    project.sh("chmod +x old/a; ln -s deep/er/b old/link");
    project.with(".gitignore", "cache").with("cache/deps/x", "x").committed()
}

/// Unlike `mv`, it does not copy when the kernel refuses.
fn with_rename(project: Project) -> Project {
    project.with_program("rename", &format!("exec {PYTHON} -c 'import os, sys; os.rename(*sys.argv[1:])' \"$@\""))
}

#[test]
fn a_folder_is_renamed_as_it_is_by_hand() {
    for line in [
        "rename old new",
        "rename old/ other/new/",
        "rename old/deep/er up; rename old up/old",
        "cd old/deep; rename ../../other ./er/other",
        "echo more >> old/a; rm old/link; rename old new; mkdir old; touch old/fresh",
        "rename old swap; rename other old; rename swap other",
        "rename old new; rename new old",
        "mkdir empty; rename old empty",
        "rename old other 2>/dev/null || touch refused",
        "rename old old/deep/in 2>/dev/null || touch refused",
    ] {
        let (project, by_hand) = (with_rename(project()), with_rename(project()));
        by_hand.sh(line);
        run(&project, &format!("sh('{line}', all)")).expect("finished");
        assert_eq!(files(&project), files(&by_hand), "{line}");
    }
}

#[test]
fn git_mv_renames_a_folder() {
    let project = project();
    let status = value(&project, "return out('git mv old/deep other/; git mv old new; git status --short', all)");
    assert_eq!(status, "R  old/a -> new/a\nR  old/link -> new/link\nR  old/deep/er/b -> other/deep/er/b\n");
    assert_eq!(project.sh("test ! -e old; test -x new/a; cat new/a other/deep/er/b"), "ab");
}

#[test]
fn a_check_swaps_an_ignored_folder_as_a_bundler_does() {
    let project = with_rename(project());
    let (before, check) = (
        project.snapshot(),
        "mkdir cache/new; rename cache/deps cache/old; rename cache/new cache/deps; test -e cache/old/x",
    );
    project.script(&lua(&gated(WRITE_ALL, check), "")).expect("verified");
    assert_eq!(project.snapshot(), before);
}

#[test]
fn a_folder_of_an_earlier_job_is_renamed_and_keeps_its_times() {
    let project = with_rename(project());
    let body = "sh('mkdir -p cache/made/in; touch -d @1000 cache/made/in/y cache/made/in')
        sh([[was=$(stat -c %y cache/made/in); rename cache/made cache/moved
          test \"$was\" = \"$(stat -c %y cache/moved/in)\"]])
        return out('ls cache; stat -c %Y cache/moved/in/y')";
    assert_eq!(value(&project, body), "deps\nmoved\n1000\n");
}

#[test]
fn a_rename_that_fails_changes_nothing() {
    let body = "local ran = sh('cd old/deep; rename ../../old ../../other 2>/dev/null || cat er/b')
        return { ran.stdout, ran.changed }";
    assert_eq!(value(&with_rename(project()), body), json!(["b", []]));
}

#[test]
fn a_folder_with_a_read_only_one_in_it_is_renamed() {
    let project = with_rename(project()).with("cache/deps/module/y", "y");
    project.sh("chmod 555 cache/deps/module");
    let body = "return out([[was=$(stat -c %a cache/deps/module); rename cache/deps cache/new
        test $was = $(stat -c %a cache/new/module); cat cache/new/module/y]])";
    let ran = run(&project, body);
    // Or an ordinary user could not remove it.
    project.sh("chmod 755 cache/deps/module");
    assert_eq!(ran.value(), "y");
}

/// Runs a script while `data` is a file system of its own, and then prints what is in that.
fn with_a_mount(project: &Project, script: &str) -> (Ran, String) {
    ["unshare", "mount"].iter().for_each(|tool| drop(project.link_tool(tool)));
    let lines = r#"mkdir -p data; mount -t tmpfs tmpfs data; echo mounted > data/a
        "$0" --json script "$1" || true; cat data/* > ../left"#;
    let mut command = project.command("unshare");
    command.args(["-Urm", "sh", "-ec", lines]).arg(Project::binary()).arg(project.save(script));
    (command.output().unwrap().into(), project.sh("cat ../left"))
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_job_reads_a_mount_beneath_the_workspace_and_its_writes_go_the_usual_way() {
    for project in on_both_views(project) {
        let body = "local seen = { out('cat data/a old/a'), kind('echo stray > data/a') }
            sh('echo new > data/b; echo b > old/a', all)
            return seen";
        let (ran, left) = with_a_mount(&project, &lua(&gated(WRITE_ALL, "grep new data/b; grep mounted data/a"), body));
        assert_eq!(ran.expect("verified").report["value"], json!(["mounted\na", "scope"]));
        assert_eq!((&*left, project.read("old/a").unwrap()), ("mounted\nnew\n", "b\n".into()));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_mount_beneath_the_workspace_does_not_force_copy_views() {
    let mut project = project().with(".gitignore", "data");
    project.env.remove("SWARM_VIEWS");
    let (ran, left) =
        with_a_mount(&project, &lua(WRITE_ALL, "sh('echo own > data/a') return out('pwd -P; cat data/a')"));
    assert_lacks(&ran.stderr, "copy views");
    assert_eq!((ran.value(), &*left), (json!(format!("{}\nown\n", project.workspace.display())), "mounted\n"));
}
