//! The limits of snapshots, pins, caches and landing. See `endurance::limits`.

use super::*;

/// | A file that git does not have, for a snapshot to keep a copy | 64 MiB |
#[test]
fn a_file_too_large_to_keep_cannot_be_merged_and_is_not_lost() {
    for (size, is_kept) in [(64 << 20, true), ((64 << 20) + 1, false)] {
        let project = holdable(Project::new());
        project.sh(&format!("truncate -s {size} big"));
        let ran = meanwhile(&project, "sh('rm big; hold', all)", "echo mine > big").error("conflict", "`big`");
        assert_eq!(ran.stdout.contains("over 64 MiB"), !is_kept, "{}", ran.stdout);
        assert_eq!(project.read("big").unwrap(), "mine\n");
    }
}

/// | Uncommitted files that an agent's view keeps still; the last changed come first | 1,000 |
#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_an_agent_sees_edits_only_to_the_oldest_of_many_uncommitted_files() {
    let project = holdable(Project::new().with_env("SWARM_VIEWS", "overlay").committed());
    let project = project.with_agent("bot", "hold; echo \"$(cat f0 f1000)\" > seen; echo done");
    project.sh("echo old > f0; sleep 0.1; for n in $(seq 1000); do echo old > f$n; done");
    meanwhile(&project, "swarm.agent('go', all)", "echo new | tee f0 f1000").value();
    assert_eq!(project.read("seen").unwrap(), "new\nold\n");
}

/// | Committed files of up to 256 KiB that it keeps still, in the same order | 1,000 |
#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_an_agent_sees_edits_only_to_large_committed_files_and_the_oldest_of_many() {
    let project = holdable(Project::new().with_env("SWARM_VIEWS", "overlay"));
    project.sh("echo old > f0; sleep 0.1; for n in $(seq 1000); do echo old > f$n; done");
    project.sh("truncate -s 256K f1000; echo old > large; truncate -s 262145 large");
    let project = project.committed().with_agent("bot", "hold; grep -l new f* large > seen; echo done");
    meanwhile(&project, "swarm.agent('go', all)", "echo new | tee f* large").value();
    assert_eq!(project.read("seen").unwrap(), "f0\nlarge\n");
}

/// | Runs of a check under which the checkout moves | 4 |
#[test]
#[ignore = "needs user namespaces"]
fn overlay_only_a_check_ends_whatever_moves_next() {
    let project = Project::new().with_env("SWARM_VIEWS", "overlay").with(".gitignore", "out*\n");
    let project =
        holdable(["a/f", "b/f", "out1/f", "out2/f"].iter().fold(project, |project, path| project.with(path, "")));
    let started = project.start(&["script", &project.save(&lua("gates = { g = { check = { 'hold' } } }", ""))]);
    for (voided, folder) in ["a", "b", "out1", "out2"].into_iter().enumerate() {
        wait_until("it runs again", || started.stderr_so_far().matches("runs again").count() == voided);
        let _hold = held(&project);
        project.write(&format!("{folder}/f"), "moved");
    }
    let ran = started.wait().expect("verified");
    assert_eq!(ran.stderr.matches("runs again").count(), 3);
}

/// | Tries to land on a file that another program is writing | 10 |
#[test]
fn a_file_that_stays_open_for_writing_is_not_replaced() {
    let project = Project::new().with("log", "old\n");
    let _writer = File::options().append(true).open(project.workspace.join("log")).unwrap();
    run(&project, "sh('echo new | tee also log', all)").error("conflict", "`log` is being written");
    assert_eq!(project.sh("ls; cat log"), "log\nold\n");
}

/// | Gates' caches that are kept for one workspace | 20 GiB |
#[test]
fn the_oldest_caches_make_room() {
    let project = Project::new();
    let kept_after = |name: &str, gibibytes: u32| {
        let check =
            format!("mkdir cache; touch cache/CACHEDIR.TAG; truncate -s {gibibytes}G cache/{name}.bin; sleep 0.02");
        project
            .script(&lua(&format!("gates = {{ g = {{ check = {{ 'sh', '-c', '{check}' }} }} }}"), ""))
            .expect("verified");
        project.sh("find ../state -name '*.bin' -printf '%f\\n' | sort")
    };
    assert_eq!(kept_after("a", 9), "a.bin\n");
    assert_eq!(kept_after("b", 9), "a.bin\nb.bin\n");
    assert_eq!(kept_after("c", 9), "b.bin\nc.bin\n");
    assert_eq!(kept_after("d", 21), "b.bin\nc.bin\n");
}
