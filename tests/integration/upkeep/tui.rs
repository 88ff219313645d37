//! `swarm tui`, in an 80 by 24 terminal of tmux.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::{HOSTILE, WRITES, ask, begin};
use crate::support::Project;

pub struct Window<'a>(&'a Project);

impl<'a> Window<'a> {
    /// Afterwards the shell says how the TUI exited, and whether it left the terminal's modes as they were.
    pub fn open(project: &'a Project, variables: &str) -> Self {
        project.link_tool("tmux");
        project.link_tool("stty");
        let line = format!(
            r#"modes=$(stty -g); {variables} sh -c 'echo $$ > ~/pid; exec "$0" tui' "$0"; code=$?
            test "$modes" = "$(stty -g)" && echo "restored after $code"; exec cat"#
        );
        let (window, binary) = (Self(project), Project::binary());
        window.tmux(&["new-session", "-d", "-x", "80", "-y", "24", "sh", "-c", &line, binary.to_str().unwrap()]);
        window
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let mut command = self.0.command("tmux");
        command.env("LANG", "C.UTF-8").args(["-f", "/dev/null", "-S"]).arg(self.0.outside("tmux")).args(arguments);
        String::from_utf8_lossy(&command.output().unwrap().stdout).into()
    }

    /// Presses the keys, and waits until the screen shows `words`.
    #[track_caller]
    pub fn press(&self, keys: &[&str], words: &str) -> String {
        keys.iter().for_each(|key| drop(self.tmux(&["send-keys", key])));
        let deadline = Instant::now() + Duration::from_secs(20);
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if screen.contains(words) {
                return screen;
            }
            assert!(Instant::now() < deadline, "the screen never showed `{words}`:\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    fn is_restored(&self, code: u8) {
        self.press(&[], &format!("restored after {code}"));
        assert_eq!(self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
    }
}

impl Drop for Window<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn real_tools_the_tui_shows_live_work_follows_a_resize_and_cancels() {
    let project = Project::new().with_agent("bot", &format!("printf 'reading {HOSTILE}\\n'; sleep 600"));
    ask(&project, &["pools", "meter", "bot", "week", "40"]);
    let run = begin(
        &project,
        &format!("{WRITES}swarm.phase('Work') swarm.fs.write('a', 'new line') swarm.agent('think')"),
        &[],
        2,
    );
    let window = Window::open(&project, "");
    // A capture can show half a frame, so each part is waited for.
    for words in ["bot: reading", "== Work", "running #2 agent think", "bot 1 in flight", "████░░░░░░  40%", "q quit"]
    {
        window.press(&[], words);
    }
    assert!(window.tmux(&["capture-pane", "-p", "-e"]).contains("\x1b[38;5;"));
    window.press(&["Tab", "l"], r"│reading \u{1b}[2J");
    assert!(!window.tmux(&["display", "-p", "#{pane_title}"]).contains("owned"));
    window.press(&["Up", "d"], "+new line");
    for (width, height) in [("10", "3"), ("120", "40")] {
        window.tmux(&["resize-window", "-x", width, "-y", height]);
    }
    window.press(&[], &format!("{}╯", "─".repeat(80)));
    window.press(&["Tab", "c"], "Stop run");
    window.press(&["y"], "cancelled");
    run.wait().expect("cancelled");
    window.press(&["q"], "");
    window.is_restored(0);
}

#[test]
#[ignore = "needs tmux"]
fn real_tools_the_tui_answers_approves_and_resumes() {
    let project = Project::new();
    let script = "swarm.workflow { gates = { ship = { approval = 'Ship it?' } } } return swarm.ask('Colour?')";
    project.script(script).expect("paused");
    let window = Window::open(&project, "NO_COLOR=1");
    window.press(&[], "needs you");
    assert!(!window.tmux(&["capture-pane", "-p", "-e"]).contains("\x1b[38;5;"));
    window.press(&["a", "quartz", "Enter"], "r resumes");
    window.press(&["r"], "Ship it?");
    window.press(&[], "test paused");
    window.press(&["a", "y", "Enter"], "r resumes");
    window.press(&["r"], "test verified");
    assert_eq!(ask(&project, &["runs", "show", "last"])["report"]["value"], "quartz");
}

#[test]
#[ignore = "needs tmux"]
fn real_tools_the_tui_restores_the_terminal_after_a_signal() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT] {
        let project = Project::new();
        let window = Window::open(&project, "");
        window.press(&[], "No runs yet");
        let pid = std::fs::read_to_string(project.home.join("pid")).unwrap().trim().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
        window.is_restored(130);
    }
}

#[test]
#[ignore = "needs tmux and a debug build"]
fn real_tools_the_tui_restores_the_terminal_after_a_panic() {
    Window::open(&Project::new(), "SWARM_CRASH_AT=tui").is_restored(101);
}

#[test]
fn the_tui_refuses_without_a_terminal() {
    assert!(Project::new().plain(&["tui"]).stderr.contains("needs a terminal"));
}
