//! Kinds of checkout.

use super::*;
use serde_json::json;

#[test]
fn a_submodule_is_edited_under_its_own_rules_and_its_refs_stay() {
    let project = Project::new().committed();
    project
        .sh("mkdir ../lib; cd ../lib; git init -q; echo a > a; echo '*.o' > .gitignore; git add -A; git commit -qm a
        cd ../work*; git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm lib");
    let body = "return { sh('echo b > lib/a; touch lib/a.o', all).changed, out('git status --short'),
        kind('git -C lib commit -qam b', all) }";
    assert_eq!(value(&project, body), json!([["lib/a"], " m lib\n", "scope"]));
    let patch = project.plain(&["runs", "diff", "last"]).stdout;
    std::fs::write(project.outside("patch"), patch).unwrap();
    assert_eq!(project.sh("git apply -R ../patch; git status --short"), "");
}

#[test]
fn a_linked_worktree_works_and_its_repository_is_left_alone() {
    let mut project = Project::new().with("a", "a").committed();
    project.sh("git worktree add -q ../linked; echo '*.o' > .git/info/exclude");
    let (main, before) = (project.workspace.clone(), project.snapshot());
    project.workspace = project.outside("linked");
    let body =
        "return { sh('echo b > a; touch a.o', all).changed, out('git status --short'), kind('git commit -qam b') }";
    assert_eq!(value(&project, body), json!([["a"], " M a\n", "scope"]));
    project.workspace = main;
    assert_eq!(project.snapshot(), before);
}

#[test]
fn a_subfolder_follows_its_repositorys_rules_and_cannot_write_above_itself() {
    let mut project = Project::new().with(".gitignore", "*.o\n").with("sub/a", "a").with("sub/kept.o", "").committed();
    project.sh("git add -f sub/kept.o");
    project.workspace.push("sub");
    let body = "return { sh('echo b | tee a new.o kept.o', all).changed, kind('echo x > ../above', all) }";
    assert_eq!(value(&project, body), json!([["a", "kept.o"], "exit"]));
    assert_eq!(project.read("../above"), None);
    std::fs::write(project.outside("patch"), project.plain(&["runs", "diff", "last"]).stdout).unwrap();
    assert_eq!(project.sh("git apply -R ../../patch; cat a"), "a");
}

#[test]
fn the_revision_follows_contents_and_nothing_else() {
    let project = Project::new().with("a", "a").with(".gitignore", "*.o\n");
    let revision = |after: &str| {
        project.sh(after);
        let ran = project.script(&lua("gates = { g = { check = { 'true' } } }", "")).expect("verified");
        ran.report["gates"]["g"]["revision"].clone()
    };
    let first = revision("true");
    assert_eq!(revision("touch a a.o; mkdir empty; git init -q"), first);
    assert_ne!(revision("cp -p a ../was; printf b > a; touch -r ../was a"), first);
    assert_ne!(revision("printf a > a; chmod +x a"), first);
    assert_eq!(revision("chmod -x a"), first);
}

#[test]
#[ignore = "needs root"]
fn root_only_another_users_checkout_is_edited_and_stays_theirs() {
    let project = Project::new().with("a", "a");
    project.link_tool("chown");
    project.sh("chown -R 4321:4321 .");
    value(&project, "sh('echo b >> a; mkdir -p new/deep; echo c > new/deep/c', all)");
    assert_eq!(project.sh("cat a; stat -c %u:%g a new new/deep new/deep/c | uniq"), "ab\n4321:4321\n");
}

#[test]
fn files_that_a_job_locks_land_and_leave_no_view_behind() {
    let project = Project::new().with(".gitignore", "cache\n");
    let body = "sh('mkdir -p dir cache/in; echo a > dir/a; touch cache/in/x; chmod 400 dir/a; chmod 0 dir; chmod -R a-w cache', all)
        return out('cat dir/a; ls cache/in')";
    assert_eq!(value(&project, body), "a\nx\n");
    assert_eq!(project.sh("stat -c %a dir/a; find ../state -name upper -o -name layers"), "400\n");
}
