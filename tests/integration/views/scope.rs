//! What may land.

use super::*;
use serde_json::json;

#[test]
fn one_path_out_of_scope_stops_the_whole_change() {
    let project = Project::new().with("src/a", "a").with("README", "r").committed();
    let before = project.snapshot();
    for stray in ["echo x > README", "rm README", "chmod +x README", "echo x > new", "mv README src/"] {
        let ran = run(&project, &format!("sh('echo b > src/a; {stray}', {{ write = {{ 'src/**' }} }})"));
        ran.expect("failed").error("scope", if stray.contains("new") { "new" } else { "README" });
        assert_eq!(project.snapshot(), before, "{stray}");
    }
}

#[test]
fn a_failed_command_lands_nothing_and_its_change_can_be_applied() {
    let project = Project::new();
    let body = "local failed = sh('echo x > a; exit 3', { write = { 'a' }, try = true })
        local seen = swarm.fs.list('**')
        swarm.apply(failed.error.ref)
        return { failed.code, seen }";
    assert_eq!(value(&project, body), json!([3, []]));
    assert_eq!(project.read("a").unwrap(), "x\n");
}

#[test]
fn scratch_paths_are_dropped() {
    let project = Project::new().with("notes/old", "old");
    let body = "return sh('echo a > a; echo b > notes/old; mkdir tmp; echo c > tmp/c',
        { write = { 'a' }, scratch = { 'notes/**', 'tmp/**' } }).changed";
    assert_eq!(value(&project, body), json!(["a"]));
    assert_eq!(project.sh("ls; cat notes/old"), "a\nnotes\nold");
}

#[test]
fn a_negated_glob_in_the_header_binds_every_effect() {
    let project = Project::new().with("src/gen/a", "a").with_agent("bot", "echo x > src/gen/a; echo done");
    let body =
        "return { kind('echo x > src/gen/a', all), kind('rm -r src', all), kind('true', { write = { 'src/gen/a' } }),
        swarm.agent('go', { write = { '**' }, try = true }).error.kind,
        swarm.fs.write('src/gen/a', 'x', { try = true }).error.kind, kind('echo x > src/b', all) }";
    let ran = project.script(&lua("allow = { write = { 'src/**', '!src/gen/**' } }", body));
    assert_eq!(ran.value(), json!(["scope", "scope", "denied", "scope", "denied", "ok"]));
    assert_eq!(project.read("src/gen/a").unwrap(), "a");
}

#[test]
fn an_exact_path_with_brackets_matches_itself() {
    let project = Project::new().with("app/[id]/page.js", "old").with("app/id/page.js", "old");
    let body = r#"local page = { write = { "app/[id]/page.js" } }
        return { kind("echo new > 'app/[id]/page.js'", page), kind("echo new > app/id/page.js", page) }"#;
    assert_eq!(value(&project, body), json!(["ok", "scope"]));
}

#[test]
fn nothing_is_written_through_a_link_that_leaves_the_workspace() {
    let project = Project::new();
    project.sh("mkdir ../beside; ln -s ../beside out");
    let body = "return { swarm.fs.write('out/a', 'x', { try = true }).error.kind, kind('echo x > out/a', all),
        kind('true', { cwd = 'out' }) }";
    assert_eq!(value(&project, body), json!(["denied", "exit", "denied"]));
    assert_eq!(project.sh("ls ../beside"), "");
}

#[test]
fn a_write_below_a_file_names_that_file() {
    run(&Project::new().with("a", "a"), "swarm.fs.write('a/b/c', '')").error("invalid", "`a` is a file");
}

#[test]
fn git_never_lands() {
    let project = Project::new().with("a", "a").committed();
    let project = project.with_agent("bot", "echo b > a; git commit -qam mine; echo done");
    let head = project.sh("git rev-parse HEAD; cat .git/config; cat .git/index | wc -c");
    let body =
        "return { kind('git commit -q --allow-empty -m x', all), kind('git tag v1'), kind('git checkout -qb other'),
        kind('git config a.b c; echo n > new; git add new', all), kind('git status'),
        swarm.fs.write('.git/config', '', { try = true }).ok, swarm.agent('go', all).changed }";
    assert_eq!(value(&project, body), json!(["scope", "scope", "scope", "ok", "ok", false, ["a"]]));
    assert_eq!(project.sh("git rev-parse HEAD; cat .git/config; cat .git/index | wc -c"), head);
    assert_eq!(project.sh("git status --short"), " M a\n?? new\n");
    run(&project, "sh('git tag v1')").error("scope", "external");
}

#[test]
fn a_gate_lands_nothing_and_fails_if_it_edits_the_revision() {
    let project = Project::new().with("a", "a");
    let (before, gate) = (project.snapshot(), |check| {
        format!("{WRITE_ALL}, gates = {{ g = {{ check = {{ 'sh', '-c', '{check}' }} }} }}")
    });
    project.script(&lua(&gate("mkdir out; echo x > out/report"), "")).expect("verified");
    for edit in ["echo x > a", "rm a", "chmod +x a"] {
        project.script(&lua(&gate(edit), "")).expect("failed");
    }
    assert_eq!(project.snapshot(), before);
}

#[test]
fn empty_folders_come_and_go_within_scope() {
    let project = Project::new();
    project.sh("mkdir -p src/old kept");
    value(&project, "sh('mkdir -p src/new/deep stray; rmdir src/old kept', { write = { 'src/**' } })");
    assert_eq!(project.sh("find . | sort"), ".\n./kept\n./src\n./src/new\n./src/new/deep\n");
}

#[test]
fn a_reused_view_holds_nothing_of_the_command_before() {
    let project = Project::new().with("a", "a");
    project.sh("mkdir ~/.cache");
    let body = r#"local seen = {}
        local look = 'ls -A . "$TMPDIR"/left "${XDG_CACHE_HOME:-$HOME/.cache}"/left 2>/dev/null; cat a; echo "$LEFT"'
        for _, litter in ipairs {
          'true', 'touch "$TMPDIR/left"', 'echo b > a', 'rm a', 'mkdir dir', 'mkfifo pipe',
          'mkdir -p "${XDG_CACHE_HOME:-$HOME/.cache}/left"',
        } do
          kind(litter, { env = { LEFT = "x" }, scratch = { "**" } })
          seen[out("set +e; " .. look)] = true
        end
        swarm.fs.write("a", "landed")
        return { seen, out("cat a") }"#;
    // Copy views keep their tools' caches.
    let body = if project.on_copy_views() { body.replace("mkdir -p", "echo") } else { body.into() };
    assert_eq!(value(&project, &body), json!([{ ".:\na\na\n": true }, "landed"]));
}

#[test]
fn a_stray_write_is_refused_though_another_task_landed_that_file_meanwhile() {
    let project = holdable(Project::new()).with("f", "old");
    let body = "return swarm.parallel {
          stray = function() return kind('echo stray > f; hold') end,
          edit = function() sh('until test -e ~/go/now; do sleep 0.01; done') swarm.fs.write('f', 'new') end,
        }.stray";
    project.sh("mkdir ~/go");
    let (started, hold) = (start(&project, body), held(&project));
    project.sh("touch ~/go/now");
    wait_until("the edit lands", || project.read("f").unwrap() == "new");
    assert_eq!(let_go(started, hold).value(), "scope");
}

#[test]
fn a_build_that_git_was_not_told_to_ignore_fails_neither_a_gate_nor_an_agent() {
    let build = r"printf 'new\0' | tee app >> part.o";
    let project =
        Project::new().with("src", "").with("tracked", "old\0").committed().with("app", "old\0").with("notes", "");
    let project = project.with_agent("bot", &format!("echo fix > src; {build}; echo done"));
    let ran = project.script(&lua(&gated(WRITE_ALL, build), "swarm.agent('go', { write = 'src' })")).expect("verified");
    assert_eq!(
        (&ran.report["dropped"], project.read("app").unwrap()),
        (&serde_json::json!(["app", "part.o"]), "old\0".into())
    );
    for check in [r"printf 'new\0' > tracked", "echo text > notes"] {
        project.script(&lua(&gated(WRITE_ALL, check), "")).expect("failed").error("gate", "which a gate may not do");
    }
}
