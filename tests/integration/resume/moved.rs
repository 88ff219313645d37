//! A project that was moved, and folders that must not be taken for it.

use std::fs;

use super::bot::{WRITES, project};
use crate::support::Project;

const SCRIPT: &str = "swarm.workflow { allow = { write = '**' }, gates = { g = { check = { 'test', '-e', 'g' } } } }
    swarm.exec { 'sh', '-c', 'echo 1 > built' } swarm.agent('a echo 1 > f', { write = 'f' }) swarm.ask('Go on?')
    swarm.exec({ 'cp', 'built', 'g' }, { write = 'g' })";

/// A move to another disk.
const COPY: &str = "cp -r 'work space' new; rm -rf 'work space'";

/// With a run that is ready to go on, and its id. Beside it is another project, which has an `f` of its own.
fn paused() -> (Project, String) {
    let project = project().with("w.lua", SCRIPT).with(".gitignore", "built\n").committed();
    let run = project.swarm(&["script", "w.lua"]).expect("paused").report["run"].as_str().unwrap().to_owned();
    project.ok(&["answer", "last", "1", "yes"]);
    project.sh("mkdir ../other; cp w.lua .gitignore ../other; cd ../other; echo mine > f; git init -q");
    (project, run)
}

/// Runs `command` beside the workspace, and stays there.
fn beside(project: &mut Project, command: &str) {
    project.workspace = project.outside("");
    project.sh(command);
}

#[test]
fn a_moved_project_is_resumed_verified_reported_and_undone() {
    for (moving, by_id) in [("mv 'work space' new", true), ("mv 'work space' new", false), (COPY, true)] {
        let (mut project, run) = paused();
        beside(&mut project, moving);
        for command in ["resume", "undo", "verify"] {
            project.swarm(&[command, &run]).refused("-C NEW_PLACE");
            project.swarm(&["-C", "other", command, "last"]).refused("no run");
        }
        project.swarm(&["resume", if by_id { &run } else { "last" }, "-C", "new"]).expect("verified");
        project.workspace = project.outside("new");
        assert_eq!((project.read("g").unwrap(), project.take_calls()), ("1\n".into(), "a".into()));
        project.swarm(&["verify", "last"]).expect("verified");
        assert_eq!(project.ok(&["runs", "report", "last"])["holds"], true);
        project.write("w.lua", format!("{SCRIPT} -- edited"));
        project.swarm(&["resume", &run]).refused("--edited");
        project.ok(&["undo", "last"]);
        assert_eq!(project.sh("ls . ../other"), ".:\nw.lua\n\n../other:\nf\nw.lua\n");
    }
}

#[test]
fn a_renamed_folder_keeps_its_runs_even_when_another_takes_its_old_name() {
    let mut project = project();
    project.script_with("swarm.workflow { allow = { write = 'f' } } swarm.fs.write('f', '1')", &["--stage"]).value();
    beside(&mut project, "mv 'work space' new; mkdir 'work space'");
    project.workspace = project.outside("new");
    assert_eq!(project.ok(&["runs", "--status", "finished"]).as_array().unwrap().len(), 1);
    project.ok(&["apply", "last"]);
    assert_eq!(project.sh("cat f; ls '../work space'"), "1");
}

#[test]
fn a_copy_is_not_the_project_while_the_original_is_there_or_unless_it_is_pointed_at() {
    let (mut project, run) = paused();
    project.sh("cp -a . ../copy");
    project.swarm(&["-C", "../copy", "resume", "last"]).refused("no run");
    project.swarm(&["-C", "../copy", "resume", &run]).expect("verified");
    assert_eq!((project.read("g").is_some(), project.read("../copy/g")), (true, None));
    fs::remove_dir_all(&project.workspace).unwrap();
    project.workspace = project.outside("copy");
    project.swarm(&["undo", &run]).refused("has gone");
    project.ok(&["undo", &run, "-C", "."]);
    assert_eq!(project.read("f"), None);
}

#[test]
fn a_wrong_folder_loses_nothing_and_the_right_one_still_serves() {
    for is_format_1 in [false, true] {
        let (mut project, run) = paused();
        let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
        journal.execute("UPDATE runs SET folder = NULL WHERE ?", [is_format_1]).unwrap();
        beside(&mut project, &format!("{COPY}; mkdir empty"));
        project.ok(&["-C", "other", "runs", "show", &run]);
        project.swarm(&["undo", &run]).refused("has gone");
        assert_eq!(project.swarm(&["-C", "other", "undo", &run]).report["refused"][0], "f");
        project.ok(&["-C", "empty", "undo", &run]);
        project.swarm(&["-C", "empty", "resume", &run]).refused("no longer there");
        project.swarm(&["-C", "new", "resume", &run]).expect("verified");
        project.ok(&["-C", "other", "undo", &run]);
        assert_eq!(project.sh("cat other/f; ls empty new"), "mine\nempty:\n\nnew:\nw.lua\n");
    }
}

#[test]
fn a_landing_that_was_cut_off_is_finished_in_the_new_place() {
    let mut project = project();
    let script = project.save(&format!("{WRITES}swarm.agent('a touch x y z', W)"));
    assert_eq!(project.crash_at("landing:2", &["script", &script]).code, None);
    beside(&mut project, "mv 'work space' new");
    project.resume(&["-C", "new"]).expect("finished");
    assert_eq!((project.sh("ls -A new"), project.take_calls()), ("x\ny\nz\n".into(), "a".into()));
}
