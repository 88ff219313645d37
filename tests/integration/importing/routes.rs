//! Who serves a spec's calls: routes that are checked first, fallbacks, and independent judges.

use serde_json::{Value, json};

use crate::support::{Project, Ran};

const AGREES: &str = r#"if grep -q 'JSON Schema'; then echo '{"ok": true, "summary": "Sound.", "concerns": []}'; else echo It is mapped.; fi"#;

fn project() -> Project {
    Project::new().with("pkg/a/x", "").with("pkg/b/x", "").with_agent("a", AGREES).with_agent("b", AGREES)
}

/// Each is a job's fields, less those that no test here cares about.
fn jobs(project: &Project, jobs: &[&str]) -> Ran {
    let line = |own: &&str| {
        let cwd = if own.contains("cwd:") { "" } else { "cwd: ., " };
        format!("  - {{ {own}, {cwd}prompt: Look., expected_output: A map. }}\n")
    };
    project.write(
        "j.yaml",
        format!("version: 1\ndefaults: {{ timeout: 1m }}\njobs:\n{}", String::from_iter(jobs.iter().map(line))),
    );
    project.swarm(&["script", "j.yaml"])
}

fn phases(project: &Project, steps: Value) -> Ran {
    let spec = json!({ "mode": "adaptive", "inputs": { "pool": { "default": "nowhere" }, "pools": { "default": ["a"] } },
        "phases": [{ "name": "all", "steps": steps }] });
    project.write("p.json", spec.to_string());
    project.swarm(&["script", "p.json"])
}

/// `label@pool`, for each call that reached an agent.
fn served(project: &Project) -> Vec<String> {
    let call = |effect: Value| {
        Some(format!("{}@{}", effect["label"].as_str()?, effect["receipt"]["answer"]["agent"]["pool"].as_str()?))
    };
    project.effects().into_iter().filter_map(call).collect()
}

fn not_independent(project: &Project) -> Vec<Value> {
    let points = project.ok(&["runs", "report", "last"])["unproven"].take();
    let points = points.as_array().unwrap().iter();
    points.filter(|it| it["reason"].as_str().unwrap().contains("independent")).map(|it| it["subject"].clone()).collect()
}

const ONE: &str = "id: one, runtime: a, task: scout";

#[test]
fn a_judging_job_is_independent_or_the_report_says_that_it_was_not() {
    for task in ["review", "audit", "security"] {
        for (runtime, pool) in [("internal", "b"), ("a, fallback_runtime: b", "b"), ("a", "a")] {
            let (project, judge) = (project(), format!("id: judge, runtime: {runtime}, task: {task}, depends_on: one"));
            jobs(&project, &[ONE, &judge]).expect("finished");
            assert_eq!(served(&project), ["one@a", &format!("judge@{pool}")]);
            assert_eq!(not_independent(&project).contains(&json!("judge")), pool == "a", "{judge}");
        }
    }
    let (project, between) = (project(), "id: two, runtime: b, task: docs, depends_on: one");
    jobs(&project, &[ONE, between, "id: judge, runtime: a, task: security, depends_on: two"]).expect("finished");
    assert!(not_independent(&project).contains(&json!("judge")));
}

#[test]
fn a_verify_step_is_independent_or_the_report_says_that_it_was_not() {
    let run = json!({ "id": "one", "type": "run", "pool": "a", "prompt": "Look." });
    let each = json!({ "id": "one", "type": "fanout", "itemsFrom": "inputs.pools", "stepTemplate": { "pool": "{{item}}", "prompt": "Look." } });
    for first in [run, each] {
        for (field, value, pool) in [("effort", "high", "b"), ("pool", "b", "b"), ("pool", "a", "a")] {
            let (project, verify) =
                (project(), json!({ "id": "judge", "type": "verify", "review": "outputs.one", field: value }));
            phases(&project, json!([first, verify])).expect("finished");
            assert_eq!(served(&project)[1], format!("judge@{pool}"));
            assert_eq!(not_independent(&project), Vec::from_iter((pool == "a").then(|| json!("judge"))));
        }
    }
}

#[test]
fn a_judge_on_a_named_pool_says_no_with_a_concern_that_blocks() {
    let steps = json!([{ "id": "one", "type": "run", "pool": "a", "prompt": "Look." },
        { "id": "judge", "type": "verify", "pool": "b", "review": "outputs.one" }]);
    for (concern, status) in [
        (r#"{"text":"no source","blocking":true}"#, "failed"),
        (r#""no source""#, "failed"),
        (r#"{"text":"no source","blocking":false}"#, "finished"),
    ] {
        let project = project().with_agent("b", &AGREES.replace("[]", &format!("[{concern}]")));
        let judge = "id: judge, runtime: b, task: review, depends_on: one";
        for run in [jobs(&project, &[ONE, judge]), phases(&project, steps.clone())] {
            let error = run.expect(status).report["error"].to_string();
            assert_eq!(error.contains("said no") && error.contains("no source"), status == "failed", "{error}");
        }
    }
}

#[test]
fn a_bad_route_is_found_before_anything_is_paid_for() {
    let project = project().with_config("[pools.a]\n[pools.b]\ntier = 1");
    for route in [
        "runtime: nowhere",
        "runtime: b, importance: high",
        "runtime: a, model: none",
        "runtime: a, allowed_tools: Read",
    ] {
        let two = format!("id: two, task: scout, depends_on: one, {route}");
        jobs(&project, &[ONE, &two]).expect("failed").error("no_route", "job `two`");
        assert_eq!(served(&project), [""; 0], "{route}");
    }
    for step in [
        json!({ "id": "two", "type": "run", "pool": "{{inputs.pool}}", "prompt": "Look." }),
        json!({ "id": "two", "type": "verify", "pool": "b", "review": "outputs.one" }),
        json!({ "id": "two", "type": "fanout", "itemsFrom": "inputs.pools", "stepTemplate": { "pool": "b", "prompt": "Look." } }),
        json!({ "id": "two", "type": "decide", "actionDefaults": { "pool": "nowhere" } }),
    ] {
        phases(&project, json!([{ "id": "one", "type": "run", "prompt": "Look." }, step]))
            .error("no_route", "step `two`");
        assert_eq!(served(&project), [""; 0], "{step}");
    }
}

#[test]
fn a_resume_checks_the_routes_again_and_a_pool_that_is_out_of_quota_is_no_bad_route() {
    let project = project().with_config("[pools.b]\ntier = 1");
    jobs(&project, &["id: one, runtime: b, task: scout"]).error("no_route", "the arbiter");
    project.resume(&[]).error("no_route", "the arbiter");
    let project = project.with_config("[pools.a]\n[pools.b]");
    project.resume(&[]).expect("finished");
    project.ok(&["pools", "meter", "b", "week", "100", "--resets-in", "1d"]);
    project.write(
        "j.yaml",
        project.read("j.yaml").unwrap()
            + "  - { id: two, runtime: a, task: scout, cwd: ., prompt: x, expected_output: y }\n",
    );
    project.swarm(&["script", "j.yaml", "--no-wait"]).waits_for("quota", "`b`");
    assert_eq!(served(&project), ["two@a"]);
}

#[test]
fn writers_that_could_clash_are_found_before_anything_is_paid_for() {
    let writer = |id, cwd, more| format!("id: {id}, runtime: a, task: docs, effect: scoped-write, cwd: {cwd}{more}");
    let project = project().with("pkg/ab/x", "");
    for (first, second) in [(".", "."), ("pkg", "pkg/a"), ("pkg/a", "./pkg/")] {
        jobs(&project, &[&writer("p", first, ""), &writer("q", second, "")])
            .error("invalid", "jobs `p` and `q` overlap");
        assert_eq!(served(&project), [""; 0]);
    }
    let between = "id: between, runtime: b, task: scout, depends_on: q";
    let project = project.with_agent(
        "a",
        &format!("prompt=$(cat); case $prompt in Look*) echo y >> x;; esac; echo \"$prompt\" | {AGREES}"),
    );
    jobs(&project, &[&writer("p", "pkg/a", ""), &writer("q", "pkg/ab", "")]).expect("finished");
    jobs(&project, &[&writer("p", "pkg", ", depends_on: between"), &writer("q", "pkg/a", ""), between])
        .expect("finished");
}

#[test]
fn a_fallback_serves_after_a_crash_or_a_timeout_and_is_not_paid_for_twice() {
    for (runtime, breakdown) in [("a", "exit 139"), ("a, timeout: 1", "sleep 600"), ("internal", "exit 1")] {
        let project = project().with_agent("a", breakdown).with_agent("c", "exit 1");
        let one = format!("id: one, task: scout, fallback_runtime: [c, nowhere, b], runtime: {runtime}");
        let judge = "id: judge, task: review, depends_on: one, runtime: c, fallback_runtime: b";
        assert_eq!(jobs(&project, &[&one, judge]).value()["one"], "It is mapped.");
        assert_eq!(project.resume(&[]).expect("finished").report["effects"]["ran"], 0);
        assert_eq!(served(&project), ["one@a", "one@c", "one@b", "judge@c", "judge@b"]);
    }
    let project = project().with_agent("a", "exit 139");
    jobs(&project, &[&format!("{ONE}, fallback_runtime: b, checks: [It is a map of the code.]")]).expect("finished");
    assert_eq!(not_independent(&project), ["one: criterion: It is a map of the code.", "arbiter"]);
    jobs(&project, &[&format!("{ONE}, fallback_runtime: nowhere")])
        .error("exit", "139")
        .noted("there is no pool `nowhere`");
    assert_eq!(served(&project), ["one@a"]);
}

#[test]
fn a_spec_whose_lua_an_earlier_release_stored_does_not_count_as_edited() {
    let project = project();
    phases(&project, json!([{ "id": "one", "type": "run", "prompt": "Look." }])).expect("finished");
    let lua = project.plain(&["import", "p.json"]).stdout;
    let earlier = lua.replace("\nflow:check_routes { { id = \"one\" } }\n", "");
    assert_ne!(earlier, lua);
    let store = swarm::store::Store::open(&project.state).unwrap();
    let mut run = store.find_run("last", &project.workspace).unwrap();
    run.program.script.hash = store.put(earlier.as_bytes()).unwrap();
    store.update_program(&run.id, &run.program);
    store.sync_blocking().unwrap();
    assert_eq!(project.resume(&[]).expect("finished").report["effects"]["ran"], 0);
}
