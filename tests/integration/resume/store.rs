//! The store under damage, newer versions and company.

use std::{fs, os::unix::fs::PermissionsExt};

use rusqlite::Connection;
use serde_json::json;

use super::bot::{WRITES, project};
use crate::support::{Project, write};

fn journal(project: &Project) -> Connection {
    Connection::open(project.state.join("journal.db")).unwrap()
}

/// Makes a dump of an earlier version's journal the project's.
fn restore(project: &Project, dump: &str) {
    fs::set_permissions(&project.state, fs::Permissions::from_mode(0o700)).unwrap();
    let stored = journal(project);
    stored.execute_batch(dump).unwrap();
    stored.execute("UPDATE runs SET workspace = ?", [project.workspace.as_os_str().as_encoded_bytes()]).unwrap();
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
    restore(&project, include_str!("../../fixtures/stores/1.sql"));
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

#[test]
fn a_fix_that_format_1_paused_pays_only_for_its_next_round() {
    let agent = "echo edit >> ~/.bot/calls; echo second >> src/list; echo edited";
    let project = Project::new().with("src/list", "").with_agent("bot", agent);
    restore(&project, include_str!("../../fixtures/stores/1-fix.sql"));
    project.ok(&["gc"]);
    project.resume(&["--limit", "agents=3"]).expect("verified");
    assert_eq!((project.take_calls(), project.read("src/list").unwrap()), ("edit".into(), "first\nsecond\n".into()));
    assert!(project.plain(&["runs", "diff", "last"]).stdout.contains("+first\n+second\n"));
    project.swarm(&["verify", "last"]).expect("verified");
    project.ok(&["undo", "last"]);
    assert_eq!(project.read("src/list").unwrap(), "");
}

/// A planner is shown the API, which was another text then.
#[test]
fn a_goal_that_format_1_paused_keeps_its_plan_and_its_review() {
    let agent = r#"case $(cat) in
        'You are reviewing'*) echo review >> ~/.bot/calls; echo '{"ok":true,"summary":"fine","concerns":[]}';;
        *'it is ugly'*) echo replan >> ~/.bot/calls
          echo '{"action":"script","script":"swarm.fs.write([[answer]], [[42]])","more":false,"reason":"tidied"}';;
        *) echo plan >> ~/.bot/calls; exit 1;;
        esac"#;
    let project = Project::new().with("answer", "ugly 42").with_agent("bot", agent);
    restore(&project, include_str!("../../fixtures/stores/1-goal.sql"));
    project.ok(&["gc"]);
    project.resume(&["--limit", "agents=4"]).expect("verified");
    assert_eq!((project.take_calls(), project.read("answer").unwrap()), ("replan review".into(), "42".into()));
}

#[test]
fn a_run_and_its_children_keep_the_reference_that_they_were_first_given() {
    let project = project();
    let script = "local early = swarm.expand('return #swarm.reference()') swarm.ask('Go on?')
        return { early > 1000, swarm.reference(), swarm.expand('return swarm.reference()') }";
    let wait = project.script_with(script, &["--no-wait"]).waits_for("question", "Go on?");
    // As if another version had given the first one.
    let stored = journal(&project);
    let earlier = "SELECT count(*) FROM runs JOIN blobs ON lower(hex(hash)) = program ->> '$.reference'";
    assert_eq!(stored.query_row(earlier, [], |row| row.get(0)), Ok(1));
    let (text, hash) = ("x".repeat(1001), blake3::hash("x".repeat(1001).as_bytes()));
    stored.execute("INSERT INTO blobs VALUES (?, 0, ?)", [&hash.as_bytes()[..], text.as_bytes()]).unwrap();
    stored.execute("UPDATE runs SET program = json_set(program, '$.reference', ?)", [hash.to_string()]).unwrap();
    project.ok(&["gc"]);
    project.ok(&["answer", "last", &wait, "yes"]);
    assert_eq!(project.resume(&["--edited"]).value(), json!([true, text, text]));
}

#[test]
fn a_landing_that_format_1_left_half_done_is_finished_and_leaves_no_draft() {
    let draft = format!(".swarm-{}.tmp", &blake3::hash(b"b").to_string()[..12]);
    let project = Project::new().with("a", "one\n").with(&draft, "two\n");
    restore(&project, include_str!("../../fixtures/stores/1-landing.sql"));
    project.resume(&[]).expect("finished");
    assert_eq!(project.sh("ls -A; cat a b"), "a\nb\none\ntwo\n");
}
