//! Ignored paths, and the layers that keep them.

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
fn a_glob_that_names_an_ignored_path_lands_it_over_any_layer() {
    let project = project();
    let body = "sh('mkdir dist; echo old > dist/a')
        return { sh('echo new > dist/a; echo x > x.log', { write = { 'dist/**' } }).changed, out('cat dist/a') }";
    assert_eq!(value(&project, body), json!([["dist/a"], "new\n"]));
    assert_eq!((project.read("dist/a").as_deref(), project.read("x.log")), (Some("new\n"), None));
}

/// Builds what is missing or out of date, and keeps its record of that outside `dist`.
const BUILD: &str = "local build = 'cmp -s src built.log || { rm -rf dist; mkdir -p dist/lib; cp src dist/lib/app; ln -s lib dist/link; cp src built.log; }'
    local dist = { write = { 'dist/**' } } ";

#[test]
fn a_build_that_a_layer_makes_look_up_to_date_lands_whole() {
    let (direct, isolated) = ("sh(build, dist)", "swarm.apply(swarm.isolate(function() sh(build, dist) end))");
    for (stale, land) in [(false, direct), (true, direct), (true, isolated)] {
        let project = if stale { project().with("dist/lib/app", "old").with("dist/gone", "") } else { project() };
        let body = format!("{BUILD} sh(build) for n = 1, 9 do sh('touch ' .. n .. '.log') end {land}");
        run(&project, &body).expect("finished");
        assert_eq!(project.sh("ls . dist; cat dist/link/app"), ".:\ndist\nsrc\n\ndist:\nlib\nlink\none", "{land}");
    }
}

#[test]
fn a_layers_files_land_only_if_a_command_that_succeeds_names_them() {
    let project = project();
    let body = "sh('mkdir dist; touch dist/a dist/b dist/c x.log')
        return { sh('true', all).changed, kind('false', { write = 'dist/**' }), sh('rm dist/b', { write = { 'dist/**', '!dist/c' } }).changed }";
    assert_eq!(value(&project, body), json!([[], "exit", ["dist/a"]]));
    assert_eq!(project.sh("ls . dist"), ".:\ndist\nsrc\n\ndist:\na\n");
}

#[test]
fn a_layers_files_land_after_a_resume_and_not_over_what_a_person_has_written_since() {
    for damage in ["true", "find ../state -name layers -type d -prune | grep . | xargs rm -r"] {
        let project = project().with("dist/a", "old\n").with("dist/b", "old\n");
        let body =
            "sh('rm -r dist; mkdir dist; echo built | tee dist/a dist/b') sh('test -e go', { write = 'dist/**' })";
        run(&project, body).expect("failed");
        project.sh(&format!("touch go; echo mine | tee dist/b dist/c; {damage}"));
        project.resume(&[]).expect("finished");
        assert_eq!(project.sh("cat dist/*"), "built\nmine\nmine\n", "{damage}");
    }
}

/// The two kinds of job whose layers nobody asked for.
fn around_a_gate_and_a_failure(before: &str, script: &str, body: &str) -> [String; 2] {
    let gate = format!("{WRITE_ALL}, gates = {{ g = {{ check = {{ 'sh', '-c', '{script}' }} }} }}");
    [
        lua(&gate, &format!("sh('{before}') swarm.gate('g') {body}")),
        lua(WRITE_ALL, &format!("sh('{before}') kind('{script}; false') {body}")),
    ]
}

#[test]
fn what_a_gate_or_a_failed_command_did_to_a_persons_ignored_files_never_lands() {
    let write = "return kind('mkdir -p dist; echo new > dist/new', { write = 'dist/**' })";
    for (before, harm, after, kind) in [
        ("true", "rm -r dist/*; echo junk > dist/db", "true", "conflict"),
        ("true", "rm -r dist/deep; touch dist/deep", "true", "conflict"),
        ("true", "rm -r dist; mkdir dist", "echo row >> dist/db", "conflict"),
        ("true", "rm -r dist; mkdir dist", "true", "ok"),
        ("true", "rm -r dist/deep; echo db > dist/db", "true", "ok"),
        ("echo row >> dist/deep/notes", "rm -r dist/*", "true", "ok"),
        ("echo row >> dist/deep/notes", "rm -r dist", "true", "ok"),
    ] {
        for script in around_a_gate_and_a_failure(before, harm, &format!("sh('{after}') {write}")) {
            let project = project().with("dist/db", "db\n").with("dist/deep/notes", "notes\n");
            assert_eq!(project.script(&script).report["value"], kind, "{script}");
            assert_eq!(project.read("dist/new").is_some(), kind == "ok", "{script}");
            assert_eq!(project.sh("cat dist/db dist/deep/notes"), "db\nnotes\n", "{script}");
        }
    }
}

#[test]
fn a_gate_that_only_adds_a_file_does_not_undo_a_clean_build() {
    let build = "rm -r dist; mkdir dist; touch dist/new";
    for script in around_a_gate_and_a_failure(build, "touch dist/log", "sh('true', { write = 'dist/**' })") {
        let project = project().with("dist/deep/old", "");
        project.script(&script);
        assert_eq!(project.sh("find dist -type f | sort"), "dist/log\ndist/new\n", "{script}");
    }
}

#[test]
fn a_gates_version_is_forgotten_once_a_job_has_written_the_file() {
    let body = "local dist = { write = 'dist/**' } sh('echo 2 > dist/app', dist) sh('echo 3 > dist/app')
        return sh('true', dist).changed";
    for script in around_a_gate_and_a_failure("true", "rm -r dist; mkdir dist; echo 1 > dist/app", body) {
        for flags in [&[][..], &["--stage"]] {
            let ran = project().with("dist/app", "0").script_with(&script, flags);
            assert_eq!(ran.report["value"], json!(["dist/app"]), "{script} {flags:?}");
        }
    }
}

#[test]
fn an_agent_is_asked_for_the_files_that_a_gate_had_replaced() {
    let agent = "case \"$(cat)\" in *'had rewritten `dist/app`, `dist/log`'*) echo built > dist/app;; *) touch dist/new;; esac; echo done";
    let body = "return swarm.agent('go', { write = 'dist/**' }).changed";
    for script in around_a_gate_and_a_failure("true", "echo gate | tee dist/app dist/log", body) {
        let project = project().with("dist/app", "old\n").with("dist/log", "old\n").with_agent("bot", agent);
        assert_eq!(project.script(&script).report["value"], json!(["dist/app", "dist/new"]), "{script}");
        assert_eq!(project.sh("cat dist/*"), "built\nold\n");
    }
}

#[test]
fn a_gate_deletes_no_work_that_has_yet_to_land() {
    let body = "swarm.apply(swarm.isolate(function()
          swarm.fs.write('dist/report', '') swarm.gate('g') sh('touch dist/index', { write = 'dist/**' })
        end))";
    let project = project();
    let gate = "gates = { g = { check = { 'sh', '-c', 'rm -rf dist; mkdir dist' } } }";
    project.script(&lua(&format!("{WRITE_ALL}, {gate}"), body)).expect("verified");
    assert_eq!(project.sh("ls dist"), "index\nreport\n");
}

#[test]
fn a_build_after_a_gates_replaces_an_older_one_or_says_why_not() {
    let build = "cmp -s src built.log || cp src dist/app; cp src built.log";
    let gate = format!("mkdir -p node_modules; touch node_modules/tool; {build}");
    let body = format!(
        "local dist = {{ write = 'dist/**' }}
        return {{ kind('{build}', dist), kind('test -e node_modules/tool; rm built.log; {build}', dist) }}"
    );
    for script in around_a_gate_and_a_failure("true", &gate, &body) {
        let project = project().with("dist/app", "old");
        assert_eq!(project.script(&script).report["value"], json!(["conflict", "ok"]), "{script}");
        assert_eq!(project.read("dist/app").unwrap(), "one");
    }
}

#[test]
fn a_layer_that_is_made_again_after_a_success_has_the_age_of_the_first() {
    let project = project().with("dist/a", "old\n").with("dist/b", "old\n");
    let build = "sh('echo built | tee dist/a dist/b')";
    run(&project, build).expect("finished");
    project.write("dist/b", "mine\n");
    project.save(&lua(WRITE_ALL, &format!("{build} sh('true', {{ write = 'dist/**' }})")));
    project.resume(&["--edited"]).expect("finished");
    assert_eq!(project.sh("cat dist/*"), "built\nmine\n");
}

#[test]
fn an_agent_lands_a_layers_part_of_a_folder_only_if_it_writes_there() {
    let project = project().with_agent("bot", "if grep -q build; then touch dist/b; fi; echo done");
    let body = "sh('mkdir dist; touch dist/a')
        local options = { write = 'dist/**', try = true }
        return { swarm.agent('idle', options).error.kind, swarm.agent('build', options).changed }";
    assert_eq!(value(&project, body), json!(["no_change", ["dist/a", "dist/b"]]));
}

#[test]
fn a_file_read_from_a_layer_can_be_written_back() {
    let project = project();
    let body = "sh('echo a > a.log') swarm.fs.write('a.log', swarm.fs.read('a.log') .. 'b') return out('cat a.log')";
    assert_eq!(value(&project, body), "a\nb");
}

#[test]
fn removing_a_file_that_is_only_in_a_layer_is_refused() {
    run(&project(), "sh('touch a.log') swarm.fs.remove('a.log')").error("invalid", "with a command");
}

#[test]
fn pythons_bytecode_is_kept_only_inside_an_ignored_folder() {
    let body = "sh('mkdir -p __pycache__ dist/__pycache__; touch __pycache__/a.pyc dist/__pycache__/b.pyc')
        return out('find . -name *.pyc')";
    assert_eq!(value(&project(), body), "./dist/__pycache__/b.pyc\n");
}

#[test]
fn an_agents_ignored_files_are_dropped() {
    let project = project().with_agent("bot", "mkdir dist; echo x > dist/x; echo two > src; echo done");
    assert_eq!(value(&project, "return { swarm.agent('go', all).changed, out('ls') }"), json!([["src"], "src\n"]));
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
fn a_layer_built_while_another_change_landed_is_not_kept() {
    let project = holdable(project());
    let body = "swarm.parallel {
          build = function() sh('cp src built.log; hold') end,
          edit = function() sh('until test -e ~/go/now; do sleep 0.01; done') swarm.fs.write('src', 'two') end,
        }
        return out('ls')";
    project.sh("mkdir ~/go");
    let (started, hold) = (start(&project, body), held(&project));
    project.sh("touch ~/go/now");
    wait_until("the edit lands", || project.read("src").unwrap() == "two");
    drop(hold);
    assert_eq!(started.wait().value(), "src\n");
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
