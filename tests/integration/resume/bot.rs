//! An agent that keeps count of its real executions, and short ways to read a report.

use std::{fs, path::PathBuf};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Project, Ran, Started, wait_until, write};

/// A prompt is a name and then shell code. The answer is the name and what the code prints.
const BOT: &str = r#"read -r name code
echo "$name" >> ~/.bot/calls
while [ -e ~/.bot/hold-"$name" ]; do sleep 0.02; done
if [ -e ~/.bot/delay-"$name" ]; then sleep "$(cat ~/.bot/delay-"$name")"; fi
if [ -e ~/.bot/fail-"$name" ]; then echo broken >&2; exit 1; fi
printf %s "$name"
eval "$code""#;

/// A header that lets a script write anywhere, and `W`, the options of an effect that does.
pub const WRITES: &str =
    "swarm.workflow { allow = { write = { '**' } }, limits = { agents = 200 } } local W = { write = { '**' } }\n";

pub fn project() -> Project {
    Project::new().with_agent("bot", BOT)
}

impl Project {
    fn bot_file(&self, name: &str) -> PathBuf {
        self.home.join(".bot").join(name)
    }

    /// Steers the bot, with `hold-NAME`, `fail-NAME` or `delay-NAME`.
    pub fn set(&self, flag: &str, value: &str) {
        write(&self.bot_file(flag), value);
    }

    pub fn unset(&self, flag: &str) {
        fs::remove_file(self.bot_file(flag)).unwrap();
    }

    /// The names of the calls that have started, sorted.
    pub fn calls(&self) -> Vec<String> {
        let text = fs::read_to_string(self.bot_file("calls")).unwrap_or_default();
        let mut names: Vec<_> = text.lines().map(String::from).collect();
        names.sort();
        names
    }

    /// The calls since the last time, as one line.
    pub fn take_calls(&self) -> String {
        let names = self.calls().join(" ");
        self.set("calls", "");
        names
    }

    pub fn begin(&self, lua: &str, flags: &[&str]) -> Started {
        self.start(&[&["script", &self.save(lua)], flags].concat())
    }

    pub fn await_call(&self, name: &str) {
        wait_until(name, || self.calls().iter().any(|call| call == name));
    }

    /// The labels of the effects that have a result in the journal.
    pub fn finished(&self) -> Vec<String> {
        let has_result = |effect: &Value| {
            let outcome = &effect["receipt"]["outcome"];
            effect["receipt"].is_object() && (outcome.is_null() || outcome["failed"].is_object())
        };
        self.effects().into_iter().filter(has_result).map(|effect| effect["label"].as_str().unwrap().into()).collect()
    }

    pub fn await_result(&self, label: &str) {
        wait_until(label, || self.finished().iter().any(|finished| finished == label));
    }

    /// The id of the first thing that the live run waits for.
    pub fn await_wait(&self) -> String {
        let first = || self.swarm(&["runs", "show", "last"]).report["waiting"][0]["id"].clone();
        wait_until("the run waits", || !first().is_null());
        first().to_string()
    }

    pub fn kill(&self, run: Started) {
        run.signal(Signal::KILL);
        assert_eq!(run.wait().code, None);
        self.await_quiet();
    }

    pub fn await_quiet(&self) {
        wait_until("no process is left", || self.processes().is_empty());
    }

    /// Runs swarm until it kills itself at `point`, or ends.
    pub fn crash_at(&self, point: &str, arguments: &[&str]) -> Ran {
        let mut command = self.command(Self::binary());
        let ran = command.env("SWARM_CRASH_AT", point).arg("--json").args(arguments).output().unwrap().into();
        self.await_quiet();
        ran
    }

    pub fn has_run(&self) -> bool {
        self.swarm(&["runs", "--all"]).report[0].is_object()
    }

    pub fn resume_edited(&self, lua: &str) -> Ran {
        self.save(lua);
        self.resume(&["--edited"])
    }

    /// A command that must exit with 0.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> Value {
        let ran = self.swarm(arguments);
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.report
    }

    pub fn count_effects(&self, kind: &str) -> usize {
        self.effects().iter().filter(|effect| effect["kind"] == kind).count()
    }
}

impl Ran {
    /// Checks that the run paused for one thing, and gives that wait's id.
    #[track_caller]
    pub fn waits_for(self, kind: &str, words: &str) -> String {
        let waiting = self.expect("paused").report["waiting"].take();
        let [wait] = &waiting.as_array().unwrap()[..] else { panic!("{waiting}") };
        assert!(wait["kind"] == kind && wait["message"].as_str().unwrap().contains(words), "{wait}");
        wait["id"].to_string()
    }

    #[track_caller]
    pub fn refused(self, words: &str) {
        let ran = self.expect("refused");
        assert!(ran.report["error"]["message"].as_str().unwrap().contains(words), "{ran:?}");
    }

    #[track_caller]
    pub fn noted(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{self:?}");
        self
    }
}
