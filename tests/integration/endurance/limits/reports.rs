//! What `swarm runs report` leaves out.

use serde_json::Value;

use super::*;
use crate::support::write;

fn report_of(project: &Project, lua: &str) -> Value {
    run(project, lua);
    project.capped(&["runs", "report", "last"]).report
}

/// The report has the note one past `limit`, and not at it. Gives the report that has it.
#[track_caller]
fn assert_cut(project: &Project, lua: impl Fn(usize) -> String, limit: usize, note: &str) -> Value {
    let [at, past] = [limit, limit + 1].map(|number| report_of(project, &lua(number)));
    let like_notes = |report: &Value| report["cut"].to_string().matches(note.rsplit(" of ").next().unwrap()).count();
    assert_eq!(like_notes(&at), 0, "{}", at["cut"]);
    assert_has(&past["cut"].to_string(), note);
    past
}

/// Each case is a script, its limit, the note, and a part of the report with the length that it is left with.
#[track_caller]
fn assert_all_cut(cases: &[(&str, usize, &str, &str, usize)]) {
    for (lua, limit, note, part, length) in cases {
        let report = assert_cut(&Project::new(), |number| sized(lua, number), *limit, note);
        let part = report.pointer(part).unwrap_or_else(|| panic!("no {part} in {report:.3000}"));
        let text = || part.as_str().map_or(0, |text| text.trim_end_matches('…').len());
        assert_eq!(part.as_array().map_or_else(text, Vec::len), *length, "{lua}");
    }
}

/// | Files; effects and lanes in the timeline; items in a list | 500; 400 and 40; 50 |
#[test]
fn lists() {
    let files = "swarm.exec({ 'sh', '-c', 'for n in $(seq $N); do echo $N > $n; done' }, { write = '**' })";
    let tasks = "for n = 1, $N do swarm.spawn('t' .. n, function() swarm.now() end):await() end";
    let failures = "for _ = 1, $N do swarm.fs.read('missing', { try = true }) end";
    assert_all_cut(&[
        (files, 500, "500 of 501 changed files", "/observed/files", 500),
        ("for _ = 1, $N do swarm.now() end", 400, "400 of 401 effects", "/timeline/effects", 400),
        // The last lane is for all the other tasks.
        (tasks, 40, "40 of 41 tasks", "/timeline/lanes", 41),
        (failures, 50, "50 of 51 failures", "/observed/failures", 50),
    ]);
}

/// | A file to compare; its diff; all diffs | 2 MiB; 64 KiB; 512 KiB |
#[test]
fn diffs() {
    let note = "diffs (of files up to 2 MiB, and 512 KiB in all)";
    let many = "for n = 1, $N do swarm.fs.write('f' .. n, ('$N'):rep(64 << 10)) end";
    assert_all_cut(&[
        ("swarm.fs.write('f$N', ('x'):rep($N))", 2 << 20, &format!("0 of 1 {note}"), "/observed/files/0/diff", 0),
        (many, 8, &format!("8 of 9 {note}"), "/observed/files/0/diff", 64 << 10),
    ]);
}

/// | Script files; one of them | 20; 128 KiB |
#[test]
fn scripts() {
    let project = Project::new();
    (1..=20).for_each(|n| write(&project.outside(&format!("scripts/m{n}.lua")), "swarm.now()"));
    let requiring = |files| (1..files).map(|n| format!("require('m{n}') ")).collect();
    let report = assert_cut(&project, requiring, 20, "20 of 21 script files");
    assert_eq!(report["scripts"].as_array().unwrap().len(), 20);
    let long = |bytes: usize| "-".repeat(bytes - WRITES.len() - 1);
    assert_cut(&project, long, 128 << 10, "1 long text cut to 131072 bytes");
}

/// | The script's result; a label or a task's name; another quoted text | 20,000 bytes; 400; 4,000 |
#[test]
fn texts() {
    let label = "swarm.exec({ 'true' }, { label = ('€'):rep(133) .. ('x'):rep($N - 399) })";
    assert_all_cut(&[
        ("return ('x'):rep($N)", 20_000, "cut to 20000 bytes", "/claimed/value", 20_000),
        (label, 400, "cut to 400 bytes", "/timeline/effects/0/label", 400),
        ("swarm.now() error(('x'):rep($N), 0)", 4000, "cut to 4000 bytes", "/error/message", 4000),
    ]);
}
