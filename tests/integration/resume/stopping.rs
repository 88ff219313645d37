//! Signals, dead owners, and finding a run again.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::bot::{WRITES, project};
use crate::support::{Project, Ran, wait_until};

#[test]
fn a_stopped_run_goes_on_where_it_was() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let project = project();
        project.set("hold-b", "");
        let body = "for _, n in ipairs { 'a', 'b', 'c' } do swarm.agent(n .. ' echo ' .. n .. ' >> log', W) end";
        let run = project.begin(&format!("{WRITES}{body}"), &[]);
        project.await_call("b");
        run.signal(signal);
        let ran = run.wait();
        if signal != Signal::KILL {
            ran.expect("interrupted");
        }
        assert_eq!(project.ok(&["runs"])[0]["status"], "interrupted");
        project.await_quiet();
        project.unset("hold-b");
        let report = project.resume(&[]).expect("finished").report;
        assert_eq!(report["effects"], json!({ "ran": 2, "reused": 1, "failed": 0 }));
        assert_eq!(report["usage"]["agents"], 3);
        assert_eq!(project.take_calls(), "a b b c");
        assert_eq!(project.read("log").unwrap(), "a\nb\nc\n");
    }
}

#[test]
fn a_hangup_interrupts_with_the_full_grace_period_unless_it_is_ignored() {
    let job = r#"a trap "sleep 0.3; touch ~/.bot/tidied; exit" TERM; touch ~/.bot/ready; until [ -e ~/.bot/go ]; do sleep 0.02; done"#;
    for (disposition, status) in [("--default-signal=HUP", "interrupted"), ("--ignore-signal=HUP", "finished")] {
        let project = project();
        let (script, mut command) = (project.save(&format!("swarm.agent([==[{job}]==])")), project.command("env"));
        command.arg(disposition).arg(Project::binary()).args(["script", &script, "--json"]);
        let mut host = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the agent works", || project.home.join(".bot/ready").exists());
        drop(host.stderr.take());
        for _ in 0..3 {
            kill_process(Pid::from_child(&host), Signal::HUP).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        if status == "finished" {
            project.set("go", "");
        }
        Ran::from(host.wait_with_output().unwrap()).expect(status);
        assert_eq!(project.home.join(".bot/tidied").exists(), status == "interrupted");
    }
}

#[test]
fn a_detached_run_takes_no_notice_of_a_hangup() {
    let project = project();
    project.set("hold-a", "");
    let (script, mut command) = (project.save("return swarm.agent('a').text"), project.command("env"));
    command.arg("--default-signal=HUP").arg(Project::binary()).args(["script", &script, "--detach"]).output().unwrap();
    project.await_call("a");
    let is_host = |id: &i32| {
        std::fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| String::from_utf8_lossy(&line).contains(&script))
    };
    let mut ids = std::fs::read_dir("/proc").unwrap().flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
    kill_process(Pid::from_raw(ids.find(is_host).unwrap()).unwrap(), Signal::HUP).unwrap();
    assert_eq!(project.swarm(&["wait", "last", "--timeout", "0.3"]).report["status"], "running");
    project.unset("hold-a");
    assert_eq!(project.swarm(&["wait", "last"]).value(), "a");
}

#[test]
fn a_killed_fan_out_leaves_no_process_and_only_its_unfinished_items_run() {
    let project = project();
    let held = ["3", "40", "41", "77", "105", "106", "107", "108"];
    held.iter().for_each(|item| project.set(&format!("hold-{item}"), ""));
    let script = "swarm.workflow { limits = { agents = 200 } }
        local items = {}
        for i = 1, 200 do items[i] = i end
        return swarm.map(items, function(i) return swarm.agent(tostring(i)).text end, { concurrency = 8 })";
    project.sh("mv ../bin/bot ../bin/plain-bot");
    let project = project.with_program("bot", "setsid sleep 600 </dev/null >/dev/null 2>&1 &\nexec plain-bot");
    let run = project.begin(script, &[]);
    wait_until("half are done", || project.calls().len() == 108 && project.finished().len() == 100);
    assert!(project.processes().iter().any(|process| process.starts_with("sleep 600")));
    project.kill(run);

    project.take_calls();
    held.iter().for_each(|item| project.unset(&format!("hold-{item}")));
    assert_eq!(project.resume(&[]).value(), json!((1..=200).map(|item| item.to_string()).collect::<Vec<_>>()));
    let mut expected: Vec<_> = (109..=200).map(|item| item.to_string()).chain(held.map(String::from)).collect();
    expected.sort();
    assert_eq!(project.calls(), expected);
}

#[test]
fn a_run_has_one_owner() {
    let project = project();
    project.set("hold-a", "");
    let run = project.begin("return swarm.agent('a').text", &[]);
    project.await_call("a");
    assert_eq!(project.ok(&["runs"])[0]["status"], "running");
    project.resume(&[]).refused("still running");
    project.swarm(&["undo", "last"]).refused("still running");
    project.unset("hold-a");
    assert_eq!(run.wait().value(), "a");
    assert_eq!(project.take_calls(), "a");
}

#[test]
fn a_run_is_found_by_prefix_and_last_belongs_to_a_workspace() {
    let project = project().with("other/file", "");
    project.resume(&[]).refused("no run");
    let id = project.script("return 'here'").report["run"].as_str().unwrap().to_owned();
    assert_eq!(project.swarm(&["resume", &id[..2]]).value(), "here");
    project.swarm(&["resume", "0"]).refused("no run `0`");
    project.swarm(&["resume", ""]).refused("no run");
    project.script_with("return 'here'", &["-C", "other"]).expect("finished");
    assert_eq!(project.resume(&[]).report["run"], id);
    assert_eq!(project.ok(&["runs", "--status", "finished"]).as_array().unwrap().len(), 1);
    assert_eq!(project.ok(&["runs", "--all"]).as_array().unwrap().len(), 2);
    assert_eq!(project.swarm(&["resume", &id, "-C", "other"]).report["run"], id);
}

#[test]
fn runs_show_tells_what_happened() {
    let project = project();
    let script = "swarm.workflow { name = 'demo' }
        swarm.phase('Look') swarm.agent('a', { label = 'first look' })
        swarm.exec({ 'false' }, { try = true }) swarm.ask('Go on?')";
    project.script(script).expect("paused");
    let text = project.plain(&["runs", "show", "last"]).stdout;
    for words in ["demo", "paused", "== Look", "#1 agent first look", "test.lua:2", "#2 exec false", "swarm answer"] {
        assert!(text.contains(words), "{words}: {text}");
    }
    assert!(project.plain(&["runs"]).stdout.contains("demo"));
}

#[test]
fn an_agents_change_that_was_landing_is_not_paid_for_again() {
    for point in 1.. {
        let project = project();
        let script = project.save(&format!("{WRITES}swarm.agent('a echo 1 >> x; echo 2 >> y', W)"));
        if project.crash_at(&format!("landing:{point}"), &["script", &script]).code.is_some() {
            return assert!(point > 2);
        }
        project.resume(&[]).expect("finished");
        assert_eq!((project.take_calls(), project.sh("cat x y")), ("a".into(), "1\n2\n".into()), "killed at {point}");
    }
}

#[test]
fn a_resume_that_waits_for_the_checkout_can_be_cancelled() {
    let project = project();
    let paused = project.script_with(&format!("{WRITES}swarm.fs.write('late', '')"), &["--limit", "effects=0"]);
    let id = paused.expect("paused").report["run"].as_str().unwrap().to_owned();
    project.set("hold-a", "");
    let writer = project.begin(&format!("{WRITES}swarm.agent('a')"), &[]);
    project.await_call("a");
    let waiter = project.start(&["resume", &id, "--original", "--limit", "effects=1"]);
    wait_until("the resume waits", || waiter.stderr_so_far().contains("waiting for run"));
    assert_eq!(project.ok(&["cancel", &id])["status"], "cancelled");
    waiter.wait().expect("cancelled");
    project.unset("hold-a");
    writer.wait().expect("finished");
    assert_eq!(project.read("late"), None);
    project.swarm(&["resume", &id, "--original", "--limit", "effects=1"]).expect("finished");
}
