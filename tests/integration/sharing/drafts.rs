//! Editing drafts.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use serde_json::json;

use super::{ok, refused, with_draft};
use crate::support::{Project, Ran};

const FILE: &str = ".swarm/drafts/d.lua";

#[test]
fn an_empty_draft_is_unfinished_and_not_invalid() {
    let project = with_draft(Project::new().committed());
    let checked = ok(&project, &["draft", "check", "d"]);
    assert_eq!((&checked["ok"], &checked["unfinished"]), (&json!(true), &json!(true)));
    refused(&project, &["draft", "run", "d"], "no steps yet");
    refused(&project, &["script", "d"], "no steps yet");
    refused(&project, &["draft", "export", "d", "d.lua"], "no steps yet");
    assert_eq!(project.sh("git status --porcelain"), "");
}

#[test]
fn a_refused_change_leaves_the_draft_as_it_was() {
    let project = with_draft(Project::new().with("taken.lua", "mine"));
    ok(&project, &["draft", "add", "d", "last", "--lua", "return 1"]);
    for (arguments, words) in [
        (&["new", "d"][..], "already"),
        (&["new", "../up"], "cannot name a draft"),
        (&["add", "d", "last", "--lua", "print(1)"], "already"),
        (&["add", "d", "after", "--lua", "print(1)"], "--before"),
        (&["add", "d", "a b", "--lua", "print(1)"], "cannot name a step"),
        (&["add", "d", "x", "--before", "lsat", "--", "true"], "did you mean `last`"),
        (&["set", "d", "last", "--lua", "if then"], "syntax error"),
        (&["set", "d", "last", "--lua", "print([[x)"], "never closed"),
        (&["set", "d", "last", "--lua", "print(1)\n-- step: other\nprint(2)"], "-- step:"),
        (&["set", "d", "last", "--prompt", " "], "is empty"),
        (&["set", "d", "last", "--write", "../**", "--", "true"], "leaves the workspace"),
        (&["header", "d", "--lua", "swarm.workflow { alow = {} }"], "allow"),
        (&["export", "d", "taken.lua"], "--force"),
        (&["delete", "d"], "--yes"),
        (&["show", "e"], "no draft `e`"),
    ] {
        refused(&project, &[&["draft"], arguments].concat(), words);
    }
    ok(&project, &["draft", "delete", "d", "--yes"]);
    assert_eq!(ok(&project, &["draft", "list"])["drafts"], json!([]));
}

#[test]
fn hand_edits_comments_and_line_endings_survive() {
    let by_hand = "-- Mine.\nswarm.workflow {\n  -- Only docs.\n  allow = { write = { 'docs/**' } },\n}\n\n\
        -- step: one\n-- Why one.\nswarm.phase('First')\nprint(1) -- Beside one.\n\n\
        -- Above two.\n-- step: two\nprint([[\n-- step: not-a-step\n]])\n";
    let expected = "-- Mine.\nswarm.workflow {\n  -- Only docs.\n  allow = { write = { \"out/**\", 'docs/**' } },\n}\n\n\
        -- step: one\n-- Why one.\nswarm.phase('First')\nprint(11) -- Beside one.\n\n-- step: new\nprint(3)\n\n\
        -- Above two.\n-- step: two\nprint([[\n-- step: not-a-step\n]])\n";
    for (mark, ending) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let project = with_draft(Project::new()).with(FILE, format!("{mark}{}", by_hand.replace('\n', ending)));
        ok(&project, &["draft", "set", "d", "one", "--lua", "print(11)"]);
        ok(&project, &["draft", "add", "d", "new", "--before", "two", "--write", "out/**", "--lua", "print(3)"]);
        ok(&project, &["draft", "add", "d", "brief", "--lua", "print(4)"]);
        assert_eq!(ok(&project, &["draft", "remove", "d", "brief"])["steps"], json!(["one", "new", "two"]));
        assert_eq!(project.read(FILE).unwrap(), format!("{mark}{}", expected.replace('\n', ending)));
        let moved = ok(&project, &["draft", "set", "d", "two", "--before", "one", "--lua", "print(2)"]);
        assert_eq!(moved["steps"], json!(["two", "one", "new"]));
        assert!(project.read(FILE).unwrap().contains(&"-- Above two.\n-- step: two\nprint(2)".replace('\n', ending)));
    }
}

#[test]
fn steps_are_found_past_a_shebang_and_a_zero_byte() {
    let text = "\u{feff}#!/usr/bin/env swarm [[\n-- step: one\nprint('\0')\n\n-- step: two\nprint(2)\n";
    let project = with_draft(Project::new()).with(FILE, text);
    assert_eq!(ok(&project, &["draft", "remove", "d", "two"])["steps"], json!(["one"]));
}

#[test]
fn write_widens_a_header_of_any_shape() {
    let project = with_draft(Project::new());
    for (header, expected) in [
        ("", json!(["a/**"])),
        ("swarm.workflow({})", json!(["a/**"])),
        ("swarm.workflow { description = 'allow = {', allow = { exec = { 'true' } } }", json!(["a/**"])),
        ("swarm.workflow { gates = { allow = { check = { 'true' } } } }", json!(["a/**"])),
        ("swarm.workflow { ['allow'] = { write = 'b' } }", json!(["a/**", "b"])),
        ("swarm.workflow { allow = { write = { \"b\", \"a/**\" } } }", json!(["b", "a/**"])),
    ] {
        project.write(FILE, header);
        ok(&project, &["draft", "add", "d", "s", "--write", "a/**", "--write", "!a/keep", "--", "true"]);
        assert_eq!(ok(&project, &["draft", "check", "d"])["allow"]["write"], expected, "{header}");
    }
    project.write(FILE, "local paths = { 'b' }\nswarm.workflow { allow = { write = paths } }");
    refused(&project, &["draft", "add", "d", "s", "--write", "a/**", "--", "true"], "by hand");
}

#[test]
fn prompts_and_arguments_stay_text() {
    let pieces: Vec<&[u8]> =
        b"\"|'|\\|]]|]=]|[[|--|\n|\r|\t|\n-- step: x\n|\") error(\"|\\z|\x1b|\x01|7|%s|$(x)|\xc3\xa9|\xe2\x80\xa8| |require 'x'"
            .split(|byte| *byte == b'|')
            .collect();
    let mut random = fastrand::Rng::with_seed(6);
    let mut text = || {
        [&b"-"[..]]
            .into_iter()
            .chain((0..60).map(|_| pieces[random.usize(..pieces.len())]))
            .collect::<Vec<_>>()
            .concat()
    };
    let project = with_draft(Project::new().with_agent("scribe", "cat > prompt; echo done"));
    let add = |arguments: &[&[u8]]| {
        let mut command = project.command(Project::binary());
        command.args(["draft", "add", "d"]).args(arguments.iter().map(|word| OsStr::from_bytes(word)));
        let ran: Ran = command.output().unwrap().into();
        assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    };
    let (prompt, words) = (text(), [text(), text(), text(), b"\xff\xfe9".to_vec(), Vec::new()]);
    add(&[b"end", b"--write", b"prompt", b"--phase", &[b"p".to_vec(), text()].concat(), b"--prompt", &prompt]);
    let command: [&[u8]; 8] =
        [b"2-words", b"--write", b"words", b"--", b"sh", b"-c", b"printf '%s\\0' \"$@\" > words", b"sh"];
    add(&command.into_iter().chain(words.iter().map(Vec::as_slice)).collect::<Vec<_>>());

    assert_eq!(ok(&project, &["draft", "show", "d"])["steps"], json!(["end", "2-words"]));
    project.swarm(&["draft", "run", "d"]).expect("finished");
    assert!(project.read("prompt").unwrap().contains(str::from_utf8(&prompt).unwrap()));
    assert_eq!(std::fs::read(project.workspace.join("words")).unwrap(), [words.join(&0), vec![0]].concat());
}

#[test]
fn concurrent_changes_lose_nothing() {
    let (project, names) = (with_draft(Project::new()), ["a", "b", "c", "d", "e"]);
    for adding in names.map(|name| project.start(&["draft", "add", "d", name, "--lua", "print(1)"])) {
        assert_eq!(adding.wait().code, Some(0));
    }
    let mut steps: Vec<String> = serde_json::from_value(ok(&project, &["draft", "show", "d"])["steps"].take()).unwrap();
    steps.sort();
    assert_eq!(steps, names);
}

#[test]
fn an_edit_is_merged_with_one_made_meanwhile_and_kept_if_refused() {
    let meanwhile = format!("'{}' draft add d two --lua 'print(2)' >&2", Project::binary().display());
    let project = with_draft(Project::new())
        .with_program("good", &format!("{meanwhile} && sed -i '1i -- Edited.' \"$1\""))
        .with_program("bad", "echo 'if then' >> \"$1\"")
        .with_env("EDITOR", "good");
    let edited = ok(&project, &["draft", "edit", "d"]);
    assert_eq!(edited["steps"], json!(["two"]));
    assert!(edited["source"].as_str().unwrap().starts_with("-- Edited.\n"));

    let project = project.with_env("EDITOR", "bad");
    let ran = project.swarm(&["draft", "edit", "d"]).expect("refused").error("invalid", "your edit is kept in");
    let kept = ran.report["error"]["message"].as_str().unwrap().rsplit('`').nth(1).unwrap();
    assert!(std::fs::read_to_string(kept).unwrap().ends_with("if then\n"));
    assert_eq!(project.read(FILE).as_deref(), edited["source"].as_str());
}
