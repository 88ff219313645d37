//! Deleting runs, collecting garbage and checking the store.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;
use swarm::model::{Event, RunId};

use super::{WRITES, ask, begin, hold, release, text};
use crate::support::{Project, write};

fn has_blob(project: &Project, hash: &serde_json::Value) -> bool {
    project.plain(&["cas", "get", hash.as_str().unwrap()]).code == Some(0)
}

#[test]
fn a_deleted_run_goes_and_gc_frees_only_what_was_its_alone() {
    let project = Project::new().with("a", "before").with_agent("bot", "cat");
    let kept = format!(
        "{WRITES}swarm.fs.write('a', ('after'):rep(1e5)) swarm.cas.put('both')
        swarm.exec({{ 'sh', '-c', 'echo refused > b' }}, {{ try = true }})
        local first = swarm.agent('the first turn')
        swarm.ask('Go on?') return swarm.agent('next', {{ session = first.session }}).text"
    );
    project.script(&kept).expect("paused");
    let gone = project
        .script("swarm.cas.put('both') return { swarm.cas.put('small'), swarm.cas.put(('x'):rep(2e5)) }")
        .value();
    let mine = ["unknown/file", "runs/latest/logs/file", "runs/exp234/file"].map(|path| project.state.join(path));
    mine.iter().for_each(|file| write(file, "mine"));
    write(&project.state.join("runs/zzzzzz/layers/1/file"), "orphan");
    project.swarm(&["runs", "delete", "last"]).error("invalid", "--yes");
    ask(&project, &["runs", "delete", "last", "--yes"]);
    let planned = ask(&project, &["gc", "--dry-run"]);
    assert!(has_blob(&project, &gone[0]) && has_blob(&project, &gone[1]));
    let freed = ask(&project, &["gc"]);
    // The copy and its caches go too.
    let folders = if project.on_copy_views() { 3 } else { 1 };
    assert_eq!((&freed["blobs"], &freed["folders"], &freed), (&json!(3), &json!(folders), &planned));
    assert!(!has_blob(&project, &gone[0]) && !has_blob(&project, &gone[1]));
    assert!(mine.iter().all(|file| file.exists()) && !project.state.join("runs/zzzzzz").exists());

    assert_eq!(ask(&project, &["doctor", "--store"])["ok"], true);
    assert!(text(&project, &["runs", "diff", "last", "--effect", "3"]).contains("+refused"));
    ask(&project, &["answer", "last", "1", "yes"]);
    assert!(project.resume(&["--original"]).value().as_str().unwrap().contains("the first turn"));
    ask(&project, &["undo", "last"]);
    assert_eq!(project.read("a").unwrap(), "before");
}

#[test]
fn gc_keeps_a_resumable_runs_layers_and_what_a_shared_document_names() {
    let project = Project::new().with(".gitignore", "built\n").committed();
    let named = project.script(r"return swarm.cas.put('\\f' .. swarm.cas.put('inner'))").value();
    ask(&project, &["runs", "delete", "last", "--yes"]);
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    journal.execute("INSERT INTO shared VALUES ('test', ?)", [named.to_string()]).unwrap();
    project
        .script(
            "swarm.exec { 'sh', '-c', 'echo x > built' } swarm.ask('Go?') return swarm.exec({ 'cat', 'built' }).stdout",
        )
        .expect("paused");
    ask(&project, &["gc"]);
    assert_eq!(
        text(&project, &["cas", "get", &text(&project, &["cas", "get", named.as_str().unwrap()])[2..]]),
        "inner"
    );
    ask(&project, &["answer", "last", "1", "yes"]);
    let resumed = project.resume(&[]);
    assert!(!resumed.stderr.contains("again"), "{}", resumed.stderr);
    assert_eq!(resumed.value(), "x\n");
}

#[test]
fn gc_frees_the_layers_of_a_failed_run_and_a_resume_makes_them_again() {
    let agent = "echo >> ~/.bot/calls; echo I have looked.";
    let project = Project::new().with(".gitignore", "built\n").committed().with_agent("bot", agent);
    let script = "swarm.exec { 'sh', '-c', 'yes | head -c 5000000 > built' } swarm.agent('Look.')
        swarm.exec { 'test', '-e', 'mended' } return swarm.exec({ 'wc', '-c', 'built' }).stdout";
    let run = project.script(script).expect("failed").report["run"].take();
    let planned = ask(&project, &["gc", "--dry-run"]);
    assert!(planned["bytes"].as_u64() >= Some(5_000_000) && ask(&project, &["gc"]) == planned, "{planned}");
    assert!(!project.state.join("runs").join(run.as_str().unwrap()).join("layers").exists());
    project.write("mended", "");
    assert_eq!(project.resume(&[]).noted("again").value(), "5000000 built\n");
    assert_eq!(project.calls().len(), 1);
}

#[test]
fn gc_keeps_what_the_agent_of_a_run_that_has_ended_had_in_hand() {
    let project = Project::new().with_agent("bot", "echo paid > half; touch ~/.bot/began; sleep 600");
    let host = project.begin(&format!("{WRITES}swarm.agent('Work.', {{ write = '**' }})"), &[]);
    crate::support::wait_until("the agent has written", || project.home.join(".bot/began").exists());
    project.kill(host);
    assert_eq!(ask(&project, &["cancel", "last"])["status"], "cancelled");
    ask(&project, &["gc"]);
    let project = project.with_agent("bot", "echo more > rest; echo It is done.");
    let notes = project.resume(&[]).expect("finished").stderr;
    // This CLI keeps no history to go on from, so its edits come back as a change.
    let kept = &notes.split_once("its edits are kept as ").unwrap().1[..64];
    project.script(&format!("{WRITES}swarm.apply('{kept}')")).expect("finished");
    assert_eq!(project.read("half").unwrap(), "paid\n");
}

#[test]
fn a_live_run_is_not_deleted_and_keeps_blobs_that_no_row_names_yet() {
    let project = Project::new();
    let writer = begin(&project, &format!("{WRITES}swarm.exec {{ 'sh', '-c', '{}' }}", hold(&project)), &[], 1);
    project.swarm(&["runs", "delete", "last", "--yes"]).error("invalid", "swarm cancel");
    // This one has stored its script, and has no row until it gets the checkout.
    let waiter = project.start(&["script", &project.save(&format!("{WRITES}return 'second'"))]);
    crate::support::wait_until("it waits", || waiter.stderr_so_far().contains("waiting for run"));
    assert_eq!(ask(&project, &["gc"]), json!({ "blobs": 0, "folders": 0, "bytes": 0 }));
    release(&project);
    writer.wait().expect("finished");
    waiter.wait().expect("finished");
    assert_eq!(project.resume(&[]).value(), "second");
}

#[test]
fn deleting_a_run_completes_its_pending_landing() {
    let project = Project::new();
    let script = project.save(&format!("{WRITES}swarm.exec({{ 'touch', 'a', 'b', 'c' }}, {{ write = {{ '**' }} }})"));
    project.crash_at("landing:2", &["script", &script]);
    assert!(project.read("c").is_none());
    ask(&project, &["runs", "delete", "last", "--yes"]);
    assert_eq!(project.sh("ls -A"), "a\nb\nc\n");
}

#[test]
fn the_store_check_names_damage_and_the_run_that_suffers() {
    let project = Project::new();
    let run = project.script("swarm.exec { 'seq', '100000' }").expect("finished").report["run"].clone();
    let blob = fs::read_dir(project.state.join("cas")).unwrap().next().unwrap().unwrap().path();
    fs::write(&blob, "forged").unwrap();
    let damaged = project.plain(&["doctor", "--store"]);
    assert!(damaged.code == Some(1) && damaged.stdout.contains("blobs: damaged"), "{damaged:?}");
    fs::remove_file(blob).unwrap();
    let missing = project.plain(&["doctor", "--store"]);
    assert!(
        missing.code == Some(1) && missing.stdout.contains(&format!("run {}", run.as_str().unwrap())),
        "{missing:?}"
    );
}

#[test]
fn state_is_private_even_in_a_folder_that_is_not() {
    let project = Project::new();
    fs::set_permissions(&project.state, fs::Permissions::from_mode(0o755)).unwrap();
    project.script(&format!("{WRITES}swarm.cas.put(('x'):rep(2e5)) swarm.ask('Go?')")).expect("paused");
    for entry in fs::read_dir(&project.state).unwrap().map(Result::unwrap) {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }
    fs::set_permissions(project.state.join("runs"), fs::Permissions::from_mode(0o755)).unwrap();
    assert!(project.plain(&["doctor", "--store"]).stdout.contains("other users can reach `runs`"));
}

#[test]
fn what_a_kill_left_goes_and_a_stored_runs_output_stays() {
    let project = Project::new();
    let run = project.script_with("print('kept')", &["--detach"]).report["run"].as_str().unwrap().to_owned();
    text(&project, &["wait", &run]);
    let left = ["logs/zzzzzz/1.out", "probes/dead/upper/file", "cas/.tmpabc"];
    let needed = ["logs/backup/mine.log", "probes/live/upper/file"];
    left.iter().chain(&needed).for_each(|path| write(&project.state.join(path), "text"));
    for path in ["probes/dead", "cas/.tmpabc"] {
        fs::File::open(project.state.join(path)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    let exists = |path: &str| project.state.join(path).exists();
    ask(&project, &["gc", "--dry-run"]);
    assert_eq!(left.map(exists), [true; 3]);
    ask(&project, &["gc"]);
    assert_eq!((left.map(exists), needed.map(exists)), ([false; 3], [true; 2]));
    assert_eq!(text(&project, &["wait", &run]), "kept\n");
    ask(&project, &["runs", "delete", &run, "--yes"]);
    assert!(!exists(&format!("logs/{run}")));
}

/// The ref of a blob whose run has gone.
fn orphan(project: &Project, data: &str) -> String {
    let blob = project.script(&format!("return swarm.cas.put({data:?})")).value();
    ask(project, &["runs", "delete", "last", "--yes"]);
    blob.as_str().unwrap().into()
}

#[test]
fn a_mention_in_a_note_a_prompt_a_file_or_output_keeps_no_blob() {
    let project = Project::new().with_agent("bot", "cat");
    let blob = orphan(&project, "mentioned");
    let project = project.with("ref", &blob);
    let mentions = "local ref = swarm.exec({ 'cat', 'ref' }).stdout
        print(ref) swarm.log(ref) swarm.fs.write('copy', swarm.fs.read('ref')) swarm.agent('about ' .. ref)";
    let run = project.script(&format!("{WRITES}{mentions}")).expect("finished").report["run"].take();
    let store = swarm::store::Store::open(&project.state).unwrap();
    store.record_event(&RunId(run.as_str().unwrap().into()), 0, Event::Note(format!("kept as {blob}")));
    store.sync_blocking().unwrap();
    assert!(text(&project, &["runs", "events", "last"]).contains(&format!("kept as {blob}")));
    ask(&project, &["gc"]);
    assert!(!has_blob(&project, &json!(blob)));
    assert_eq!(ask(&project, &["doctor", "--store"])["ok"], true);
}

#[test]
fn a_ref_that_a_script_was_given_or_has_used_outlives_the_run_that_made_it() {
    let uses = [
        "swarm.cas.get(ref)",
        "swarm.cas.put('see ' .. ref)",
        "swarm.agent('Read it', { context = { it = ref } })",
        "swarm.review('Good?', { subject = ref, try = true })",
        "swarm.apply(ref, { try = true })",
        "swarm.agent('Go on', { session = ref, try = true })",
        "return { ref }",
        "error('see ' .. ref)",
    ];
    let project = Project::new().with_agent("bot", "cat > /dev/null; echo A long enough answer.");
    let blobs = [&uses[..], &["input", "source", "answer", "unused"]].concat();
    let blobs: Vec<_> = blobs.iter().map(|data| orphan(&project, data)).collect();
    let [used @ .., input, source, answer, unused] = &blobs[..] else { unreachable!() };
    for (lua, blob) in uses.iter().zip(used) {
        write(&project.workspace.join("ref"), blob);
        project.script(&format!("{WRITES}local ref = swarm.fs.read('ref') {lua}"));
    }
    let waits = format!("swarm.inputs {{ it = {{ type = 'string' }} }} swarm.ask('Which?') return '{source}'");
    project.script_with(&waits, &["--input", &format!("it={input}")]).expect("paused");
    ask(&project, &["answer", "last", "1", answer]);
    ask(&project, &["gc"]);
    let gone: Vec<_> = blobs.iter().filter(|blob| !has_blob(&project, &json!(blob))).collect();
    assert_eq!(gone, [unused]);
}

#[test]
fn the_change_of_an_isolate_that_was_never_applied_lasts_as_long_as_its_run() {
    let project = Project::new();
    let steps = "swarm.fs.write('a', 'one') swarm.fs.write('b', 'two')";
    let printed = text(
        &project,
        &["script", &project.save(&format!("{WRITES}print(swarm.isolate(function() {steps} end).ref)"))],
    );
    let change = json!(printed.trim());
    ask(&project, &["gc"]);
    assert!(has_blob(&project, &change));
    ask(&project, &["runs", "delete", "last", "--yes"]);
    ask(&project, &["gc"]);
    assert!(!has_blob(&project, &change));
}

#[test]
fn a_note_of_format_1_still_keeps_what_it_names() {
    let project = Project::new();
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    journal.execute_batch(include_str!("../../fixtures/stores/1.sql")).unwrap();
    let [noted, unnamed] = ["noted", "unnamed"].map(|data| {
        let hash = blake3::hash(data.as_bytes());
        journal.execute("INSERT INTO blobs VALUES (?, 0, ?)", (hash.as_bytes(), data.as_bytes())).unwrap();
        json!(hash.to_string())
    });
    let note = json!([[0, { "told": { "type": "note", "data": format!("its edits are kept as {noted}") } }]]);
    journal.execute("INSERT INTO events SELECT run, max(last) + 1, ? FROM events", [note.to_string()]).unwrap();
    drop(journal);
    ask(&project, &["gc"]);
    assert_eq!([has_blob(&project, &noted), has_blob(&project, &unnamed)], [true, false]);
}
