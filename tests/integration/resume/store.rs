//! The store under damage, newer versions and company.

use std::{fs, os::unix::fs::PermissionsExt};

use rusqlite::Connection;
use serde_json::json;

use super::bot::{WRITES, project};
use crate::support::{Project, write};

fn journal(project: &Project) -> Connection {
    Connection::open(project.state.join("journal.db")).unwrap()
}

#[test]
fn a_damaged_result_is_detected_and_can_be_redone() {
    let project = project();
    project.script("return swarm.agent('answer').text").expect("finished");
    let damage = "UPDATE blobs SET data = CAST('forged' AS BLOB) WHERE data = CAST('answer' AS BLOB)";
    assert_eq!(journal(&project).execute(damage, []).unwrap(), 1);
    project.resume(&[]).expect("failed").error("host", "damaged");
    assert_eq!(project.resume(&["--redo", "1"]).value(), "answer");
}

#[test]
fn a_damaged_file_never_reaches_the_checkout() {
    let project = project();
    project.script_with(&format!("{WRITES}swarm.agent('a seq 100000 > big; touch a', W)"), &["--stage"]).value();
    for blob in fs::read_dir(project.state.join("cas")).unwrap() {
        fs::write(blob.unwrap().path(), "forged").unwrap();
    }
    project.swarm(&["apply", "last"]).refused("damaged");
    assert!(project.snapshot().is_empty());
}

#[test]
fn a_store_from_a_newer_swarm_is_refused_unaltered() {
    let project = project();
    project.script("return 1").expect("finished");
    journal(&project).pragma_update(None, "user_version", 999).unwrap();
    let before = fs::read(project.state.join("journal.db")).unwrap();
    project.script("return 1").refused("newer swarm");
    project.swarm(&["runs"]).refused("newer swarm");
    assert_eq!(fs::read(project.state.join("journal.db")).unwrap(), before);
}

#[test]
fn several_processes_share_a_fresh_store_and_take_turns_to_write() {
    let project = project().with("count", "0");
    let script = project.save(&format!("{WRITES}swarm.fs.write('count', tostring(swarm.fs.read('count') + 1))"));
    let runs: Vec<_> = (0..8).map(|_| project.start(&["script", &script])).collect();
    runs.into_iter().for_each(|run| drop(run.wait().expect("finished")));
    assert_eq!(project.read("count").unwrap(), "8");
    assert_eq!(project.ok(&["runs", "--all"]).as_array().unwrap().len(), 8);
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let left = [("notes", "agent\n"), ("made", "command\n"), ("isolated", "isolate\n")];
    // There is no agent here, so the run can end only by reusing the stored answer.
    let project = left.iter().fold(Project::new(), |project, (path, content)| project.with(path, content));
    fs::set_permissions(&project.state, fs::Permissions::from_mode(0o700)).unwrap();
    let stored = journal(&project);
    stored.execute_batch(include_str!("../../fixtures/stores/1.sql")).unwrap();
    stored.execute("UPDATE runs SET workspace = ?", [project.workspace.as_os_str().as_encoded_bytes()]).unwrap();
    drop(stored);
    let large = "x".repeat(200_000);
    let large_ref = blake3::hash(large.as_bytes()).to_string();
    write(&project.state.join("cas").join(&large_ref), &large);

    project.ok(&["doctor", "--store"]);
    assert!(project.plain(&["cas", "get", &large_ref]).stdout == large);
    assert!(project.ok(&["gc"])["blobs"].as_u64() >= Some(1), "no row names the large blob");
    let sent = json!([{ "text": "And now?", "run": "tevc26", "delivery": "sent" }]);
    assert_eq!(project.ok(&["session", "list"])[0]["messages"], sent);
    let timeline = project.plain(&["session", "show", "a28d"]).stdout;
    assert!(timeline.contains("Where are dates parsed?") && timeline.contains("Still in dates.rs."), "{timeline}");
    assert_eq!(project.ok(&["strategy", "show"])["subscriptions"]["bot"]["reserve"], 20.0);
    assert_eq!(project.effects().len(), 8);
    assert_eq!(project.plain(&["--json", "runs", "events", "last"]).stdout.lines().count(), 23);
    assert!(project.plain(&["runs", "diff", "last"]).stdout.contains("+isolate\n"));
    project.ok(&["answer", "last", "1", "yes"]);
    let value = project.resume(&[]).expect("verified").report["value"].take();
    assert_eq!(value.as_array().unwrap()[..4], ["wrote the notes", "printed\n", "child", "yes"]);
    assert!(value[4].to_string().contains("Keep it short."), "{value}");
    project.ok(&["undo", "last"]);
    assert!(project.snapshot().is_empty());
}
