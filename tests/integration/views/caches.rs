//! The cache folders that gates and failed commands leave.

use std::io::Read;

use super::*;
use serde_json::json;

/// `target/deps` stands for what takes long to build.
const MAKEFILE: &str = "test: target/app ; grep -qx good target/app
target/app: src/a target/deps ; cp src/a $@
target/deps: ; tick; mkdir -p target; touch target/CACHEDIR.TAG $@
";

/// Counts the calls of the program `tick`. A job can write nowhere, so each call takes a line out of a pipe.
struct Ticks(File);

impl Ticks {
    const LINES: [u8; 100] = [b'\n'; 100];

    fn new(project: &Project) -> Self {
        let mut pipe = File::options().read(true).write(true).open(project.outside("tick")).unwrap();
        pipe.write_all(&Self::LINES).unwrap();
        Self(pipe)
    }

    /// Since the last time.
    fn take(&mut self) -> usize {
        let left = self.0.read(&mut [0; Self::LINES.len()]).unwrap();
        self.0.write_all(&Self::LINES).unwrap();
        Self::LINES.len() - left
    }
}

fn project(source: &str) -> (Project, Ticks) {
    let project = with_makefile(Project::new(), "target").with("Makefile", MAKEFILE).with("src/a", source);
    let project = with_pipe(project, "tick");
    let ticks = Ticks::new(&project);
    (project, ticks)
}

fn run_gated(project: &Project, body: &str) -> Ran {
    project.script(&lua(&gated(WRITE_ALL, "make test"), body))
}

#[test]
fn a_cold_cache_is_built_once_for_all_runs_until_gc_frees_it() {
    for (first, status) in [("good", "verified"), ("bad", "failed")] {
        let (project, mut ticks) = project(first);
        run_gated(&project, "swarm.gate('g') swarm.fs.write('other', '')").expect(status);
        run_gated(&project, "swarm.fs.write('src/a', 'good')").expect("verified");
        assert_eq!((ticks.take(), project.read("target/deps")), (1, None), "{first}");
        project.swarm(&["gc"]);
        assert_eq!(project.sh("find ../state -name deps"), "");
        run_gated(&project, "").expect("verified");
        assert_eq!(ticks.take(), 1, "{first}");
    }
}

#[test]
fn the_cache_of_a_candidate_that_was_left_does_not_decide_a_later_gate() {
    for (candidate, kept, status) in [("good", "bad", "failed"), ("bad", "good", "verified")] {
        let (project, mut ticks) = project(kept);
        let body = format!("swarm.isolate(function() swarm.fs.write('src/a', '{candidate}') swarm.gate('g') end)");
        run_gated(&project, &body).expect(status);
        let script = lua(&gated(WRITE_ALL, "make test"), &format!("swarm.fs.write('src/a', '{candidate}')"));
        assert_eq!(project.script_with(&script, &["--stage"]).report["gates"]["g"]["ok"], candidate == "good");
        run_gated(&project, "").expect(status);
        assert_eq!(ticks.take(), 1, "{candidate}");
    }
}

#[test]
fn a_cache_does_not_hide_an_older_file_that_was_put_in_between_two_runs() {
    let (project, _ticks) = project("good");
    run_gated(&project, "").expect("verified");
    project.sh("echo bad > src/a; touch -d 2020-01-01 src/a");
    run_gated(&project, "").expect("failed").error("gate", "does not pass");
}

#[test]
fn a_cache_gives_way_to_the_persons_own_build() {
    let (project, _ticks) = project("good");
    let script = lua(&gated(WRITE_ALL, "make test; test ! -s target/deps"), "");
    project.script(&script).expect("verified");
    project.sh("make test; echo bad > target/deps");
    project.script(&script).expect("failed").error("gate", "does not pass");
}

#[test]
fn runs_with_other_checks_do_not_see_a_cache() {
    let (project, mut ticks) = project("good");
    run_gated(&project, "").expect("verified");
    project.script(&lua(&gated(WRITE_ALL, "test ! -e target"), "")).expect("verified");
    assert_eq!(value(&project, "return out('ls')"), "Makefile\nsrc\n");
    run_gated(&project, "").expect("verified");
    assert_eq!(ticks.take(), 1);
}

#[test]
fn only_cache_folders_stay_after_a_gate_or_a_failed_command() {
    let litter = "mkdir -p tagged .pytest_cache plain node_modules; touch tagged/CACHEDIR.TAG .pytest_cache/a plain/a node_modules/a";
    for job in ["swarm.gate('g')", &format!("kind('{litter}; false')")] {
        let project = Project::new().with(".gitignore", "plain\n");
        let ran = project.script(&lua(&gated(WRITE_ALL, litter), &format!("{job} return out('ls -A')")));
        assert_eq!(ran.report["value"], json!(".gitignore\n.pytest_cache\ntagged\n"), "{job}");
        assert_eq!(project.sh("ls -A"), ".gitignore\n");
    }
}

#[test]
fn one_round_of_fix_runs_its_check_twice() {
    for (check, count) in [("check=tick; grep -qx good src/a", 2), ("check=tick; make test", 3)] {
        let (project, mut ticks) = project("bad");
        let project = project.with_agent("bot", "echo good > src/a; echo done").committed();
        project.swarm(&["script", "fix", "--input", check]).expect("verified");
        assert_eq!(ticks.take(), count, "{check}");
    }
}

/// No newer file time can tell a build tool of these.
#[test]
fn a_cache_does_not_outlive_a_source_that_was_removed_or_a_link_that_was_turned() {
    let rules = "test: target/app ; grep -qx good $<
target/app: $(wildcard src/*) ; mkdir -p target; touch target/CACHEDIR.TAG; cat $^ > $@\n";
    for person in ["rm src/link", "ln -sf ../bad src/link", "echo bad > good; touch -d 2020-01-01 good"] {
        let (project, _ticks) = project("bad\n");
        let project = project.with("Makefile", rules).with("good", "good\n").with("bad", "bad\n");
        project.sh("ln -s ../good src/link");
        run_gated(&project, "").expect("verified");
        project.sh(person);
        assert_eq!(run_gated(&project, "").report["status"], "failed", "{person}");
    }
}
