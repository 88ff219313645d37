//! What is shown of a run, and kept of its events.

use serde_json::Value;

use super::{agents::with_connector, *};
use crate::upkeep::tui::Window;

const FILES: &str = "swarm.exec({ 'sh', '-c', 'touch $(seq $N)' }, { write = '**' })";
const QUESTIONS: &str = "local items = {} for n = 1, $N do items[n] = ('x'):rep(490 + n) end
    swarm.map(items, function(text) swarm.ask(text) end)";

/// | One `notify` command | 10 seconds |
#[test]
#[ignore = "waits ten seconds"]
fn slow_limits_a_notify_command() {
    let ran = run(&Project::new().with_config("notify = ['sleep', '15']"), "return 1").expect("finished");
    assert_has(&ran.stderr, "the `notify` command failed: it did not end within 10s");
}

/// | A line of its `message`; waits in that | 500 characters; 3 |
#[test]
fn a_notice() {
    let project = Project::new().with_config("notify = ['sh', '-c', 'cat > told']");
    run(&project, &sized(QUESTIONS, 4)).expect("paused");
    let told: Value = serde_json::from_str(&project.sh("cat ~/told")).unwrap();
    let whole = format!("Waiting: {}", "x".repeat(491));
    assert_has(told["message"].as_str().unwrap(), &format!("{whole}\n{whole}…\n{whole}…\nWaiting: and 1 more"));
    assert_eq!(told["waiting"][3]["message"], "x".repeat(494));
}

/// How many events of this type the last run has, and all its events as text.
fn events(project: &Project, kind: &str) -> (usize, String) {
    let text = project.capped(&["runs", "events", "last"]).stdout;
    (text.matches(&format!(r#""type":"{kind}""#)).count(), text)
}

/// | Events from before a script's first effect | 1,000 |
#[test]
fn early_events() {
    let project = Project::new();
    assert_has(&run(&project, "for n = 1, 1001 do print(n) end swarm.now()").stderr, "\n1001\n");
    let (prints, text) = events(&project, "print");
    assert_eq!(prints, 1000);
    assert_has(&text, "only 1000 are kept from before the first effect; left out: 1 more event");
}

/// | An agent's actions | 1,000 |
/// | Actions in `swarm runs show RUN EFFECT` | 20 |
#[test]
fn actions() {
    let parse = "parse = function(line) return { { type = 'activity', text = line } } end,
        finish = function() return { { type = 'answer', text = 'It is so.' }, { type = 'done' } } end";
    // Its start is an action too.
    let project = with_connector(parse, "seq 1000");
    run(&project, "swarm.agent('x')").expect("finished");
    let (kept, text) = events(&project, "activity");
    assert_has(&text, "past 1000 actions of effect 1, one a second is kept");
    assert_has(&project.capped_plain(&["runs", "logs", "last", "1"]).stdout, "\n1000");
    let shown = project.capped(&["runs", "show", "last", "1"]).report["actions"].take();
    // The last is kept after all if the machine has stalled for a second just before it.
    assert!(matches!(kept, 1000 | 1001) && shown[19] == format!("a: {}", kept - 1) && shown[20].is_null(), "{shown}");
}

/// | Names in a message; files, and waits, in a run's closing lines | 20 each |
#[test]
fn closing_lines() {
    for (lua, words) in [
        ("swarm.exec { 'sh', '-c', 'touch $(seq $N)' }", "` and 1 more"),
        (FILES, "changed  and 1 more file"),
        (QUESTIONS, "waiting  and 1 more"),
    ] {
        let project = Project::new();
        let script = project.save(&format!("{WRITES} {}", sized(lua, 21)));
        assert_has(&project.capped_plain(&["script", &script]).stderr, words);
    }
}

/// Adds older copies of the one run, until there are this many.
fn copy_run(project: &Project, runs: usize) {
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    let copy = |n| format!("UPDATE one SET id = 'copy{n}', number = number - 1; INSERT INTO runs SELECT * FROM one;");
    let copies: String = (1..runs).map(copy).collect();
    journal.execute_batch(&format!("BEGIN; CREATE TEMP TABLE one AS SELECT * FROM runs; {copies} COMMIT")).unwrap();
}

/// | Runs in `swarm runs`; effects in `swarm runs show` | 20; 200 |
#[test]
fn listings() {
    let project = Project::new();
    run(&project, "for _ = 1, 201 do swarm.now() end").expect("finished");
    assert_has(&project.capped_plain(&["runs", "show", "last"]).stdout, "shown    200 of 201");
    copy_run(&project, 21);
    let list = |flags: &[&str]| {
        let ran = project.capped_plain(&[&["runs", "--all"], flags].concat());
        (ran.stdout.lines().count(), ran.stderr.contains("the newest 20; `--limit`"))
    };
    assert_eq!([list(&[]), list(&["--limit", "21"])], [(20, true), (21, false)]);
}

/// | Calls that `swarm resume --preview` lists | 50 |
#[test]
fn a_preview() {
    let project = Project::new();
    run(&project, &sized(QUESTIONS, 51)).expect("paused");
    let shown = project.capped_plain(&["resume", "last", "--preview"]).stdout;
    assert_has(&shown, "and 1 more");
    assert_eq!(shown.matches("would run ").count(), 50);
}

/// | In the TUI: runs; effects; changed files | 200; 500; 100 |
#[test]
#[ignore = "needs tmux"]
fn real_tools_the_lists_of_the_tui() {
    let project = Project::new();
    run(&project, &format!("{} for _ = 1, 500 do swarm.now() end", sized(FILES, 101))).expect("finished");
    copy_run(&project, 201);
    let window = Window::open(&project, CAPS);
    window.press(&[], "the newest 200");
    window.press(&[], "500 of 501 effects");
    window.press(&["PageDown"; 20], "changed  and 1 more file");
}

/// | In the TUI: a diff, or one stream of a log | 128 KiB |
#[test]
#[ignore = "needs tmux"]
fn real_tools_the_texts_of_the_tui() {
    let project = Project::new();
    run(&project, "swarm.exec({ 'sh', '-c', 'printf %0131073d 0 | tee a' }, { write = 'a' })").expect("finished");
    let window = Window::open(&project, CAPS);
    window.press(&["d"], "[the first 128 KiB;");
    window.press(&["Tab", "l"], "[the last 128 KiB");
}
