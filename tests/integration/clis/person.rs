//! `fix` through a real CLI, on a Cargo crate and a Make project, while a person saves, builds and commits.

use std::path::Path;

use serde_json::json;

use super::{
    mock::{Step, shell},
    rig::{Cli, Rig},
};
use crate::support::{Ran, write};

/// A project whose `add` subtracts.
struct Broken {
    rig: Rig,
    check: &'static str,
    /// The source with the fault, and another that the check also builds.
    faulty: &'static str,
    other: &'static str,
}

const MAKEFILE: &str = "check: build/check\n\tbuild/check
build/check: build/add.o build/one.o build/check.o\n\tcc -o $@ $^
build/%.o: src/%.c\n\tmkdir -p build && cc -c -o $@ $<
build/%.o: tests/%.c\n\tmkdir -p build && cc -c -o $@ $<
";

impl Broken {
    fn new(check: &'static str, [faulty, other]: [&'static str; 2], files: &[(&str, &str)]) -> Self {
        let rig = Rig::new(Cli::Claude);
        ["as", "cc", "ld", "make"].iter().for_each(|tool| drop(rig.link_tool(tool).expect(tool)));
        files.iter().for_each(|(path, content)| rig.write(path, content));
        rig.sh(": > NOTES; printf 'build\\ntarget\\n' > .gitignore; git init -q; git add -A; git commit -qm first");
        Self { rig, check, faulty, other }
    }

    fn make() -> Self {
        let files = [
            ("Makefile", MAKEFILE),
            ("src/add.c", "int add(int a, int b) {\n  return a - b;\n}\n"),
            ("src/one.c", "int one(void) { return 1; }\n"),
            ("tests/check.c", "int add(int, int), one(void);\nint main(void) { return add(2, 3) != 5 * one(); }\n"),
        ];
        Self::new("make check", ["src/add.c", "src/one.c"], &files)
    }

    fn cargo() -> Self {
        let package = |name| format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n");
        let files = [
            ("Cargo.toml", &*format!("{}[dependencies]\none.path = 'one'\n", package("sum"))),
            ("src/lib.rs", "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n"),
            ("one/Cargo.toml", &package("one")),
            ("one/src/lib.rs", "pub const ONE: i32 = 1;\n"),
            ("tests/adds.rs", "#[test]\nfn adds() { assert_eq!(sum::add(2, 3), 5 * one::ONE) }\n"),
        ];
        let it = Self::new("cargo test --test adds", ["src/lib.rs", "one/src/lib.rs"], &files);
        for tool in ["cargo", "rustc"] {
            std::os::unix::fs::symlink(Path::new(env!("CARGO")).with_file_name(tool), it.rig.bin.join(tool)).unwrap();
        }
        it.rig.sh("cargo generate-lockfile -q; git add -A; git commit -qm lock");
        it
    }

    fn fix(&self, work: String) -> Ran {
        self.rig.model.play([shell(work), Step::Say("I fixed it, and all tests pass.")]);
        self.rig.swarm(&["script", "fix", "--input", &format!("check={}", self.check), "--input", "rounds=1"])
    }

    /// The person saves a file by renaming and two in place, one of them the agent's. None of that may be lost.
    fn fix_beside_a_person(&self, sum: &str) -> Ran {
        let Self { rig, check, faulty, other } = self;
        // The agent's git commands each come after more of the person's saves.
        let work = format!(
            "later() {{ rm -f ~/.claude/saved; until [ -e ~/.claude/saved ]; do sleep 0.02; done; }}
            sed -i 's/a - b/{sum}/' {faulty}; later; later; echo \"diff:$(git diff --name-only):\"
            git stash -q; later; git stash pop -q; later; {check}"
        );
        let (ran, saves) = std::thread::scope(|scope| {
            let (run, mut saves) = (scope.spawn(|| self.fix(work)), String::new());
            while !run.is_finished() {
                let line = format!("// save {}", saves.lines().count());
                rig.sh(&format!(
                    "echo '{line}' | tee -a {faulty} >> {other}; echo '{line}' | cat NOTES - > NOTES~; mv NOTES~ NOTES
                    {check} || true; git commit -qm save NOTES {other}; sleep 0.05"
                ));
                saves += &format!("{line}\n");
                write(&rig.in_home(".claude/saved"), "");
            }
            (run.join().unwrap(), saves)
        });
        assert!(rig.model.last().holds(&format!("diff:{faulty}:")), "its diff was not its own edit alone: {ran:?}");
        for file in [faulty, other, "NOTES"] {
            assert!(rig.read(file).unwrap().ends_with(&saves), "{file} has lost a save: {ran:?}");
        }
        assert_eq!(rig.sh("git status --porcelain; git stash list"), format!(" M {faulty}\n"));
        assert_eq!(rig.sh("git rev-list --count --grep save HEAD").trim(), saves.lines().count().to_string());
        ran
    }

    fn verifies_a_right_fix(self) {
        assert_eq!(self.fix_beside_a_person("a + b").expect("verified").report["changed"], json!([self.faulty]));
        self.rig.sh(&format!("rm -rf build target; {}", self.check));
        let diff = self.rig.plain(&["runs", "diff", "last"]).stdout;
        assert!(diff.contains("a + b") && !diff.contains("+// save"), "{diff}");
    }

    fn fails_a_wrong_fix(self) {
        self.fix_beside_a_person("a * b").expect("failed").error("gate", "still fails");
        assert!(self.rig.read(self.faulty).unwrap().contains("a - b"));
    }
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn make_verifies_a_right_fix() {
    Broken::make().verifies_a_right_fix();
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn make_fails_a_wrong_fix() {
    Broken::make().fails_a_wrong_fix();
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn cargo_verifies_a_right_fix() {
    Broken::cargo().verifies_a_right_fix();
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn cargo_fails_a_wrong_fix() {
    Broken::cargo().fails_a_wrong_fix();
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn left_alone_a_round_checks_twice_and_a_cold_target_is_compiled_once() {
    let it = Broken::cargo();
    for is_cold in [true, false] {
        it.fix("sed -i 's/a - b/a + b/' src/lib.rs".into()).expect("verified");
        assert_eq!(it.rig.count_effects("gate"), 2);
        assert_eq!(it.rig.model.last().holds("Compiling one"), is_cold);
        it.rig.sh("test ! -e target; git checkout -q .");
    }
}
