//! `swarm integrate`, with a CLI whose connector names one settings file.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::support::{Project, write};

/// The CLI's files are in the workspace, where `snapshot` sees them.
fn registering(file: &str) -> Project {
    let project = Project::new().with_program("bot", "true");
    let connector = format!(
        "return {{ command = {{ 'bot' }}, register = function(server) return {{ file = '{0}/{file}', \
         key = {{ 'servers', 'swarm' }}, value = {{ args = server.args }}, skills = '{0}/bot/skills' }} end }}",
        project.workspace.display()
    );
    write(&project.state.join("connectors/bot.lua"), connector);
    project
}

/// From now on the server's entry is another, as when swarm has moved.
fn upgrade(project: &Project) {
    let file = project.state.join("connectors/bot.lua");
    write(&file, fs::read_to_string(&file).unwrap().replace("server.args", "{ 'new' }"));
}

#[track_caller]
fn states(project: &Project, arguments: &[&str]) -> String {
    let ran = project.swarm(&[&["integrate"], arguments].concat());
    assert_eq!(ran.code, Some(0), "{ran:?}");
    ran.report.as_array().unwrap().iter().map(|row| row["state"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn install_is_repeatable_and_remove_restores_every_byte() {
    let cases = [
        ("bot/s.json", None),
        ("s.json", Some("{}")),
        ("s.json", Some("{\"z\":1e2,\"a\":[\"//\\\"\",18446744073709551616]}")),
        ("s.json", Some("\u{feff}{ // é\r\n\t\"servers\": { /* , */ \"x\": {}, },\r\n}\r\n")),
        ("s.json", Some("{\n  \"servers\": {}\n}\n")),
        ("s.json", Some("{\n  \"servers\": {\n    // none\n  }\n}\n")),
        ("s.json", Some("{ \"servers\": { \"swarm\": { \"mine\" : 1 } } }")),
        ("bot/s.toml", None),
        ("s.toml", Some("")),
        ("s.toml", Some("a = 1 # no line break")),
        ("s.toml", Some("# mine\r\n[servers.x]\r\nb = 2\r\n")),
    ];
    for (file, text) in cases {
        let project = registering(file);
        text.inspect(|text| project.write(file, text));
        let before = project.snapshot();
        assert_eq!(states(&project, &["status"]), "absent absent", "{text:?}");
        assert_eq!(states(&project, &["install", "--yes"]), "installed installed", "{text:?}");
        assert_eq!(states(&project, &["install"]), "unchanged unchanged", "{text:?}");
        assert_eq!(states(&project, &["status"]), "current current", "{text:?}");
        assert_eq!(states(&project, &["remove", "--yes"]), "removed removed", "{text:?}");
        assert_eq!((project.read(file).as_deref(), project.snapshot()), (text, before));
    }
}

#[test]
fn without_consent_it_shows_the_diff_and_writes_nothing() {
    let project = registering("s.json").with("s.json", "{\n  \"token\": \"private\"\n}\n");
    let before = project.snapshot();
    let ran = project.swarm(&["integrate", "install"]).expect("refused").error("invalid", "--yes");
    assert!(ran.stderr.contains("+    \"swarm\": {") && !ran.stderr.contains("private"), "{ran:?}");
    assert_eq!(project.snapshot(), before);
}

#[test]
fn what_was_added_since_survives_an_update_and_removal() {
    let project = registering("s.toml");
    states(&project, &["install", "--yes"]);
    let skill = "bot/skills/swarm/SKILL.md";
    let edit = |file, from, to| project.write(file, project.read(file).unwrap().replace(from, to));
    edit("s.toml", "# swarm:end", "# why\n[trusted]\nyes = true\n# swarm:end");
    upgrade(&project);
    edit(skill, "begin v1", "begin v0");
    edit(skill, "swarm:end -->\n", "swarm:end -->\nMy note.\n");
    assert_eq!(states(&project, &["status"]), "outdated outdated");
    assert_eq!(states(&project, &["install", "--yes"]), "installed installed");
    // Even once the CLI has gone.
    fs::remove_file(project.bin.join("bot")).unwrap();
    states(&project, &["remove", "--yes"]);
    assert_eq!(project.read("s.toml").unwrap().trim(), "# why\n[trusted]\nyes = true");
    assert!(project.read(skill).unwrap().ends_with("---\nMy note.\n"));
}

#[test]
fn a_linked_file_that_its_cli_rewrote_keeps_its_link_mode_and_other_keys() {
    let project = registering("s.json").with("real", "{}");
    project.sh("chmod 640 real; ln -s real s.json");
    states(&project, &["install", "--yes"]);
    project.write("real", r#"{"servers":{"other":1,"swarm":{"args":["mcp"]}},"z":2}"#);
    states(&project, &["remove", "--yes"]);
    let left: Value = serde_json::from_str(&project.read("real").unwrap()).unwrap();
    assert_eq!(left, json!({ "servers": { "other": 1 }, "z": 2 }));
    let link = project.workspace.join("s.json");
    assert_eq!((link.is_symlink(), link.metadata().unwrap().permissions().mode() & 0o777), (true, 0o640));
}

#[test]
fn a_file_that_cannot_be_changed_safely_stops_everything() {
    let cases = [
        ("s.json", "s.json", "{ \"a\": ", "not valid JSON"),
        ("s.json", "s.json", "{ \"servers\": [] }", "not an object"),
        ("s.toml", "s.toml", "[servers.swarm]\nmine = 1\n", "outside swarm's markers"),
        ("s.toml", "s.toml", "# swarm:begin v1\n", "do not pair up"),
        ("s.json", "bot/skills/swarm/SKILL.md", "Mine", "did not write"),
    ];
    for (settings, file, text, words) in cases {
        let project = registering(settings).with(file, text);
        let before = project.snapshot();
        project.swarm(&["integrate", "install", "--yes"]).expect("refused").error("invalid", words);
        assert!(states(&project, &["status"]).contains("blocked"));
        assert_eq!(project.snapshot(), before);
    }
}

#[test]
fn an_update_keeps_the_keys_that_were_added_to_the_entry() {
    let cases =
        [("s.toml", "args", "# slow\ntimeout = 300\nargs"), ("s.json", "\"args\"", "\"timeout\": 300, \"args\"")];
    for (file, from, to) in cases {
        let project = registering(file);
        states(&project, &["install", "--yes"]);
        project.write(file, project.read(file).unwrap().replace(from, to));
        let expected = project.read(file).unwrap().replace("\"mcp\"", "\"new\"");
        assert_eq!(states(&project, &["install"]), "unchanged unchanged");
        upgrade(&project);
        assert_eq!(states(&project, &["install", "--yes"]), "installed unchanged");
        assert_eq!(project.read(file).unwrap(), expected);
        states(&project, &["remove", "--yes"]);
        assert!(!project.read(file).unwrap_or_default().contains("swarm"));
    }
}

#[test]
fn an_entry_that_was_replaced_is_not_lost() {
    for (file, reinstall) in [("s.json", None), ("s.json", Some(0)), ("s.toml", None), ("s.toml", Some(2))] {
        let project = registering(file);
        states(&project, &["install", "--yes"]);
        project.write(file, project.read(file).unwrap().replace("\"mcp\"", "\"mine\""));
        if reinstall.is_some() {
            assert_eq!(project.swarm(&["integrate", "install", "--yes"]).code, reinstall);
        }
        for round in 0..2 {
            let said = states(&project, &["remove", "--yes"]);
            assert!(round > 0 || reinstall == Some(0) || said == "kept removed", "{said}");
            assert!(project.read(file).unwrap().contains("\"mine\""), "{file} {reinstall:?}");
        }
    }
}
