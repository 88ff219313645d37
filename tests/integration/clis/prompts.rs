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
    };
    rig.model.play([read, Step::Say("I have read it.")]);
    rig.ask("Read it.", "cwd = 'deep'");
    let request = rig.model.last();
    assert!(request.holds("words at the top"));
    assert!(request.headers.values().any(|value| value.contains("dummy-")), "no credential was sent");
}
