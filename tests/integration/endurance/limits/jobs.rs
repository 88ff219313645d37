//! Commands, and the landing of their changes.

use std::time::{Duration, Instant};

use serde_json::json;

use super::*;

/// | One argument or variable | Under 128 KiB; the kernel also bounds their sum |
#[test]
fn arguments_and_variables() {
    let (project, most, words) = (Project::new(), (128 << 10) - 1, "under 128 KiB");
    assert_edge(&project, "swarm.exec { 'true', ('x'):rep($N) }", most, "invalid", words);
    assert_edge(&project, "swarm.exec({ 'true' }, { env = { A = ('x'):rep($N - #'A=') } })", most, "invalid", words);
    // Linux takes 6 MiB at the very most.
    let many = "local argv = { 'true' } for i = 2, 65 do argv[i] = ('x'):rep(100000) end swarm.exec(argv)";
    assert_refused(run(&project, many), "invalid", "ARG_MAX");
}

/// | Stdout, and stderr | 64 MiB each |
#[test]
fn output() {
    let project = Project::new();
    run(&project, "swarm.exec { 'head', '-c', 64 << 20, '/dev/zero' }").expect("finished");
    for (stream, descriptor) in [("stdout", 1), ("stderr", 2)] {
        let lua = format!(
            "local r = swarm.exec({{ 'sh', '-c', 'head -c 67108865 /dev/zero >&{descriptor}' }}, {{ try = true }})
            local first, last = r.{stream}:match('^(%z+).-(%z+)$')
            assert(#first == 128 << 10 and #last == #first and r.{stream}:find('left out'))
            error(r.error)"
        );
        assert_refused(run(&project, &lua), "output_limit", "more than 64 MiB");
    }
}

/// | The output that a failure's message quotes | 15 lines, 2,000 bytes |
#[test]
fn last_words() {
    let lua = "return swarm.map({ 'seq 16', 'printf %02001d 0' }, function(line)
        local r = swarm.exec({ 'sh', '-c', line .. '; exit 1' }, { try = true })
        return { r.error.message:match(':\\n(.*)'), #r.stdout } end)";
    let lines = (2..=16).map(|line| line.to_string()).collect::<Vec<_>>().join("\n");
    assert_eq!(run(&Project::new(), lua).value(), json!([[lines, 39], ["0".repeat(2000), 2001]]));
}

/// | From SIGTERM to SIGKILL | 5 seconds |
#[test]
fn a_job_that_ignores_sigterm_is_killed() {
    // On a busy machine, a short timeout can pass before the trap is set.
    let lua = r#"for _, timeout in ipairs { 1, 10, 60 } do
          local late = swarm.exec({ "sh", "-c", "trap '' TERM; echo set; sleep 600" }, { timeout = timeout, try = true })
          if late.stdout ~= "" then return { late.error.kind, late.code } end
        end"#;
    let began = Instant::now();
    assert_eq!(run(&Project::new(), lua).value(), json!(["timeout", 137]));
    assert!(began.elapsed() >= Duration::from_secs(1 + 5));
}

/// Applies what `command` does to `a`, once a line has been put before that file's first.
fn merge(project: &Project, command: &str) -> Ran {
    let lua = format!(
        "local function edit(line) swarm.exec({{ 'sh', '-c', line }}, {{ write = 'a' }}) end
        local change = swarm.isolate(function() edit '{command}' end)
        edit 'sed -i 1ifirst a' swarm.apply(change)"
    );
    run(project, &lua)
}

/// | A file to merge | 16 MiB |
#[test]
fn a_large_file_to_merge() {
    let project = Project::new();
    project.sh("yes $(seq 1000) | head -c 16777216 > a");
    assert_refused(merge(&project, "echo >> a"), "conflict", "cannot be merged past 16 MiB");
}

/// | The `stdin` that an approval of an `external` shows | 2,000 characters |
#[test]
fn the_input_that_an_approval_shows() {
    let lua = "swarm.workflow { allow = { external = { 'cat' } } }
        swarm.exec({ 'cat' }, { external = true, stdin = ('é'):rep($N) })";
    for (length, end) in [(2000, "(4000 bytes)"), (2001, "and more (4002 bytes)")] {
        let ran = Project::new().capped_script(&sized(lua, length)).expect("paused");
        assert_has(ran.report["waiting"][0]["message"].as_str().unwrap(), &format!("\"{}\" {end}", "é".repeat(2000)));
    }
}

/// | A wait for another process to let go of the journal | 60 seconds |
#[test]
#[ignore = "waits a minute"]
fn slow_limits_a_locked_journal() {
    let project = Project::new();
    run(&project, "return 1").expect("finished");
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    journal.execute_batch("BEGIN IMMEDIATE").unwrap();
    let (began, lua) = (Instant::now(), "swarm.fs.write('a', '')");
    assert_has(&run(&project, lua).stdout, "kept the journal locked for 60 seconds");
    assert_eq!((began.elapsed().as_secs() / 60, project.read("a")), (1, None));
    drop(journal);
    run(&project, lua).expect("finished");
}
