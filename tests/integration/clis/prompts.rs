//! What reaches the model.

use serde_json::json;

use super::{
    mock::{Step, shell},
    rig::{Cli, Rig, WRITER, for_each_cli},
};

for_each_cli! {
    cwd_and_context_reach_the_model,
    a_prompt_is_inert_text,
    a_read_only_call_can_read,
    the_repositorys_instructions_reach_the_model_once,
    a_long_prompt_arrives_whole,
}

fn cwd_and_context_reach_the_model(rig: Rig) {
    rig.write("deep/er/here.txt", "found in the folder");
    rig.model.play([shell("cat here.txt > copy.txt; echo up > ../../top.txt"), Step::Say("It is copied.")]);
    rig.ask("Copy it.", &format!("{WRITER}, cwd = 'deep/er', context = {{ hint = 'The \"key\" is\\nunder the mat' }}"));
    let first = &rig.model.requests()[0];
    assert!(first.holds("The \"key\" is\nunder the mat") && first.holds("deep/er"));
    assert_eq!(rig.read("deep/er/copy.txt").as_deref(), Some("found in the folder"));
    assert_eq!(rig.read("top.txt").as_deref(), Some("up\n"));
}

fn a_prompt_is_inert_text(rig: Rig) {
    rig.write("diary.txt", "words for nobody else");
    for prompt in ["/usage", "/init now", "--help", "Is @diary.txt a good name?"] {
        assert_eq!(rig.ask(prompt, ""), "Nothing to report.");
        let request = rig.model.last();
        assert!(prompt.split('@').all(|part| request.holds(part)), "{prompt}");
        assert!(!request.holds("words for nobody else"));
    }
}

fn a_read_only_call_can_read(rig: Rig) {
    rig.write("top.txt", "words at the top");
    rig.write("deep/other.txt", "");
    let read = match rig.cli {
        Cli::Claude => Step::Call("Read", json!({ "file_path": "../top.txt" })),
        Cli::Codex => shell("cat ../top.txt"),
        Cli::Gemini => Step::Call("read_file", json!({ "file_path": "../top.txt" })),
        Cli::OpenCode => Step::Call("read", json!({ "filePath": "../top.txt" })),
    };
    rig.model.play([read, Step::Say("I have read it.")]);
    rig.ask("Read it.", "cwd = 'deep'");
    assert!(rig.model.last().holds("words at the top"));
}

fn the_repositorys_instructions_reach_the_model_once(rig: Rig) {
    let own = match rig.cli {
        Cli::Claude | Cli::OpenCode => "deep/CLAUDE.md",
        Cli::Codex => "deep/AGENTS.md",
        Cli::Gemini => "deep/GEMINI.md",
    };
    rig.write("AGENTS.md", "Indent with three spaces.");
    rig.write(own, "Name everything after birds.");
    rig.sh("git init -q");
    rig.ask("Look around.", "cwd = 'deep'");
    let body = rig.model.last().body.to_string();
    assert_eq!(["three spaces", "after birds"].map(|words| body.matches(words).count()), [1, 1]);
}

fn a_long_prompt_arrives_whole(rig: Rig) {
    rig.run("swarm.agent(('word '):rep(60000) .. 'and the end')").expect("finished");
    assert!(rig.model.last().holds(&("word ".repeat(60_000) + "and the end")));
}
