use serde_json::{Value, json};

use crate::support::{Project, wait_until};

const PARENT: &str = "swarm.workflow { allow = { write = { 'src/**', '!src/keep' }, exec = { 'sh', 'test' } }, gates = { done = { check = { 'test', '!', '-e', 'src/bad' } } } }
    secret = 'parent only'; string.shout = string.upper";

/// The kind of the child's failure, or its value.
fn expand(project: &Project, child: &str, options: &str) -> Value {
    let script = format!(
        "{PARENT} local r = swarm.expand([==[{child}]==], {{ try = true, {options} }}) return r.ok and r.value or r.error.kind"
    );
    project.script(&script).expect("verified").report["value"].take()
}

#[test]
fn a_child_gets_inputs_and_what_is_passed_and_its_source_can_be_read_afterwards() {
    let project = Project::new();
    let child = "local inputs = swarm.inputs { n = {}, list = { type = 'array' } } swarm.fs.write('src/a', 'x') return { inputs.n + 1, swarm.gate('done').ok }";
    assert_eq!(
        expand(&project, child, "inputs = { n = 1, list = {} }, allow = { write = 'src/a', exec = {} }"),
        json!([2, true])
    );
    let source = project.effects()[0]["request"]["expand"]["source"].clone();
    assert_eq!(project.script(&format!("return swarm.cas.get({source})")).value(), child);
}

#[test]
fn a_child_that_wants_more_is_refused_or_contained() {
    let project = Project::new().with_agent("a", "echo fine");
    let src = "allow = { write = 'src/**' }";
    for (child, options, kind) in [
        ("local path = swarm.cas.get(swarm.cas.put('src/a')) swarm.fs.write(path, 'x')", "", "denied"),
        ("return 1", "allow = { write = 'docs/**' }", "denied"),
        ("return 1", "allow = { network = true }", "denied"),
        ("swarm.workflow { allow = { write = 'docs/**' } } swarm.now()", src, "denied"),
        (
            "swarm.workflow { allow = { write = '**' } } swarm.exec({ 'sh', '-c', 'touch other' }, { write = '**' })",
            src,
            "scope",
        ),
        (
            "swarm.exec({ 'sh', '-c', 'mkdir src; touch src/keep' }, { write = '**' })",
            "allow = { write = '**' }",
            "scope",
        ),
        ("swarm.exec { swarm.cas.get(swarm.cas.put('touch')), 'x' }", "", "denied"),
        ("for _ = 1, 3 do pcall(swarm.agent, 'x') end", "limits = { agents = 2 }", "limit"),
        (
            "swarm.workflow { limits = { agents = 9 } } for _ = 1, 3 do swarm.agent('x') end",
            "limits = { agents = 2 }",
            "limit",
        ),
        (
            "swarm.expand('for _ = 1, 9 do swarm.now() end', { limits = { effects = 99 } })",
            "limits = { effects = 5 }",
            "limit",
        ),
        ("swarm.expand('swarm.expand([[swarm.expand(\"return 1\")]])')", "", "limit"),
        ("swarm.workflow { gates = { done = { check = { 'test', '1' } } } }", "", "denied"),
        ("swarm.add_gate('done', { check = { 'test', '1' } })", "", "denied"),
        ("swarm.workflow { gates = { own = { check = { 'test', '' } } } } return 'claimed'", "", "gate"),
        ("swarm.steering()", "", "denied"),
        ("local s = 'x' while true do s = s .. s end", "", "limit"),
    ] {
        assert_eq!(expand(&project, child, options), kind, "{child} with {options}");
        assert!(project.snapshot().is_empty(), "{child}");
    }
    assert_eq!(
        expand(&project, "return { rawget(_G, 'secret') == nil, rawget(string, 'shout') == nil }", ""),
        json!([true, true])
    );
}

#[test]
fn a_refused_child_runs_nothing_and_check_says_why() {
    let project = Project::new();
    let script = "local source = 'swarm.exec { \"true\" } return ('
        return { swarm.check(source).diagnostics[1].line, swarm.expand(source, { try = true }).ok, swarm.check('return 1').ok }";
    let run = project.script(script).expect("finished");
    assert_eq!((&run.report["value"], &run.report["effects"]["ran"]), (&json!([1, false, true]), &json!(0)));
}

#[test]
fn a_childs_layers_are_its_own_and_a_pass_that_saw_them_does_not_count() {
    let project = Project::new().with(".gitignore", "cache\n");
    let script = "swarm.workflow { gates = { cached = { check = { 'test', '-e', 'cache/x' } } } }
        local seen = swarm.expand [[swarm.exec { 'sh', '-c', 'mkdir cache; touch cache/x' } swarm.exec { 'true' }
            return { swarm.gate('cached').ok, swarm.isolate(function() return swarm.gate('cached').ok end).value }]]
        return { seen, swarm.exec({ 'test', '-e', 'cache/x' }, { try = true }).ok }";
    let run = project.script(script).expect("failed").error("gate", "cached");
    assert_eq!(run.report["value"], json!([[true, true], false]));
}

#[test]
fn a_called_workflow_resumes_from_the_store_and_a_cancelled_child_stops() {
    let project = Project::new().with_agent("a", "echo >> ~/.a/calls; echo fine");
    project.write("workflows/part.lua", "return require('helper') .. swarm.agent('x') .. swarm.ask('go on?')");
    project.write("workflows/helper.lua", "return 'helped '");
    let script = "swarm.race { slow = function() swarm.expand \"swarm.exec { 'sleep', '600' }\" end, quick = function() swarm.exec { 'true' } end }
        return swarm.call('part')";
    let wait = project.script(script).expect("paused").report["waiting"][0]["id"].to_string();
    project.sh("rm -r workflows");
    project.swarm(&["answer", "last", &wait, "!"]);
    assert_eq!((project.resume(&[]).value(), project.sh("wc -l < ~/.a/calls")), (json!("helped fine!"), "1\n".into()));
    project.script("swarm.call('tuor')").error("invalid", "did you mean `tour`");
}

#[test]
fn an_added_gate_never_takes_the_place_of_one_in_a_childs_header() {
    let project = Project::new();
    let (header, add) = (
        "swarm.workflow { gates = { own = { check = { 'test', '' } } } }",
        "swarm.add_gate('own', { check = { 'test', '1' } })",
    );
    let report = "error { kind = tostring(swarm.gate('own').ok), message = 'seen' }";
    let from_below = format!("{header} assert(not swarm.expand([[{add}]], {{ try = true }}).ok) {report}");
    assert_eq!(expand(&project, &from_below, ""), "false");
    let from_above = format!(
        "local child = swarm.spawn(1, function() return swarm.expand([[{header} swarm.ask('?') {report}]], {{ try = true }}) end)
        swarm.exec {{ 'test', '1' }} {add} return child:await().error.kind"
    );
    let wait = project.script(&from_above).expect("paused").report["waiting"][0]["id"].to_string();
    project.swarm(&["answer", "last", &wait, "!"]);
    assert_eq!(project.resume(&[]).report["value"], "false");
}

#[test]
fn a_resume_gives_a_child_no_more_time() {
    let project = Project::new();
    for child in ["swarm.sleep(0.3) swarm.now()", "swarm.sleep(0.1) swarm.ask('?') swarm.sleep(0.15) swarm.now()"] {
        let script = format!(
            "local child = swarm.expand([[{child}]], {{ try = true, limits = {{ time = 0.2 }} }})
            swarm.now() swarm.ask('?') return child.ok or child.error.kind"
        );
        let mut run = project.script(&script);
        while run.report["status"] == "paused" {
            project.swarm(&["answer", "last", &run.report["waiting"][0]["id"].to_string(), "!"]);
            run = project.resume(&[]);
        }
        assert_eq!(run.value(), "limit", "{child}");
    }
}

#[test]
fn a_child_that_is_refused_as_it_ends_gives_no_value() {
    // It computes for longer than the checker follows it.
    let child = "for _ = 1, 2e6 do end return 'claimed'";
    assert_eq!(expand(&Project::new(), child, "inputs = { unknown = 1 }"), "invalid");
}

#[test]
fn a_pause_during_a_childs_sleep_is_not_its_time() {
    let project = Project::new();
    let script = "return swarm.expand([[swarm.sleep(600) swarm.ask('?') return swarm.budget().time]], { limits = { time = 1800 } })";
    project.script_with(script, &["--no-wait"]).expect("paused");
    // As if the run had lain paused for an hour.
    let store = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    assert_eq!(store.execute("UPDATE effects SET started = started - 3600000 WHERE kind = 'sleep'", []), Ok(1));
    let asked = project.resume(&[]).expect("paused");
    project.swarm(&["answer", "last", &asked.report["waiting"][0]["id"].to_string(), "!"]);
    assert!(project.resume(&[]).value().as_f64() > Some(600.0));
}

#[test]
fn a_waiting_child_costs_no_thread() {
    let project = Project::new();
    let script = "local items = {} for i = 1, 100 do items[i] = i end
        swarm.map(items, function() swarm.expand('swarm.sleep(3600)') end, { concurrency = 100 })";
    let run = project.start(&["script", &project.save(script)]);
    wait_until("all are asleep", || project.effects().iter().filter(|effect| effect["kind"] == "sleep").count() == 100);
    assert!(run.threads().count() < 20, "{}", run.threads().count());
}
