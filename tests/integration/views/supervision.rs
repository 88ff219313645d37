//! Streams, deadlines, and the end of every process.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::*;

const DAEMONS: &str = "sleep 601 & setsid sleep 602 & (setsid sh -c \"sleep 603 &\" &)";

#[test]
fn stdin_is_given_whole_and_then_closed() {
    let body = "local large = ('x'):rep(3 << 20)
        return { out('cat'), out('cat', { stdin = large }) == large, kind('true', { stdin = large }) }";
    assert_eq!(value(&Project::new(), body), json!(["", true, "ok"]));
}

#[test]
fn both_pipes_are_drained_and_keep_their_bytes() {
    let body = r#"local both = sh("head -c 1000000 /dev/zero >&2; head -c 2000000 /dev/zero")
        return { #both.stderr, #both.stdout, out([[printf '\377\0']]) == "\255\0" }"#;
    assert_eq!(value(&Project::new(), body), json!([1_000_000, 2_000_000, true]));
}

#[test]
fn only_the_exit_code_decides() {
    let body = "return { kind('echo error: FAILED >&2'), kind('echo all passed; exit 1'),
        sh('kill -9 $$', { try = true }).code, sh('exec >&- 2>&-; sleep 0.1; exit 7', { try = true }).code }";
    assert_eq!(value(&Project::new(), body), json!(["ok", "exit", 137, 7]));
}

#[test]
fn a_timeout_sends_sigterm_and_lands_nothing() {
    let project = Project::new();
    // On a busy machine, a short timeout can pass before the trap is set.
    let body = r#"for _, timeout in ipairs { 1, 10, 60 } do
          local late = sh("trap 'echo goodbye; exit 0' TERM; touch a; sleep 600 & echo set; wait",
            { timeout = timeout, write = { "a" }, try = true })
          if late.stdout:find("set") then return { late.error.kind, late.stdout } end
        end"#;
    assert_eq!(value(&project, body), json!(["timeout", "set\ngoodbye\n"]));
    assert!(files(&project).is_empty());
}

#[test]
fn a_flood_keeps_its_head_and_tail_and_stays_out_of_memory() {
    let project = with_pipe(holdable(Project::new()), "linger");
    let body = "local flood = sh('hold; echo head; exec yes', { try = true })
        sh('linger')
        return { flood.error.kind, flood.stdout:sub(1, 7), flood.stdout:find('left out%]\\n.?y\\n') ~= nil, #flood.stdout < 1e6 }";
    let started = start(&project, body);
    let script = project.outside("scripts/test.lua").display().to_string();
    let text = |process: &Path, name| std::fs::read_to_string(process.join(name)).unwrap_or_default();
    let [before, after] = ["hold", "linger"].map(|place| {
        let _held = held_at(&project, place);
        let mut processes = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let status = text(&processes.find(|process| text(process, "cmdline").contains(&script)).unwrap(), "status");
        status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap().parse::<u64>().unwrap()
    });
    assert!(after < before + (16 << 10), "the host grew from {before} to {after} kB");
    assert_eq!(started.wait().value(), json!(["output_limit", "head\ny\n", true, true]));
}

fn sleepers(project: &Project) -> usize {
    project.processes().iter().filter(|line| line.starts_with("sleep 60")).count()
}

#[test]
fn daemons_that_hold_the_pipes_end_with_their_effect() {
    for (ending, expected) in [("'", "ok"), ("; sleep 600', { timeout = 1 }", "timeout")] {
        let project = holdable(Project::new());
        let body = format!("local ended = kind('{DAEMONS}; sleep 0.1{ending}) sh('hold') return ended");
        let (started, hold) = (start(&project, &body), held(&project));
        assert_eq!(sleepers(&project), 0);
        drop(hold);
        assert_eq!(started.wait().value(), expected);
    }
}

#[test]
fn nothing_outlives_the_host() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let project = Project::new();
        let started = start(&project, &format!("sh('touch a; {DAEMONS}; sleep 600', all)"));
        wait_until("the daemons run", || sleepers(&project) == 4);
        assert!(project.keepers() > 0);
        started.signal(signal);
        let ran = started.wait();
        if signal != Signal::KILL {
            ran.expect("interrupted");
            assert_eq!(sleepers(&project), 0);
        }
        wait_until("nothing is left", || project.processes().is_empty() && project.keepers() == 0);
        assert!(files(&project).is_empty());
    }
}

#[test]
fn a_job_blocks_no_signal_and_is_ended_by_a_closed_pipe() {
    let body = r#"return { swarm.exec({ "grep", "SigBlk", "/proc/self/status" }).stdout:match("%x+\n"),
        sh("{ yes || echo $? >&2; } | true").stderr }"#;
    assert_eq!(value(&Project::new(), body), json!(["0000000000000000\n", "141\n"]));
}

#[test]
fn a_keeper_shows_a_job_none_of_the_hosts_arguments_or_variables() {
    let body = r#"return (out("cat /proc/$PPID/cmdline; cat /proc/$PPID/environ || true"):gsub("\0", ""))"#;
    assert_eq!(value(&Project::new(), body), "swarm-keeper");
}

#[test]
fn a_file_that_is_no_program_is_refused_and_the_next_job_runs() {
    let project = Project::new().with("notes", "text");
    let body =
        "local refused = swarm.exec({ './notes' }, { try = true }) return { refused.error.message, out('echo on') }";
    assert_eq!(value(&project, body), json!(["cannot run `./notes`: Permission denied (os error 13)", "on\n"]));
}

#[test]
fn a_run_goes_on_when_the_process_that_makes_its_keepers_is_killed() {
    let project = holdable(Project::new());
    let started = start(&project, "sh('hold') sh('touch a', all) return out('ls')");
    let hold = held(&project);
    let [nursery] = started.children()[..] else { panic!("the host has one child") };
    rustix::process::kill_process(nursery, Signal::KILL).unwrap();
    wait_until("it is dead", || std::fs::read_to_string(format!("/proc/{nursery}/stat")).unwrap().contains(") Z"));
    drop(hold);
    assert_eq!(started.wait().value(), "a\n");
}

#[test]
fn nothing_outlives_a_kill_of_every_swarm_process() {
    for options in ["{ external = true }", "{}"] {
        let project = Project::new();
        let script = lua("allow = { external = { 'sh' } }", &format!("sh('{DAEMONS}; sleep 600', {options})"));
        let started = project.start(&["script", &project.save(&script), "--allow", "external:sh"]);
        wait_until("the daemons run", || sleepers(&project) == 4);
        // A keeper looks for new process groups ten times a second.
        std::thread::sleep(std::time::Duration::from_secs(1));
        let (mut own, mut next) = (started.children(), 0);
        while let Some(pid) = own.get(next) {
            let children = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
            let is_swarm = |pid: &&str| std::fs::read(format!("/proc/{pid}/comm")).unwrap() == b"keeper\n";
            own.extend(children.split_whitespace().filter(is_swarm).filter_map(|pid| Pid::from_raw(pid.parse().ok()?)));
            next += 1;
        }
        for signal in [Signal::STOP, Signal::KILL] {
            started.signal(signal);
            own.iter().for_each(|pid| kill_process(*pid, signal).unwrap_or_default());
        }
        wait_until("nothing is left", || project.processes().is_empty());
    }
}
