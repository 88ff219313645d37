//! The environment: ignored paths that the header does not name, and the layers that keep them.

use super::*;
use serde_json::json;

fn project() -> Project {
    Project::new().with(".gitignore", "dist/\n*.log\n").with("src", "one")
}

#[test]
fn ignored_files_serve_later_effects_of_the_script_and_never_land() {
    let project = project().committed();
    let before = project.snapshot();
    let body = "local made = sh('mkdir dist node_modules; echo a > dist/a; echo b > b.log; echo c > node_modules/c', all)
        local seen = { made.changed, out('cat dist/a b.log node_modules/c'), swarm.fs.read('dist/a'), swarm.fs.list('**') }
        sh('rm -r dist b.log')
        return { seen, out('ls') }";
    assert_eq!(value(&project, body), json!([[[], "a\nb\nc\n", "a\n", [".gitignore", "src"]], "node_modules\nsrc\n"]));
    assert_eq!(project.snapshot(), before);
    assert_eq!(value(&project, "return out('ls')"), "src\n");
}

#[test]
fn only_the_header_can_make_an_ignored_path_land() {
    let project = project();
    let body = "return { sh('mkdir dist; echo new > dist/a', { write = 'dist/**' }).changed, out('cat dist/a') }";
    assert_eq!(value(&project, body), json!([[], "new\n"]));
    assert_eq!(project.read("dist/a"), None);
}

#[test]
fn a_script_cannot_write_or_remove_a_file_of_the_environment() {
    let project = project().with("mine.log", "mine");
    for call in ["write('made.log', '')", "remove('made.log')", "write('mine.log', '')", "remove('mine.log')"] {
        run(&project, &format!("sh('touch made.log') swarm.fs.{call}")).error("denied", ".log");
    }
    assert_eq!(project.sh("cat *.log"), "mine");
}

#[test]
fn what_a_gate_or_a_failed_command_does_to_the_environment_is_seen_by_nobody() {
    let project = project().with("dist/db", "db\n").with("dist/deep/notes", "notes\n");
    let before = project.snapshot();
    for harm in ["rm -r dist", "rm -r dist/*; echo junk > dist/db", "rm -r dist/deep; touch dist/deep dist/new"] {
        let body = format!("swarm.gate('g') kind('{harm}; false', all) return out('ls dist; cat dist/db dist/deep/*')");
        let ran = project.script(&lua(&gated(WRITE_ALL, harm), &body)).expect("verified");
        assert_eq!(ran.report["value"], "db\ndeep\ndb\nnotes\n", "{harm}");
        assert_eq!(project.snapshot(), before, "{harm}");
    }
}

#[test]
fn an_agents_ignored_files_are_dropped_and_named_unless_they_are_caches_or_by_products() {
    let agent = "mkdir -p lib/dist node_modules .mypy_cache tagged; echo two > src
        touch lib/dist/x.js a.log node_modules/x .mypy_cache/x tagged/CACHEDIR.TAG; echo done";
    let body = "local result = swarm.agent('go', all) return { result.changed, result.dropped, out('ls -A') }";
    let project = project().with_agent("bot", agent);
    let ran = run(&project, body);
    assert_eq!(ran.report["dropped"], json!(["a.log", "lib/dist"]));
    assert_eq!(ran.value(), json!([["src"], ["a.log", "lib/dist"], ".gitignore\nsrc\n"]));
    project.write("src", "one");
    let said = project.plain(&["script", &project.save(&lua(WRITE_ALL, "swarm.agent('go', all)"))]).stderr;
    assert!(said.lines().any(|line| line.contains("dropped") && line.contains("lib/dist")), "{said}");
}

#[test]
fn a_file_that_an_agent_moves_to_an_ignored_path_is_named_and_can_be_had_back() {
    let project = project().with_agent("bot", "mkdir dist; mv src dist; echo done");
    assert_eq!(run(&project, "swarm.agent('go', all)").report["dropped"], json!(["dist"]));
    assert_eq!(project.swarm(&["undo", "last"]).report["restored"], json!(["src"]));
    assert_eq!(project.read("src").unwrap(), "one");
}

#[test]
fn pythons_bytecode_is_kept_only_inside_an_ignored_folder() {
    let body = "sh('mkdir -p __pycache__ dist/__pycache__; touch __pycache__/a.pyc dist/__pycache__/b.pyc')
        return out('find . -name *.pyc')";
    assert_eq!(value(&project(), body), "./dist/__pycache__/b.pyc\n");
}

#[test]
fn a_tracked_file_is_never_ignored() {
    let project = project().with("dist/kept", "old").committed();
    project.sh("git add -f dist/kept");
    let body = "return { kind('echo x > dist/kept'), sh('echo new > dist/kept; echo x > dist/other', all).changed }";
    assert_eq!(value(&project, body), json!(["scope", ["dist/kept"]]));
    assert_eq!(project.sh("ls dist"), "kept\n");
}

#[test]
fn a_new_rule_cannot_hide_an_edit() {
    let body = "return kind('echo src >> .gitignore; echo two > src', { write = { '.gitignore' } })";
    assert_eq!(value(&project(), body), "scope");
}

#[test]
fn many_layers_are_merged_with_their_deletions() {
    let project = project().with("dist/0", "").with("dist/own", "");
    let body = "for n = 1, 70 do sh(('echo %d > dist/%d; rm dist/%d; echo . >> count.log'):format(n, n, n - 1)) end
        return out('ls dist; wc -l < count.log')";
    assert_eq!(value(&project, body), "70\nown\n70\n");
}

#[test]
fn the_output_of_a_refused_or_abandoned_candidate_is_not_kept() {
    let project = project();
    let body = "local build = 'echo bad > src; mkdir -p dist; cp src dist/built'
        sh('mkdir dist; cp src dist/built')
        local seen = {}
        for _, candidate in ipairs {
          function() kind(build) end,
          function() kind(build .. '; false', { write = { 'src' } }) end,
          function() sh(build, { scratch = { 'src' } }) end,
          function() swarm.isolate(function() sh(build, all) end) end,
        } do
          candidate()
          seen[#seen + 1] = out('cat dist/built')
        end
        return seen";
    assert_eq!(value(&project, body), json!(["one", "one", "one", "one"]));
}

#[test]
fn a_change_that_lands_while_a_layer_is_built_looks_newer_than_the_layer() {
    let project = holdable(project());
    let body = "swarm.parallel {
          build = function() sh('cp src built.log; hold; touch built.log') end,
          edit = function() sh('until test -e ~/go/now; do sleep 0.01; done') swarm.fs.write('src', 'two') end,
        }
        return out('test src -nt built.log; cat src')";
    project.sh("mkdir ~/go");
    let (started, hold) = (start(&project, body), held(&project));
    project.sh("touch ~/go/now");
    wait_until("the edit lands", || project.read("src").unwrap() == "two");
    assert_eq!(let_go(started, hold).value(), "two");
}

#[test]
fn a_missing_layer_is_made_again_and_its_change_is_not() {
    let project = project();
    let body = "sh('mkdir dist; echo built > dist/a; echo line >> src', all) return out('test -e go; cat dist/a')";
    run(&project, body).expect("failed");
    project.sh("touch go; find ../state -name layers -type d -prune | grep . | xargs rm -r");
    let resumed = project.resume(&[]);
    assert!(resumed.stderr.contains("again"), "{}", resumed.stderr);
    assert_eq!(resumed.value(), "built\n");
    assert_eq!(project.read("src").unwrap(), "oneline\n");
}
