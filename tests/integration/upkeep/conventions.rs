//! What every command has in common.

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
