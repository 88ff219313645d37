//! A scratch project, and the binary run in it with nothing of the real user's.

#![allow(dead_code)]

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;

/// `PATH` holds these alone, so that no agent CLI of the machine's can be found.
const TOOLS: &str = "awk basename bash cat chmod cmp cp cut date dd dirname echo env false find git grep head id kill \
    ln ls mkdir mkfifo mktemp mv printf pwd readlink rm rmdir sed seq setsid sh sleep sort stat tail tee test touch tr true \
    truncate uname uniq wc xargs yes";

pub struct Project {
    root: tempfile::TempDir,
    /// Under `/tmp`, with a space in its name.
    pub workspace: PathBuf,
    pub home: PathBuf,
    /// `SWARM_HOME`.
    pub state: PathBuf,
    pub bin: PathBuf,
    pub env: BTreeMap<String, String>,
}

impl Project {
    pub fn new() -> Self {
        let root = tempfile::Builder::new().prefix("swarm-test-").tempdir_in("/tmp").unwrap();
        let [workspace, home, state, bin] = ["work space", "home", "state", "bin"].map(|name| root.path().join(name));
        [&workspace, &home, &state, &bin].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        let paths = [("HOME", &home), ("SWARM_HOME", &state), ("PATH", &bin)];
        let mut env: BTreeMap<_, _> = paths.map(|(name, dir)| (name.into(), dir.display().to_string())).into();
        env.extend(std::env::var("SWARM_TEST_VIEWS").map(|kind| ("SWARM_VIEWS".into(), kind)));
        fs::write(
            home.join(".gitconfig"),
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        )
        .unwrap();
        let project = Self { root, workspace, home, state, bin, env };
        TOOLS.split_whitespace().for_each(|tool| drop(project.link_tool(tool)));
        project
    }

    /// Puts one of the system's programs on `PATH`, and gives its place.
    pub fn link_tool(&self, name: &str) -> Option<PathBuf> {
        let real = ["/usr/bin", "/bin"].iter().map(|dir| Path::new(dir).join(name)).find(|path| path.exists())?;
        std::os::unix::fs::symlink(&real, self.bin.join(name)).ok().map(|()| real)
    }

    /// A place beside the workspace.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn with(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(path, content);
        self
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn with_config(self, toml: &str) -> Self {
        write(&self.state.join("config.toml"), toml);
        self
    }

    /// A shell script on `PATH`.
    pub fn with_program(self, name: &str, body: &str) -> Self {
        // Written by another process: a descriptor open here could leak into a fork, and make the file busy.
        // The name may be a link to one of the system's tools, which must not be written through.
        let script = "rm -f \"$2\" && printf '#!/bin/sh\\n%s\\n' \"$1\" > \"$2\" && chmod +x \"$2\"";
        assert!(
            self.command("sh").args(["-c", script, "sh", body]).arg(self.bin.join(name)).status().unwrap().success()
        );
        self
    }

    /// A pool whose CLI is a shell script: the prompt is its stdin and the answer its stdout. It may write `~/.NAME`.
    pub fn with_agent(self, name: &str, body: &str) -> Self {
        let signatures = "{ auth = { 'not logged in' }, quota = { 'usage limit reached' } }";
        let connector = format!(
            "return {{ command = {{ '{name}' }}, family = '{name}', tier = 3, state = {{ '~/.{name}' }}, signatures = {signatures} }}"
        );
        write(&self.state.join(format!("connectors/{name}.lua")), connector);
        self.with_program(name, body)
    }

    pub fn committed(self) -> Self {
        self.sh("git init -q && git add -A && git commit -q --allow-empty -m first");
        self
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        write(&self.workspace.join(path), content);
    }

    /// None if there is no such file.
    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.workspace.join(path)).ok()
    }

    /// The mode and bytes of everything in the workspace, `.git` included.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let (mut found, mut folders) = (BTreeMap::new(), vec![self.workspace.clone()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let meta = path.symlink_metadata().unwrap();
                let bytes =
                    fs::read_link(&path).map(|target| target.into_os_string().into_vec()).or_else(|_| fs::read(&path));
                found.insert(
                    path.strip_prefix(&self.workspace).unwrap().into(),
                    (meta.permissions().mode(), bytes.unwrap_or_default()),
                );
                folders.extend(meta.is_dir().then_some(path));
            }
        }
        found
    }

    /// Any program, in the workspace and the scratch environment.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.workspace).stdin(Stdio::null());
        command
    }

    /// Runs a shell command that must succeed, and gives its stdout.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    pub fn binary() -> PathBuf {
        std::env::var_os("SWARM_TEST_BINARY").map_or(env!("CARGO_BIN_EXE_swarm").into(), Into::into)
    }

    /// The path of a file of this repository.
    pub fn shipped(&self, path: &str) -> String {
        format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
    }

    /// Saves a script outside the workspace, always under the same name, and gives its path.
    pub fn save(&self, lua: &str) -> String {
        write(&self.outside("scripts/test.lua"), lua);
        self.outside("scripts/test.lua").display().to_string()
    }

    pub fn script(&self, lua: &str) -> Ran {
        self.script_with(lua, &[])
    }

    pub fn script_with(&self, lua: &str, flags: &[&str]) -> Ran {
        self.swarm(&[&["script", &self.save(lua)], flags].concat())
    }

    pub fn resume(&self, flags: &[&str]) -> Ran {
        self.swarm(&[&["resume", "last"], flags].concat())
    }

    /// With `--json`.
    pub fn swarm(&self, arguments: &[&str]) -> Ran {
        self.start(arguments).wait()
    }

    /// Without `--json`.
    pub fn plain(&self, arguments: &[&str]) -> Ran {
        self.command(Self::binary()).args(arguments).output().unwrap().into()
    }

    /// With `--json`, in the background.
    pub fn start(&self, arguments: &[&str]) -> Started {
        let mut command = self.command(Self::binary());
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new_in(self.root.path()).unwrap());
        command.arg("--json").args(arguments).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Started { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// The last run's effects, as `swarm runs show` gives them.
    pub fn effects(&self) -> Vec<Value> {
        self.swarm(&["runs", "show", "last"]).report["effects"].as_array().cloned().unwrap_or_default()
    }

    /// The command lines of the live processes that have this project's `HOME`.
    pub fn processes(&self) -> Vec<String> {
        // In a copy view, a job has a home folder in the store.
        let marker = format!("HOME={}/", self.root.path().display());
        let text = |path: PathBuf| {
            fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).unwrap_or_default()
        };
        let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        all.filter(|process| text(process.join("environ")).contains(&marker))
            .map(|process| text(process.join("cmdline")).replace('\0', " "))
            .collect()
    }

    pub fn on_copy_views(&self) -> bool {
        self.env.get("SWARM_VIEWS").is_some_and(|kind| kind == "copy")
    }

    /// How many of swarm's own helping processes are left. They have no environment, and end just after their host.
    pub fn keepers(&self) -> usize {
        let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        all.filter(|process| fs::read(process.join("comm")).is_ok_and(|name| name == b"keeper\n"))
            .filter(|process| process.join("cwd").read_link().is_ok_and(|folder| folder.starts_with(self.root.path())))
            .count()
    }
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[track_caller]
pub fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Killed when dropped, so that a failing test leaves nothing running.
pub struct Started {
    child: Child,
    stdout: tempfile::NamedTempFile,
    stderr: tempfile::NamedTempFile,
}

impl Started {
    pub fn threads(&self) -> impl Iterator<Item = fs::DirEntry> {
        fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap().flatten()
    }

    /// Of each of its threads.
    pub fn children(&self) -> Vec<rustix::process::Pid> {
        let lists: String =
            self.threads().filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
        lists.split_whitespace().filter_map(|pid| rustix::process::Pid::from_raw(pid.parse().ok()?)).collect()
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stderr_so_far(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    pub fn wait(mut self) -> Ran {
        let status = self.child.wait().unwrap();
        Output { status, stdout: fs::read(&self.stdout).unwrap(), stderr: fs::read(&self.stderr).unwrap() }.into()
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Ran {
    /// None after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Stdout as JSON, or null.
    pub report: Value,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: output.status.code(), report: serde_json::from_str(&stdout).unwrap_or_default(), stdout, stderr }
    }
}

impl Ran {
    /// Checks the status, and the exit code that goes with it.
    #[track_caller]
    pub fn expect(self, status: &str) -> Self {
        let code = match status {
            "verified" | "finished" => 0,
            "failed" => 1,
            "refused" => 2,
            "paused" => 3,
            _ => 130,
        };
        assert_eq!(
            (self.report["status"].as_str(), self.code),
            (Some(status), Some(code)),
            "\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// What a script without gates returned.
    #[track_caller]
    pub fn value(self) -> Value {
        self.expect("finished").report["value"].take()
    }

    /// Checks the error's kind, and that its message holds `words`.
    #[track_caller]
    pub fn error(self, kind: &str, words: &str) -> Self {
        let error = &self.report["error"];
        assert!(
            error["kind"] == kind && error["message"].as_str().is_some_and(|message| message.contains(words)),
            "\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }
}
