//! A library's workflows get no more than it declares.

use super::{ok, publish, refused};
use crate::support::Project;

/// Asks for everything, and writes where its input says.
const WRITE: &str = "local inputs = swarm.inputs { path = { type = 'string' } }
    swarm.workflow { allow = { write = { '**' } } }
    swarm.fs.write(inputs.path, 'written')";

fn with_team() -> Project {
    let project = Project::new();
    let files = [
        ("swarm.toml", "[allow]\nwrite = ['docs/**']"),
        ("workflows/write.lua", WRITE),
        ("workflows/online.lua", "swarm.workflow { allow = { network = true } }"),
    ];
    publish(&project, "team", &files);
    ok(&project, &["lib", "add", "team", "../team"]);
    project
}

#[test]
fn the_declared_authority_caps_a_run_and_every_resume() {
    let project = with_team();
    refused(&project, &["script", "team/online", "--allow", "network"], "the library `team` gets only");
    project.swarm(&["script", "team/write", "--input", "path=docs/a"]).expect("finished");
    for flags in [&[][..], &["--edited"], &["--original"], &[]] {
        project.resume(&[flags, &["--input", "path=src/a"]].concat()).expect("failed").error("denied", "src/a");
    }
    assert_eq!((project.read("docs/a").as_deref(), project.read("src/a")), (Some("written"), None));
}

#[test]
fn a_called_workflow_gets_what_both_the_library_and_the_caller_have() {
    let project = with_team();
    let call = |lent: &str, path: &str| {
        project.script(&format!(
            "swarm.workflow {{ allow = {{ write = {{ '**' }} }} }}
             swarm.call('team/write', {{ inputs = {{ path = '{path}' }}, allow = {{ write = {{ '{lent}' }} }} }})"
        ))
    };
    call("**", "docs/a").expect("finished");
    call("docs/a", "docs/b").expect("failed").error("denied", "docs/b");
    call("**", "src/a").expect("failed").error("denied", "src/a");
    ok(&project, &["lib", "remove", "team"]);
    project.resume(&[]).expect("failed").error("denied", "src/a");
}

#[test]
fn only_an_accepted_update_changes_the_authority() {
    let project = with_team();
    let lock = project.read("swarm.lock").unwrap();
    project.write("swarm.lock", lock.replace("docs/**", "**"));
    refused(&project, &["script", "team/write", "--input", "path=src/a"], "does not show the authority");
    project.write("swarm.lock", lock);

    publish(&project, "team", &[("swarm.toml", "[allow]\nwrite = ['**']\nnetwork = true")]);
    refused(&project, &["lib", "update"], "write: `docs/**` -> `**`\n  network: no -> yes");
    ok(&project, &["lib", "update", "--yes"]);
    project.swarm(&["script", "team/write", "--input", "path=src/a"]).expect("finished");
    refused(&project, &["script", "team/online"], "--allow network");
}
