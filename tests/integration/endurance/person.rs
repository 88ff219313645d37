//! A person at work in a checkout, who owns the first line of each file that they save.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    os::unix::fs::FileExt,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use fastrand::Rng;

use crate::support::Project;

/// Every version of it is as long, so a file's size never gives an edit away.
pub const FIRST_LINE: &str = "person 0000 good";

/// Longer than a tick of the clock that dates files.
const TICK: Duration = Duration::from_millis(11);

/// Git gives up if a run removes a file that it has just listed. Any other failure, such as a held lock, is a fault.
const COMMIT: &str = r#"until said=$(git add -A 2>&1); do
        case $((tries += 1)):$said in [1-9]:*"No such file"*) ;; *) echo "$said" >&2; exit 1;; esac
    done
    git commit --allow-empty -m work"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Saving {
    InPlace,
    Truncating,
    Renaming,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Save {
        file: &'static str,
        how: Saving,
        breaks: bool,
    },
    Touch(&'static str),
    /// Builds another version of the file, and moves the old one back with its old time. The build is then stale.
    Experiment(&'static str),
    Build,
    Clean,
    Commit,
    /// Leaves out the files that a pathspec names, by committing those first.
    Stash(Option<&'static str>),
    Pop,
}

impl Act {
    pub fn save(rng: &mut Rng, files: &[&'static str]) -> Self {
        let how = rng.choice([Saving::InPlace, Saving::Truncating, Saving::Renaming]).unwrap();
        Self::Save { file: rng.choice(files).unwrap(), how, breaks: rng.u8(..6) == 0 }
    }

    /// One that leaves the contents of all sources as they were.
    pub fn harmless(rng: &mut Rng, files: &[&'static str]) -> Self {
        let file = rng.choice(files).unwrap();
        let acts = [Self::Touch(file), Self::Experiment(file), Self::Build, Self::Build, Self::Clean, Self::Commit];
        rng.choice(acts).unwrap()
    }
}

pub struct Person<'a> {
    project: &'a Project,
    /// What they last saved in each file.
    lines: BTreeMap<&'static str, String>,
    saves: u32,
    has_stash: bool,
}

impl<'a> Person<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project, lines: BTreeMap::new(), saves: 0, has_stash: false }
    }

    pub fn lines(&self) -> &BTreeMap<&'static str, String> {
        &self.lines
    }

    pub fn saves(&self) -> u32 {
        self.saves
    }

    pub fn has_stash(&self) -> bool {
        self.has_stash
    }

    /// The files that lack what they last saved there.
    pub fn lost(&self) -> Vec<&'static str> {
        let is_there = |file, line: &str| self.project.read(file).is_some_and(|text| text.starts_with(line));
        self.lines.iter().filter(|(file, line)| !is_there(file, line)).map(|(file, _)| *file).collect()
    }

    pub fn act(&mut self, act: Act) {
        if matches!(act, Act::Save { .. } | Act::Stash(_) | Act::Pop) && std::mem::take(&mut self.has_stash) {
            // Git refuses to pop over what a run has landed since.
            self.project.sh("git rev-parse -q --verify refs/stash || exit 0
                git stash pop || { git commit -am landed && git stash pop; } || { git checkout stash -- .; git stash drop; }");
        }
        // Going on would hide a loss. A landing that has raced with a save is about to put that back.
        if !self.has_stash && !self.lost().is_empty() {
            return;
        }
        match act {
            Act::Save { file, how, breaks } => {
                self.saves += 1;
                self.save(file, how, format!("person {:04} {}", self.saves, if breaks { "FAIL" } else { "good" }));
            }
            Act::Touch(file) => self.sh(&format!("touch -c {file}")),
            Act::Experiment(file) => {
                let old = self.project.outside("old").display().to_string();
                self.sh(&format!("cp -p {file} {old}; sed -i '1s/.*/person just once/' {file}"));
                self.act_on_build("make -s");
                self.sh(&format!("mv {old} {file}"));
            }
            Act::Build => self.act_on_build("make -s"),
            Act::Clean => self.act_on_build("make -s clean"),
            Act::Commit => self.sh(COMMIT),
            Act::Stash(committed) => {
                committed.inspect(|files| self.sh(&format!("git commit --allow-empty -m work -- '{files}'")));
                self.sh("git stash");
                self.has_stash = true;
            }
            Act::Pop => {}
        }
    }

    fn sh(&self, script: &str) {
        self.project.sh(script);
    }

    /// It may fail, if a run removes a source meanwhile.
    fn act_on_build(&self, command: &str) {
        self.sh(&format!("{command} || true"));
        // To make, a source that is saved in the same tick is no newer than the build.
        std::thread::sleep(TICK);
    }

    fn save(&mut self, file: &'static str, how: Saving, line: String) {
        let (path, mut text) = (self.project.workspace.join(file), String::new());
        let mut open = File::options().read(true).write(true).create(true).truncate(false).open(&path).unwrap();
        open.read_to_string(&mut text).unwrap();
        text = format!("{line}\n{}", text.split_once('\n').map_or("", |(_, rest)| rest));
        match how {
            Saving::InPlace => open.write_all_at(text.as_bytes(), 0).unwrap(),
            Saving::Truncating => {
                drop(open);
                fs::write(path, text).unwrap();
            }
            Saving::Renaming => {
                drop(open);
                let draft = path.with_extension("swp");
                fs::write(&draft, text).and_then(|()| fs::rename(draft, path)).unwrap();
            }
        }
        self.lines.insert(file, line);
    }
}

/// Repeats `step` on another thread for as long as `work` takes.
pub fn beside<T>(mut step: impl FnMut() + Send, work: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = Stop(&is_over);
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                step();
                std::thread::sleep(Duration::from_millis(3));
            }
        });
        work()
    })
}
