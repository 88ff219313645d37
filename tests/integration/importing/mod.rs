//! `swarm import`, and specs that are run as they are.

mod routes;

use crate::support::Project;

const JOBS: &str = include_str!("release.yaml");
const PHASES: &str = include_str!("links.json");
const SPECS: [(&str, &str); 5] = [
    ("release.yaml", JOBS),
    ("links.json", PHASES),
    ("outward.yaml", include_str!("outward.yaml")),
    ("planned.json", include_str!("planned.json")),
    ("retries.json", include_str!("retries.json")),
];

fn behaves(tests: &str) {
    let project = SPECS.iter().fold(Project::new(), |project, (name, text)| project.with(name, text));
    let ran = project.with("specs_test.lua", tests).plain(&["test", "--timeout", "1m"]);
    assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn a_job_spec_behaves_as_its_format_says() {
    behaves(include_str!("jobs.lua"));
}

#[test]
fn a_phased_workflow_behaves_as_its_format_says() {
    behaves(include_str!("phases.lua"));
}

#[test]
fn the_lua_passes_the_checker_without_a_warning() {
    for (name, text) in SPECS {
        let project = Project::new().with(name, text);
        assert_eq!(project.plain(&["import", name, "-o", "imported.lua"]).code, Some(0));
        let ran = project.swarm(&["check", "imported.lua"]);
        assert_eq!((ran.code, &ran.report["diagnostics"]), (Some(0), &serde_json::json!([])), "{name}");
    }
}

#[test]
fn a_spec_runs_directly_and_its_lua_is_saved_only_to_a_new_file() {
    let spec = r#"{ "inputs": { "who": { "required": true } }, "phases": [{ "name": "greet", "steps": [
        { "id": "hello", "type": "run", "prompt": "]] \" {{ not: one }} {{inputs.who.name}} \ud83d\ude00" }] }] }"#;
    let project = Project::new().with_agent("parrot", "cat").with("hello.json", spec);
    assert_eq!(project.plain(&["import", "hello.json", "-o", "hello.lua"]).code, Some(0));
    for file in ["hello.json", "hello.lua"] {
        let value = project.swarm(&["script", file, "--input", r#"who={"name": "Ada"}"#]).value();
        assert_eq!(value["outputs"]["hello"], "]] \" {{ not: one }} Ada 😀");
    }
    project.write("hello.lua", "-- Mine.");
    project.swarm(&["import", "hello.json", "-o", "hello.lua"]).expect("refused");
    assert_eq!(project.read("hello.lua").unwrap(), "-- Mine.");
}

#[test]
fn a_file_as_people_save_it_gives_the_same_lua() {
    let project = Project::new();
    let lua = |name: &str, text: &str| {
        project.write(name, text);
        let ran = project.plain(&["import", name]);
        assert_eq!(ran.code, Some(0), "{text}\n{}", ran.stderr);
        ran.stdout
    };
    let anchored =
        JOBS.replacen("runtime: alpha", "runtime: &first alpha", 1).replace("runtime: alpha", "runtime: *first");
    let merged = JOBS
        .replace("    task: scout\n    cwd: .\n", "    <<: &here { cwd: . }\n    task: scout\n")
        .replace("    cwd: .\n", "    <<: *here\n");
    for (name, clean, own) in [
        ("a.yaml", JOBS, [JOBS.replace("10m", "600 # seconds"), anchored, merged]),
        (
            "a.json",
            PHASES,
            [
                PHASES.replace("600", "\"10m\""),
                format!("// A \"note.\n{PHASES}"),
                PHASES.replace("600", "/* s */ 600.0"),
            ],
        ),
    ] {
        let expected = lua(name, clean);
        for saved in own.into_iter().chain([clean.replace('\n', "\r\n"), format!("\u{feff}{clean}")]) {
            assert_eq!(lua(name, &saved), expected, "{saved}");
        }
    }
}

#[test]
fn a_field_that_cannot_be_honoured_is_named_with_its_line() {
    let project = Project::new();
    let jobs = [
        ("version: 1", "version: 2", 1, "`version` must be 1"),
        ("  timeout: 10m", "  capture: false", 4, "`capture` cannot be false"),
        ("  timeout: 10m", "  effect: observe", 6, "job `find` needs `timeout`"),
        ("10m", "soon", 4, "`timeout` is wrong"),
        ("id: notes", "id: find", 27, "`id` cannot be `find`, which the job on line 6 has"),
        ("id: notes", "id: ../notes", 27, "`id` cannot be `../notes`"),
        ("[find]", "[fnid]", 19, "`depends_on` names `fnid`, which is no job; did you mean `find`?"),
        ("[find]", "[judge]", 19, "`depends_on` leads to a cycle, so `bump`, `judge`"),
        ("cwd: pkg", "cwd: pkg/../..", 18, "`cwd` is wrong"),
        ("cwd: pkg", "cwd: p*", 18, "`cwd` would be read as a pattern"),
        ("importance:", "importnace:", 16, "`importnace` is not a field of a job; did you mean `importance`?"),
        ("prompt: Be strict.", "skill: strict", 39, "`skill` cannot be honoured"),
        ("prompt: Be strict.", "prompt: { be: strict }", 39, "`prompt` must be text"),
        ("task: docs", "task: poetry", 29, "`task` cannot be `poetry`"),
        ("task: docs", "runtime: beta", 29, "runtime"),
    ];
    let phases = [
        ("adaptive", "static", 22, "`type` can be `decide` only"),
        ("inputs.site}}", "inputs.sight}}", 11, "`addDir` refers to `inputs.sight`"),
        ("State the", "State {{item}}", 11, "`prompt` refers to `item`"),
        ("outputs.rules.outFile", "outputs.plan.outFile", 21, "no earlier step has that id"),
        ("\"id\": \"sound\"", "\"id\": \"rules\"", 21, "`id` cannot be `rules`"),
        ("\"maxAgents\"", "\"concurrency\"", 6, "`concurrency` is given twice"),
        ("\"maxAgents\"", "\"maxCost\"", 6, "`maxCost` is not a field of `settings`"),
        ("\"addDir\": \"docs\"", "\"addDir\": \"/srv\"", 22, "`addDir` is wrong"),
        ("\"links\",", "\"links\"", 3, "not valid JSON"),
    ];
    for (name, clean, faults) in [("a.yaml", JOBS, &jobs[..]), ("a.json", PHASES, &phases)] {
        for (old, new, line, words) in faults {
            project.write(name, clean.replace(old, new));
            let ran = project.swarm(&["script", name]).expect("refused").error("invalid", words);
            assert_eq!(
                (&ran.report["error"]["file"], &ran.report["error"]["line"]),
                (&name.into(), &(*line).into()),
                "{new}"
            );
        }
    }
}

#[test]
fn a_resume_asks_about_an_edit_that_broke_the_spec() {
    let spec = include_str!("outward.yaml");
    let project = Project::new().with("outward.yaml", spec).with_agent("alpha", "cat");
    project.swarm(&["script", "outward.yaml"]).expect("paused");
    project.write("outward.yaml", format!("{spec}misspelt: 1\n"));
    project.resume(&[]).expect("refused").error("invalid", "--edited");
    project.resume(&["--edited"]).expect("refused").error("invalid", "misspelt");
}

#[test]
fn every_command_of_a_check_must_pass() {
    let spec = "version: 1\njobs:\n  - { id: fix, runtime: internal, task: implement, effect: scoped-write, cwd: ., timeout: 10m,
      prompt: x, expected_output: y, checks: [\"# run the tests\\nsh test.sh\\ntrue\"] }\n";
    let project =
        Project::new().with_agent("a", "echo y > f; echo done").with("j.yaml", spec).with("test.sh", "exit 1");
    project.swarm(&["script", "j.yaml"]).expect("failed").error("gate", "sh test.sh");
    assert_eq!(project.read("f"), None);
}
