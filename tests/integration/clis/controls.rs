//! An agent call's options, as each CLI carries them out.

use serde_json::json;

use super::{
    dialects::{CACHED, INPUT, OUTPUT},
    mock::{Step, shell},
    rig::{Cli, Rig, WRITER, for_each_cli},
};

for_each_cli! {
    model_and_effort_are_sent,
    tools_narrow_and_never_widen,
    a_schema_is_met,
    a_prose_answer_is_repaired,
    a_fork_leaves_its_parent_alone_and_is_counted_once,
}

fn model_and_effort_are_sent(rig: Rig) {
    let (name, effort) = match rig.cli {
        Cli::Claude => ("claude-opus-5-6", Some("/output_config/effort")),
        Cli::Codex => ("gpt-6.2-sol", Some("/reasoning/effort")),
        Cli::Gemini => ("gemini-2.5-pro", None),
        Cli::OpenCode => ("mock/house-flash", Some("/reasoning_effort")),
    };
    match rig.cli {
        Cli::Gemini => rig.configure(&format!("base_url = '{}'\nmodels.'{name}' = 3", rig.model.url)),
        Cli::OpenCode => rig.configure(&format!("models.'{name}' = 2")),
        Cli::Claude | Cli::Codex => {}
    }
    rig.ask("Look around.", &format!("model = '{name}', effort = 'low'"));
    let (requests, name) = (rig.model.requests(), name.trim_start_matches("mock/"));
    assert_eq!(requests.len(), 1);
    assert!(requests[0].body["model"] == name || requests[0].path.contains(name));
    assert!(effort.is_none_or(|place| requests[0].body.pointer(place) == Some(&json!("low"))));
}

fn tools_narrow_and_never_widen(rig: Rig) {
    let [reader, editor, sh] = match rig.cli {
        Cli::Claude => ["Read", "Write", "Bash"],
        Cli::Gemini => ["read_file", "write_file", "run_shell_command"],
        Cli::OpenCode => ["read", "write", "bash"],
        Cli::Codex => {
            return drop(
                rig.run("swarm.agent('Look.', { tools = { deny = { 'exec' } } })").error("no_route", "`tools`"),
            );
        }
    };
    let cases = [
        (format!("{WRITER}, tools = {{ deny = {{ '{sh}' }} }}"), [true, true, false]),
        (format!("{WRITER}, tools = {{ deny = {{ '{editor}' }} }}"), [true, false, true]),
        (format!("{WRITER}, tools = {{ allow = {{ '{reader}' }} }}"), [true, false, false]),
        (format!("tools = {{ allow = {{ '{editor}', '{sh}' }} }}"), [false; 3]),
    ];
    for (options, expected) in cases {
        rig.model.play([shell("echo ran > ran.txt"), Step::Say("I tried.")]);
        rig.ask("Try it.", &options);
        let offered = rig.model.last().body["tools"].to_string();
        assert_eq!(
            [reader, editor, sh].map(|tool| offered.contains(&format!(r#""name":"{tool}""#))),
            expected,
            "{options}"
        );
        assert_eq!(std::fs::remove_file(rig.workspace.join("ran.txt")).is_ok(), expected[2], "{options}");
    }
}

const COUNT: &str = "return swarm.agent('Count them.', { schema = {
    type = 'object', required = { 'birds', 'names' },
    properties = { birds = { type = 'integer' }, names = { type = 'array', items = { type = 'string' } } },
} }).value";

fn count(cli: Cli) -> Vec<Step> {
    let tool = (cli == Cli::Claude).then(|| Step::Call("StructuredOutput", json!({ "birds": 0, "names": [] })));
    tool.into_iter().chain([Step::Say(r#"{"birds": 0, "names": []}"#)]).collect()
}

fn a_schema_is_met(rig: Rig) {
    rig.model.play(count(rig.cli));
    assert_eq!(rig.run(COUNT).value(), json!({ "birds": 0, "names": [] }));
    let request = &rig.model.requests()[0];
    match rig.cli {
        Cli::Claude => assert!(request.body["tools"].to_string().contains("birds")),
        Cli::Codex => assert_eq!(request.body["text"]["format"]["schema"]["additionalProperties"], false),
        Cli::Gemini | Cli::OpenCode => assert!(request.holds("birds")),
    }

    // An optional property, which a strict API would refuse, and a list, which a tool cannot take.
    let optional = "{ type = 'object', properties = { a = { type = 'integer' } } }";
    for (schema, answer) in [(optional, r#"{"a":1}"#), ("{ type = 'array' }", "[1]")] {
        rig.model.play([Step::Say(answer)]);
        let value = rig.run(&format!("return swarm.agent('Count.', {{ schema = {schema} }}).value")).value();
        assert_eq!(value.to_string(), answer);
        assert!(rig.model.last().body["text"]["format"].is_null());
    }
}

fn a_prose_answer_is_repaired(rig: Rig) {
    // Claude Code asks once more by itself.
    let prose = vec![Step::Say("There are no birds."); if rig.cli == Cli::Claude { 2 } else { 1 }];
    rig.model.play(prose.into_iter().chain(count(rig.cli)));
    assert_eq!(rig.run(COUNT).value()["birds"], 0);
    let repair = rig.model.last();
    assert!(repair.holds("There are no birds.") && repair.holds("does not fit the schema"));
}

fn a_fork_leaves_its_parent_alone_and_is_counted_once(rig: Rig) {
    let rig = rig.with_known_model();
    rig.write("deep/file.txt", "");
    rig.model.play(["A wren.", "A heron.", "A swift.", "An owl."].map(Step::Say));
    let usages = rig.run(
        "local parent = swarm.agent('Name a bird.')
        local child = swarm.agent('Name a tall one.', { session = parent.session })
        local sibling = swarm.agent('Name a fast one.', { session = parent.session, cwd = 'deep' })
        local grandchild = swarm.agent('Name a wise one.', { session = child.session })
        return { parent.usage, child.usage, sibling.usage, grandchild.usage }",
    );
    let (usages, requests) = (usages.value(), rig.model.requests());
    let heard = requests.iter().map(|request| ["A wren.", "A heron.", "A swift."].map(|text| request.holds(text)));
    let expected = [[false; 3], [true, false, false], [true, false, false], [true, true, false]];
    assert_eq!(heard.collect::<Vec<_>>(), expected);
    assert!(!requests[3].holds("Our conversation so far"));
    let cost = |usage: &serde_json::Value| usage["cost"].as_f64().unwrap_or_default();
    for usage in usages.as_array().unwrap() {
        assert_eq!(
            ["input", "cache_read", "output"].map(|name| usage[name].clone()),
            [INPUT, CACHED, OUTPUT],
            "{usages}"
        );
        assert!((cost(usage) - cost(&usages[0])).abs() < 1e-9, "{usages}");
    }
}
