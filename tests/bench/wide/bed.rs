//! A scratch workspace, home and store, and the metered commands that run in them.

use std::{
    cell::Cell,
    ffi::OsStr,
    fs::{File, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    library,
    meter::{self, Cost},
    row::Way,
};

/// Only these can be found, so no agent CLI of the machine's is ever started.
const TOOLS: [&str; 13] =
    ["cat", "git", "head", "ls", "mkdir", "paste", "sed", "seq", "sh", "sleep", "split", "true", "wc"];

pub const CONFIG: &str = "max_agents = 100000\nallow = ['external:true']\n";

/// Any line that is not an activity is the answer.
const CONNECTOR: &str = r#"return { command = { "stub" }, tier = 3, parse = function(line)
  local event = line:find('^{"type"') and json.decode(line)
  return event and { event } or { { type = "answer", text = line }, { type = "done" } }
end }"#;

pub struct Bed {
    pub size: u64,
    /// Processes at once, for the scripts that `script` makes.
    pub concurrency: u64,
    pub copy_views: bool,
    pub swarm: PathBuf,
    top: TempDir,
    keep: bool,
    spent: Cell<Cost>,
    background: Option<Child>,
}

impl Bed {
    pub fn new(swarm: &Path, size: u64, keep: bool) -> Result<Self> {
        let (swarm, top) = (fs_err::canonicalize(swarm)?, tempfile::Builder::new().disable_cleanup(keep).tempdir()?);
        let (spent, background) = Default::default();
        let bed = Self { size, concurrency: 8, copy_views: false, swarm, top, keep, spent, background };
        ["bin", "home", "work"].into_iter().try_for_each(|folder| fs_err::create_dir(bed.top.path().join(folder)))?;
        let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        for tool in TOOLS {
            let found = folders.iter().map(|folder| folder.join(tool)).find(|file| file.is_file());
            symlink(found.with_context(|| format!("`{tool}` is not on PATH"))?, bed.path("../bin").join(tool))?;
        }
        bed.write("../state/config.toml", CONFIG)?;
        bed.write("../state/connectors/stub.lua", CONNECTOR)?;
        bed.agent("echo 42")?;
        Ok(bed)
    }

    /// From the workspace.
    pub fn path(&self, name: &str) -> PathBuf {
        self.top.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
        let path = self.path(name);
        path.parent().map(fs_err::create_dir_all).transpose()?;
        Ok(fs_err::write(path, text)?)
    }

    /// One file for each unit of size, a hundred to a folder, from `src/0/0` on.
    pub fn sources(&self, text: &str) -> Result<()> {
        (0..self.size).try_for_each(|number| self.write(&format!("src/{}/{number}", number / 100), text))
    }

    pub fn entries(&self, folder: &str) -> Result<u64> {
        Ok(fs_err::read_dir(self.path(folder))?.count() as u64)
    }

    /// What every agent does: shell lines, which have `$prompt`, and the size as `$n`.
    pub fn agent(&self, lines: &str) -> Result<()> {
        self.write("../bin/stub", format!("#!/bin/sh\nn={}\nprompt=$(cat)\n{lines}\n", self.size))?;
        Ok(fs_err::set_permissions(self.path("../bin/stub"), Permissions::from_mode(0o755))?)
    }

    fn script(&self, body: &str) -> String {
        let limits = format!("{{ agents = 100000, concurrency = {} }}", self.concurrency);
        let allow = "local ALLOW = { write = { '**' }, external = { 'true' } }";
        format!("{allow}\nswarm.workflow {{ allow = ALLOW, limits = {limits} }}\nlocal n = {}\n{body}\n", self.size)
    }

    /// Saves the workflow `bench`. Beside `n`, it has that many numbers as `items`, and `sum` for a list of numbers.
    pub fn workflow(&self, body: &str) -> Result<()> {
        let items = "local items = {}\nfor i = 1, n do items[i] = i end";
        let sum = "local function sum(list) local total = 0 for _, v in ipairs(list) do total = total + v end return total end";
        self.write("workflows/bench.lua", self.script(&format!("{items}\n{sum}\n{body}")))
    }

    /// Runs a script that has the size as `n`, and gives its report.
    pub fn lua(&self, body: &str) -> Result<Value> {
        self.write("../outer.lua", self.script(body))?;
        self.json(&["script", "../outer.lua"])
    }

    pub fn json(&self, words: &[impl AsRef<OsStr>]) -> Result<Value> {
        Ok(serde_json::from_str(&self.output(self.metered(&self.swarm)?.arg("--json").args(words))?)?)
    }

    pub fn text(&self, words: &[impl AsRef<OsStr>]) -> Result<String> {
        self.output(self.metered(&self.swarm)?.args(words))
    }

    pub fn library(&self, words: &[impl AsRef<OsStr>]) -> Result<Value> {
        Ok(serde_json::from_str(
            &self.output(self.metered(&std::env::current_exe()?)?.arg(library::FLAG).args(words))?,
        )?)
    }

    pub fn git(&self, words: &[&str]) -> Result<String> {
        let author = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"];
        self.output(self.metered(Path::new("git"))?.args(author).args(words))
    }

    /// Starts `bench`, which goes on for as long as the bed lasts at most.
    pub fn start(&mut self) -> Result<()> {
        let mut command = self.command(&self.swarm);
        self.background = Some(command.args(["script", "bench"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        Ok(())
    }

    pub fn is_running(&mut self) -> bool {
        self.background.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }

    fn command(&self, program: &Path) -> Command {
        let (mut command, top) = (Command::new(program), self.top.path());
        command.current_dir(top.join("work")).stdin(Stdio::null()).env_clear();
        command.envs([("HOME", top.join("home")), ("SWARM_HOME", top.join("state")), ("PATH", top.join("bin"))]);
        command.envs(self.copy_views.then_some(("SWARM_VIEWS", "copy")));
        command
    }

    /// Once it has ended, `last_cost` gives what it took.
    pub fn metered(&self, program: &Path) -> Result<Command> {
        let mut command = self.command(&std::env::current_exe()?);
        command.arg(meter::FLAG).arg(self.path("../cost")).arg(program).stderr(File::create(self.path("../stderr"))?);
        Ok(command)
    }

    pub fn last_cost(&self) -> Result<Cost> {
        Ok(serde_json::from_slice(&fs_err::read(self.path("../cost"))?)?)
    }

    pub fn spend(&self, cost: Cost) {
        self.spent.set(self.spent.get().then(cost));
    }

    /// A run's exit code is 0 only if it has succeeded.
    fn output(&self, command: &mut Command) -> Result<String> {
        let status = command.stdout(File::create(self.path("../stdout"))?).status()?;
        let (stdout, stderr) = (fs_err::read_to_string(self.path("../stdout"))?, fs_err::read(self.path("../stderr"))?);
        ensure!(status.success(), "{stdout:.1000}\n{}", swarm::model::tail(&stderr));
        self.spend(self.last_cost()?);
        Ok(stdout)
    }

    pub fn cost_of(&self, way: &Way) -> Result<(u64, Cost)> {
        // Otherwise the first sync of the sample would pay for what was written before it.
        rustix::fs::syncfs(File::open(self.top.path())?)?;
        self.spent.take();
        Ok((way(self)?, self.spent.take()))
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        if let Some(mut child) = self.background.take() {
            let _ = (child.kill(), child.wait());
        }
        if self.keep {
            eprintln!("kept {}", self.top.path().display());
        } else {
            // Overlays leave folders that not even their owner may enter.
            let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(self.path("../state")).status();
        }
    }
}
