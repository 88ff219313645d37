//! A machine that misbehaves gives a clear error or a correct result, and nothing is lost.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::process::CommandExt,
};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use serde_json::json;

use crate::support::{Project, Ran, wait_until};

const PAID: &str = "swarm.workflow { allow = { write = '**' } } return swarm.agent('x', { write = '**' }).text";

const YEAR: i64 = 365 * 24 * 3600;

fn paid_project() -> Project {
    Project::new().with_agent("a", "echo >> ~/.a/calls; seq 30000 > made; echo done")
}

impl Project {
    /// Runs the binary, with `--json`, as on a machine where these system calls fail. One with no rules always does.
    pub fn refusing(&self, calls: BTreeMap<i64, Vec<SeccompRule>>, errno: i32, arguments: &[&str]) -> Ran {
        let (refusal, machine) = (SeccompAction::Errno(errno as u32), std::env::consts::ARCH.try_into().unwrap());
        let filter = SeccompFilter::new(calls, SeccompAction::Allow, refusal, machine).unwrap();
        let program = BpfProgram::try_from(filter).unwrap();
        let mut command = self.command(Self::binary());
        // With a group to set, the binary is started by a plain `fork`, which no test refuses.
        command.arg("--json").args(arguments).gid(rustix::process::getgid().as_raw());
        // A filter binds the thread that installs it, and whatever that thread starts.
        let filtered = || seccompiler::apply_filter(&program).map(|()| command.output().unwrap()).unwrap();
        std::thread::scope(|scope| scope.spawn(filtered).join().unwrap().into())
    }
}

/// Runs a shell script in which `swarm` is the binary.
fn shell(project: &Project, wrapper: &[&str], script: &str) -> Ran {
    let script = format!("swarm() {{ \"$0\" --json \"$@\"; }}; {script}");
    project
        .command(wrapper[0])
        .args(&wrapper[1..])
        .args(["-c", &script])
        .arg(Project::binary())
        .output()
        .unwrap()
        .into()
}

/// With `folder` on a file system of 2 MiB that `fill` fills and `free` empties again.
fn on_small_disk(project: &Project, folder: &std::path::Path, script: &str) -> Ran {
    ["unshare", "mount"].iter().for_each(|tool| drop(project.link_tool(tool)));
    let prepare = format!(
        "disk='{}'; cp -a \"$disk\" \"$disk.old\"; mount -t tmpfs -o size=2m none \"$disk\" && cp -a \"$disk.old/.\" \"$disk\" || exit 77; cd \"$PWD\"
        fill() {{ cat /dev/zero > \"$disk/filler\" 2> /dev/null; truncate -s -$1 \"$disk/filler\"; }}; free() {{ rm \"$disk/filler\"; }}",
        folder.display()
    );
    let ran = shell(project, &["unshare", "-Urm", "sh"], &format!("{prepare}\n{script}"));
    let is_mounted = ran.code != Some(77) && !ran.stderr.starts_with("unshare:");
    assert!(is_mounted, "this test mounts a tmpfs under `unshare -Urm`, which this machine refuses: {}", ran.stderr);
    ran
}

fn reports(ran: &Ran) -> Vec<serde_json::Value> {
    ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| line.into())).collect()
}

#[test]
#[ignore = "needs user namespaces"]
fn real_tools_first_writes_in_a_container_image_are_not_taken_for_a_swapped_folder() {
    let project = Project::new().with("src/a", "old").with("src/x/b", "old").with("src/y/c", "old").with("top", "old");
    ["unshare", "mount"].iter().for_each(|tool| drop(project.link_tool(tool)));
    let script = project.save(
        "swarm.workflow { allow = { write = '**' } }
        swarm.fs.write('src/y/c', 'new')
        swarm.exec({ 'sh', '-c', 'echo began; until test -e ~/go/on; do sleep 0.01; done; echo new > src/a' }, { write = '**' })",
    );
    let lines = format!(
        "mkdir ~/go ../upper ../work ../merged
        mount -t overlay -o \"lowerdir=$PWD,upperdir=$PWD/../upper,workdir=$PWD/../work,userxattr\" none ../merged || exit
        cd ../merged; swarm script {script} &
        for _ in $(seq 3000); do grep -qs began ../state/runs/*/logs/* && break; sleep 0.01; done
        echo mine | tee src/x/b > top; touch ~/go/on; wait; cat src/a; chmod 700 ../work/work"
    );
    let ran = shell(&project, &["unshare", "-Urm", "sh"], &lines);
    let seen = reports(&ran);
    assert_eq!((&seen[0]["status"], &seen[1]), (&json!("finished"), &json!("new")), "{ran:?}");
}

#[test]
#[ignore = "needs user namespaces"]
fn real_tools_a_full_checkout_keeps_paid_work_for_the_resume() {
    let project = paid_project().with(".gitignore", "filler\n");
    let script = format!("fill 8192; swarm script {}; ls; free; swarm resume last; wc -l < made", project.save(PAID));
    let ran = on_small_disk(&project, &project.workspace, &script);
    let seen = reports(&ran);
    assert!(
        seen[0]["error"]["kind"] == "host" && seen[0]["error"]["message"].as_str().unwrap().contains("No space left"),
        "{ran:?}"
    );
    assert_eq!(
        (&seen[1], &seen[2]["status"], &seen[3]),
        (&json!("filler"), &json!("finished"), &json!(30000)),
        "{ran:?}"
    );
    assert_eq!(project.sh("wc -l < ~/.a/calls"), "1\n");
}

#[test]
#[ignore = "needs user namespaces"]
fn real_tools_a_full_state_folder_is_a_clear_error_wherever_it_strikes() {
    // For each failure, whether the agent had been called by then.
    let mut struck = BTreeSet::new();
    for room in [0, 20_000, 60_000, 150_000, 260_000, 400_000, 1_000_000, 1_300_000, 1_500_000] {
        // Its view is on that disk too, so it says how much it could write.
        let project = Project::new().with_agent("a", "echo >> ~/.a/calls; seq 30000 > made; wc -l < made");
        let file = project.save(PAID);
        let script = format!(
            "calls() {{ cat ~/.a/calls 2> /dev/null | wc -l; }}
            swarm runs > /dev/null; fill {room}; swarm script {file}; free; calls
            if [ \"$(swarm runs --all)\" = '[]' ]; then swarm script {file}; else swarm resume last; fi; calls"
        );
        let ran = on_small_disk(&project, &project.state, &script);
        let [first, calls_before, second, calls] = &reports(&ran)[..] else { panic!("{room}: {ran:?}") };
        if first["status"] != "finished" {
            let (message, causes) =
                (first["error"]["message"].to_string(), ["No space left", "disk is full", "disk I/O"]);
            assert!(causes.iter().any(|cause| message.contains(cause)), "{room}: {ran:?}");
            struck.insert(calls_before != 0);
        }
        assert_eq!(calls, 1, "{room}: {ran:?}");
        assert!(calls_before == 0 || first["run"] == second["run"], "{room}: {ran:?}");
        assert_eq!(
            (&second["status"], &second["value"]),
            (&json!("finished"), &json!(project.sh("wc -l < made").trim())),
            "{room}: {ran:?}"
        );
    }
    assert_eq!(struck, [false, true].into());
}

#[test]
#[ignore = "needs user namespaces"]
fn real_tools_an_agent_that_leaves_the_state_folder_full_is_not_called_again() {
    let agent = "echo >> ~/.a/calls; mkdir sub; echo new > sub/made; cat /dev/zero > junk 2> /dev/null; seq 30000";
    let project = Project::new().with(".gitignore", "junk").with_agent("a", agent);
    let script = format!(
        "swarm script {}; find ../state -name junk -delete; swarm resume last",
        project.save(&PAID.replace(".text", ".text:sub(-5)"))
    );
    let ran = on_small_disk(&project, &project.state, &script);
    let seen = reports(&ran);
    assert_eq!((&seen[0]["error"]["kind"], &seen[1]["value"]), (&json!("host"), &json!("30000")), "{ran:?}");
    assert_eq!(project.sh("wc -l < ~/.a/calls; cat sub/made"), "1\nnew\n");
}

#[test]
#[ignore = "needs user namespaces"]
fn real_tools_a_read_only_state_folder_is_refused_by_name() {
    let project = Project::new();
    let script = format!(
        "swarm script {0} > /dev/null; mount -o remount,ro,bind \"$disk\"; swarm script {0}",
        project.save("return 1")
    );
    let ran = on_small_disk(&project, &project.state, &script);
    ran.expect("refused").error("invalid", &project.state.display().to_string());
}

#[test]
fn few_file_descriptors_give_a_clear_error_and_a_resume_finishes() {
    let script = "swarm.workflow { allow = { write = '**' }, limits = { concurrency = 32 } }
        local items = {} for i = 1, 32 do items[i] = i end
        return #swarm.map(items, function(i) return swarm.exec({ 'sh', '-c', 'echo x >> f' .. i }, { write = '**' }) end)";
    for most in [12, 20, 32, 48] {
        let project = Project::new();
        let file = project.save(script);
        let ran = shell(&project, &["sh"], &format!("ulimit -n {most}; swarm script {file}"));
        if ran.code != Some(0) {
            assert!(
                ran.stdout.contains("Too many open files") || ran.stdout.contains("unable to open"),
                "{most}: {ran:?}"
            );
            if ran.report["run"].is_string() { project.resume(&[]) } else { project.script(script) }.expect("finished");
        }
        assert_eq!(project.sh("cat f* | wc -l; ls -A | wc -l"), "32\n32\n", "{most}");
    }
}

/// The rule for a `clone` that has this flag.
fn clone_with(flag: i32) -> (i64, Vec<SeccompRule>) {
    let has_flag = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag as u64), flag as u64);
    (libc::SYS_clone, vec![SeccompRule::new(vec![has_flag.unwrap()]).unwrap()])
}

#[test]
fn a_want_of_threads_is_a_clear_error() {
    let (project, rules) = (Project::new(), [clone_with(libc::CLONE_THREAD), (libc::SYS_clone3, Vec::new())].into());
    let ran = project.refusing(rules, libc::EAGAIN, &["script", &project.save("return 1")]);
    assert!(ran.code == Some(1) && format!("{ran:?}").contains("the limit on processes is reached"), "{ran:?}");
}

#[test]
fn a_want_of_processes_is_no_commands_result() {
    let project = Project::new();
    let file = project.save("return swarm.exec({ 'true' }, { try = true }).ok");
    let rules = [clone_with(libc::CLONE_VFORK)].into();
    project.refusing(rules, libc::EAGAIN, &["script", &file]).expect("failed").error("host", "limit on processes");
    assert_eq!(project.resume(&[]).value(), true);
}

#[test]
fn twenty_processes_share_one_store_and_one_checkout() {
    let project = Project::new().with("count", "");
    let file = project.save(
        "swarm.workflow { allow = { write = 'count' } } swarm.exec { 'true' } swarm.fs.write('count', swarm.fs.read('count') .. 'x')",
    );
    let runs: Vec<_> = (0..20).map(|_| project.start(&["script", &file])).collect();
    runs.into_iter().for_each(|run| drop(run.wait().expect("finished")));
    assert_eq!(project.read("count").unwrap(), "x".repeat(20));
}

#[test]
fn a_clock_that_has_jumped_neither_lengthens_a_sleep_nor_spends_the_time_limit() {
    let project = Project::new();
    let script = "swarm.workflow { limits = { time = '1h' } } swarm.sleep('30m') swarm.exec { 'true' }";
    let left = |paused: Ran| paused.expect("paused").report["waiting"][0]["message"].take();
    let whole = left(project.script_with(script, &["--no-wait"]));
    let resume_after = |seconds: i64| {
        let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
        let shift = format!("- ({seconds} * 1000)");
        journal.execute_batch(&format!("UPDATE effects SET started = started {shift}; UPDATE runs SET started = started {shift}, stopped = stopped {shift}")).unwrap();
        project.resume(&["--no-wait"])
    };
    assert_ne!(left(resume_after(600)), whole);
    assert_eq!(left(resume_after(-YEAR)), whole);
    resume_after(2 * YEAR).expect("finished");
}

/// Preloaded, it moves the wall clock by `JUMP` seconds once the file `FLAG` exists.
const JUMPING_CLOCK: &str = "#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
  int moved = clock == CLOCK_REALTIME && access(FLAG, F_OK) == 0, status = syscall(SYS_clock_gettime, clock, time);
  if (moved && status == 0) time->tv_sec += JUMP;
  return status;
}";

#[test]
#[ignore = "needs a C compiler"]
fn real_tools_a_clock_that_jumps_during_a_run_ends_no_job_and_spends_no_time_limit() {
    for jump in [YEAR, -YEAR] {
        let project = Project::new();
        let [source, library, flag] = ["clock.c", "clock.so", "jumped"].map(|name| project.outside(name));
        std::fs::write(&source, format!("#define JUMP {jump}\n#define FLAG {flag:?}\n{JUMPING_CLOCK}")).unwrap();
        let built =
            std::process::Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]).status();
        assert!(built.unwrap().success());
        let project = project
            .with_program("hold", &format!("until test -e {flag:?}; do sleep 0.01; done"))
            .with_env("LD_PRELOAD", library.to_str().unwrap());
        let script = "swarm.workflow { allow = { write = '**' }, limits = { time = '1h' } }
            local before = swarm.now()
            swarm.exec({ 'sh', '-c', 'hold; echo x >> made' }, { write = 'made', timeout = '10m' })
            swarm.sleep(0.01)
            return { moved = swarm.now() - before, left = swarm.budget().time }";
        let run = project.start(&["script", &project.save(script)]);
        wait_until("the job runs", || project.processes().iter().any(|line| line.contains("bin/hold")));
        std::fs::write(&flag, "").unwrap();
        let value = run.wait().value();
        let [moved, left] = ["moved", "left"].map(|name| value[name].as_f64().unwrap());
        assert!((moved - jump as f64).abs() < 600.0 && (3000.0..=3600.0).contains(&left), "{value}");
        assert_eq!(project.resume(&[]).value(), value);
        assert_eq!(project.read("made").unwrap(), "x\n");
    }
}
