//! What every command has in common.

use std::{
    io::{Read, Write},
    process::{Command, Stdio},
};

use super::text;
use crate::support::Project;

#[test]
fn every_command_has_an_example_and_a_man_page() {
    let project = Project::new().with_config("not toml");
    let manual = text(&project, &["man", "--markdown"]);
    text(&project, &["man", "pages"]);
    let commands: Vec<_> = manual.split("\n## ").skip(1).map(|section| section.split_once('\n').unwrap()).collect();
    assert!(commands.iter().any(|(name, _)| *name == "swarm runs logs"));
    let has_example = |name: &str, help: &str| {
        let examples = help.split_once("\nExample").or(help.split_once("\nStart with"));
        examples.is_some_and(|(_, examples)| examples.contains(name.rsplit_once(' ').map_or(name, |(group, _)| group)))
    };
    let lacking: Vec<_> =
        commands.iter().filter(|(name, help)| !has_example(name, help)).map(|(name, _)| name).collect();
    assert!(lacking.is_empty(), "these have no example in `after_help`: {lacking:?}");
    for (name, _) in commands {
        assert!(project.read(&format!("pages/{}.1", name.replace(' ', "-"))).unwrap().contains(".TH"), "{name}");
    }
}

#[test]
fn the_page_of_commands_is_up_to_date() {
    let project = Project::new();
    let page = std::fs::read_to_string(project.shipped("docs/cli.md")).unwrap();
    assert!(page == text(&project, &["man", "--markdown"]), "run `cargo run -- man --markdown > docs/cli.md`");
}

#[test]
fn completions_complete() {
    let project = Project::new();
    project.write("completions", text(&project, &["completions", "bash"]));
    let complete =
        "source ./completions; COMP_WORDS=(swarm runs ev); COMP_CWORD=2; _swarm swarm ev runs; echo $COMPREPLY";
    assert_eq!(project.sh(&format!("bash -c '{complete}'")), "events\n");
}

#[test]
fn logging_is_off_until_it_is_asked_for() {
    let logs = |project: Project, flags: &[&str]| {
        project.script_with("swarm.exec { 'true' }", flags).expect("finished").stderr.contains("starting a process")
    };
    assert!(!logs(Project::new(), &[]));
    assert!(logs(Project::new(), &["-v"]));
    assert!(logs(Project::new().with_env("SWARM_LOG", "swarm::engine=debug"), &[]));
    Project::new().with_env("SWARM_LOG", "swarm=loud").swarm(&["runs"]).error("invalid", "SWARM_LOG");
}

#[test]
fn the_help_gives_every_command_one_short_line() {
    let project = Project::new();
    let (help, manual) = (text(&project, &["--help"]), text(&project, &["man", "--markdown"]));
    let lines = help.split_once("\nOptions:").unwrap().0.lines();
    let mut listed: Vec<_> = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    let mut commands: Vec<_> =
        manual.lines().filter_map(|line| line.strip_prefix("## swarm ")).filter(|name| !name.contains(' ')).collect();
    listed.sort_unstable();
    commands.sort_unstable();
    assert_eq!(listed, commands);
    assert!(help.lines().all(|line| line.len() <= 80), "{help}");
}

#[test]
fn output_that_cannot_be_written_is_no_success() {
    let project = Project::new();
    let script = project.save("swarm.workflow { allow = { write = 'a' } } swarm.fs.write('a', 'new') return 1");
    for words in [&["script", &script][..], &["runs", "diff", "last"], &["runs", "report", "last"], &["runs", "--json"]]
    {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let output = project.command(Project::binary()).args(words).stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{words:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to stdout"), "{words:?}");
    }
}

/// What swarm writes to a pipe that is non-blocking, and full until it has had time to give up.
fn read_slowly(project: &Project, words: &[&str], stream: fn(&mut Command, Stdio) -> &mut Command) -> String {
    let ((mut reader, mut writer), mut filled) = (std::io::pipe().unwrap(), 0);
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    while let Ok(written) = writer.write(&[b'.'; 4096]) {
        filled += written;
    }
    let mut command = project.command(Project::binary());
    command.args(words).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = stream(&mut command, writer.into()).spawn().unwrap();
    let hello = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}"#;
    let _ = writeln!(child.stdin.take().unwrap(), "{hello}");
    drop(command);
    std::thread::sleep(std::time::Duration::from_millis(400));
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    child.wait().unwrap();
    text.split_off(filled)
}

#[test]
fn a_slow_reader_of_a_non_blocking_pipe_gets_all_the_output() {
    let (project, long) = (Project::new(), "x".repeat(200_000));
    let blob = project.script("return swarm.cas.put(('x'):rep(2e5))").value();
    let script = project.save("swarm.exec { 'true' } swarm.log(('x'):rep(2e5)) return ('x'):rep(2e5)");
    for (words, expected) in [
        (&["script", &script][..], &*long),
        (&["script", &script, "--json"], &long),
        (&["cas", "get", blob.as_str().unwrap()], &long),
        (&["--help"], "swarm help COMMAND"),
        (&["mcp"], "serverInfo"),
    ] {
        assert!(read_slowly(&project, words, Command::stdout).contains(expected), "{words:?}");
    }
    for (words, expected) in
        [(&["script", &script][..], &*long), (&["script", &script, "-v"], "starting a process"), (&["--nope"], "Usage")]
    {
        assert!(read_slowly(&project, words, Command::stderr).contains(expected), "{words:?}");
    }
}
