//! Outputs, the ignored paths that the header names, and the file times that a build sees.

use super::*;
use serde_json::json;

const ALLOW: &str = "allow = { write = { 'src/**', 'dist/**' } }";

fn project() -> Project {
    with_makefile(Project::new(), "dist").with(".gitignore", "dist\nbuild\n").with("src/a", "good")
}

fn with_old_build() -> Project {
    let project = project();
    project.sh("mkdir dist; printf old > dist/app; touch -d 2020-01-01 dist/app");
    project
}

#[test]
fn an_output_is_in_the_revision_and_the_environment_is_not() {
    let project = project();
    let revision = |after: &str| {
        project.sh(after);
        project.script(&lua(&gated(ALLOW, "true"), "")).expect("verified").report["gates"]["g"]["revision"].take()
    };
    let first = revision("true");
    assert_eq!(revision("mkdir build; touch build/app"), first);
    assert_ne!(revision("mkdir dist; touch dist/app"), first);
}

#[test]
fn an_output_lands_and_is_undone_like_any_source() {
    let project = with_old_build().with("dist/gone", "");
    let before = project.snapshot();
    let body = "swarm.fs.write('dist/note', '')
        return { kind('make dist/app'), sh('make dist/app; rm dist/gone; mkdir build; touch build/a', { write = 'dist/**' }).changed }";
    assert_eq!(project.script(&lua(ALLOW, body)).value(), json!(["scope", ["dist/app", "dist/gone"]]));
    assert_eq!(project.sh("ls . dist; cat dist/app"), ".:\nMakefile\ndist\nsrc\n\ndist:\napp\nnote\ngood");
    project.swarm(&["undo", "last"]);
    assert_eq!(project.snapshot(), before);
}

#[test]
fn an_output_does_not_land_over_a_persons_build() {
    let project = holdable(with_old_build());
    let script = project.save(&lua(ALLOW, "sh('make dist/app; hold', { write = 'dist/**' })"));
    interrupt(&project, project.start(&["script", &script]), "printf mine > dist/app").error("conflict", "dist/app");
    assert_eq!(project.read("dist/app").unwrap(), "mine");
}

#[test]
fn what_a_failed_command_a_gate_or_an_agent_built_in_passing_neither_stays_nor_lands_later() {
    for job in ["kind('make dist/app; false', dist)", "swarm.gate('g')", "swarm.agent('go', { write = 'src/**' })"] {
        let project = with_old_build().with_agent("bot", "make dist/app >&2; touch src/b; echo done");
        let body = format!(
            "local dist = {{ write = 'dist/**' }} {job}
            return {{ out('cat dist/app'), sh('true', dist).changed, sh('make dist/app', dist).changed }}"
        );
        let ran = project.script(&lua(&gated(ALLOW, "make test"), &body)).expect("verified");
        assert_eq!(ran.report["value"], json!(["old", [], ["dist/app"]]), "{job}");
        assert_eq!(project.read("dist/app").unwrap(), "good", "{job}");
    }
}

#[test]
fn an_agent_lands_the_outputs_that_it_may_write() {
    let project = with_old_build().with_agent("bot", "make dist/app >&2; echo done");
    let ran = project.script(&lua(ALLOW, "return swarm.agent('go', { write = 'dist/**' }).changed"));
    assert_eq!((ran.value(), project.read("dist/app").unwrap()), (json!(["dist/app"]), "good".into()));
}

#[test]
fn what_one_gate_built_does_not_pass_a_later_one() {
    for allow in [ALLOW, WRITE_ALL] {
        let header = gated(allow, "mkdir -p dist; cp src/* dist; test -e dist/a");
        let body = "assert(swarm.gate('g').ok) sh('mv src/a src/renamed', { write = 'src/**' })";
        project().script(&lua(&header, body)).expect("failed").error("gate", "does not pass");
    }
}

#[test]
fn a_layer_does_not_cover_a_path_that_has_become_an_output() {
    let (project, build) = (project(), "sh('mkdir -p dist; echo good > dist/app', { write = 'src/**' })");
    project.script(&lua("allow = { write = 'src/**' }", &format!("{build} sh('false')"))).expect("failed");
    project.save(&lua(&gated(ALLOW, "grep good dist/app"), &format!("{build} swarm.fs.write('dist/app', 'bad')")));
    project.resume(&["--edited"]).expect("failed").error("gate", "does not pass");
}

#[test]
fn make_sees_edits_and_builds_in_their_order_also_where_they_are_held() {
    let steps = "local function steps()
          local seen = {}
          for _, text in ipairs { 'one', 'two', 'good', 'one' } do
            swarm.fs.write('src/a', text)
            sh('make dist/app', built)
            seen[#seen + 1] = out('make -q dist/app; cat dist/app')
          end
          swarm.fs.write('src/a', 'good')
          return { seen, kind('make -q dist/app') }
        end";
    for (allow, built) in [(ALLOW, "{ write = 'dist/**' }"), (WRITE_ALL, "{}")] {
        for (call, flags) in [("steps()", &[][..]), ("steps()", &["--stage"]), ("swarm.isolate(steps).value", &[])] {
            let project = project();
            project.sh("make dist/app");
            let ran = project.script_with(&lua(allow, &format!("local built = {built} {steps} return {call}")), flags);
            assert_eq!(ran.value(), json!([["one", "two", "good", "one"], "exit"]), "{allow} {call} {flags:?}");
        }
    }
}
