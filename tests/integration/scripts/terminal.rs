//! A run as a person sees it, in an 80 by 24 terminal of tmux.

use std::time::{Duration, Instant};

use crate::support::Project;

struct Window(Project);

impl Window {
    fn open(project: Project, lua: &str) -> Self {
        project.link_tool("tmux").expect("tmux is installed");
        let (window, binary) = (Self(project.with_env("LANG", "C.UTF-8")), Project::binary());
        let line = "trap : INT; \"$0\" script \"$1\"; echo \"exit $?\"; exec cat";
        let command = ["sh", "-c", line, binary.to_str().unwrap(), &window.0.save(lua)];
        window.tmux(&[&["new-session", "-d", "-x", "80", "-y", "24"][..], &command].concat());
        window
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let mut command = self.0.command("tmux");
        command.args(["-f", "/dev/null", "-S"]).arg(self.0.outside("tmux")).args(arguments);
        String::from_utf8_lossy(&command.output().unwrap().stdout).into()
    }

    fn type_line(&self, text: &str) {
        self.tmux(&["send-keys", text, "Enter"]);
    }

    /// Waits until the screen shows `words`, and gives all of it.
    #[track_caller]
    fn see(&self, words: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            let screen = self.tmux(&["capture-pane", "-p", "-J"]);
            if screen.contains(words) {
                return screen;
            }
            assert!(Instant::now() < deadline, "the screen never showed `{words}`:\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn real_tools_progress_is_live_and_a_second_interrupt_skips_the_grace_period() {
    let lua = r#"swarm.phase('Build') swarm.exec { 'true' }
        swarm.map({ 1, 2, 3 }, function() swarm.exec { 'sh', '-c', 'trap "" TERM; sleep 600' } end)"#;
    let window = Window::open(Project::new(), lua);
    window.see("Build · 3 running · 1 done");
    window.type_line("stray");
    window.tmux(&["send-keys", "C-c"]);
    window.see("interrupt again");
    window.tmux(&["send-keys", "C-c"]);
    let screen = window.see("exit 130");
    assert!(screen.contains("swarm resume ") && screen.matches("#2 exec").count() == 1, "{screen}");
    assert!(screen.starts_with("running test") && !screen.contains("3 running"), "{screen}");
}

#[test]
#[ignore = "needs tmux"]
fn real_tools_grants_questions_and_approvals_are_settled_at_the_prompt_or_elsewhere() {
    let lua = "swarm.workflow { allow = { network = true }, gates = { ship = { approval = 'Ship it?' } } }
        local colour = swarm.ask('Colour?', { choices = { 'red', 'blue' } })
        local size = swarm.ask('Size?', { default = 'large' })
        print('chose ' .. colour .. ' ' .. size .. ' ' .. swarm.ask('Name?'))";
    let window = Window::open(Project::new(), lua);
    window.see("Grant that? [y/N]");
    window.type_line("y");
    window.see("Choose from");
    window.type_line("blue");
    window.see("(Enter for \"large\")");
    window.type_line("");
    window.see("Name?");
    let id = window.0.swarm(&["runs", "show", "last"]).report["waiting"][0]["id"].to_string();
    assert_eq!(window.0.swarm(&["answer", "last", &id, "Ada"]).code, Some(0));
    window.see("chose blue large Ada");
    window.see("Approve?");
    window.type_line("yes");
    assert!(window.see("exit 0").contains("verified run "));
}

#[test]
#[ignore = "needs tmux"]
fn real_tools_no_color_leaves_colours_out() {
    for (project, coloured) in [(Project::new(), true), (Project::new().with_env("NO_COLOR", "1"), false)] {
        let window = Window::open(project, r"swarm.phase('Build') print('\27[31mred\27[2J')");
        assert!(window.see("exit 0").contains(r"red\u{1b}[2J"));
        let screen = window.tmux(&["capture-pane", "-p", "-e"]);
        assert_eq!(screen.contains("\x1b[36m"), coloured, "{screen:?}");
    }
}
