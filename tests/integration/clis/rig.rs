//! A scratch project whose one pool is a real CLI, signed in to a mock model.

use std::{fs, ops::Deref, path::PathBuf};

use serde_json::Value;

use super::mock::Mock;
use crate::support::{Project, Ran, write};

/// Makes an ignored test of each function, for each CLI.
macro_rules! for_each_cli {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            $crate::clis::rig::for_each_cli!(@each $test: claude Claude, codex Codex);
        }
    )*};
    (@each $test:ident: $($name:ident $cli:ident),*) => {$(
        #[test]
        #[ignore = "needs the real CLI; run .ci/real-clis"]
        fn $name() {
            super::$test($crate::clis::rig::Rig::new($crate::clis::rig::Cli::$cli));
        }
    )*};
}
pub(super) use for_each_cli;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cli {
    Claude,
    Codex,
}

impl Cli {
    pub const ALL: [Self; 2] = [Self::Claude, Self::Codex];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// A folder that it may write, below the home folder.
    pub fn state(self) -> &'static str {
        match self {
            Self::Claude => ".claude",
            Self::Codex => ".codex",
        }
    }

    /// Its main settings file, below the home folder.
    pub fn settings(self) -> &'static str {
        match self {
            Self::Claude => ".claude/settings.json",
            Self::Codex => ".codex/config.toml",
        }
    }
}

pub struct Rig {
    pub cli: Cli,
    pub model: Mock,
    pub project: Project,
}

impl Deref for Rig {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Rig {
    pub fn new(cli: Cli) -> Self {
        let clis = std::env::var("SWARM_TEST_CLIS").expect("run these tests with .ci/real-clis");
        let interfaces = fs::read_to_string("/proc/net/dev").unwrap();
        assert_eq!(interfaces.matches(':').count(), 1, "a real CLI must have no network but loopback");
        let (project, model) = (Project::new(), Mock::start());
        let (path, url) = (format!("{}:{clis}", project.bin.display()), &model.url);
        let project = project.with_env("PATH", &path).with_config(&format!("[pools.{}]", cli.name()));
        let (project, settings) = match cli {
            Cli::Claude => (
                project.with_env("ANTHROPIC_BASE_URL", url).with_env("CLAUDE_CODE_OAUTH_TOKEN", "dummy-login"),
                "{}".into(),
            ),
            Cli::Codex => (
                project.with_env("CODEX_API_KEY", "dummy-key"),
                format!(
                    "model_provider = 'mock'\n\
                     [model_providers.mock]\nname = 'mock'\nbase_url = '{url}/v1'\nrequires_openai_auth = true\n"
                ),
            ),
        };
        write(&project.home.join(cli.settings()), settings);
        Self { cli, model, project }
    }

    pub fn on_copy_views(&self) -> bool {
        self.env.get("SWARM_VIEWS").is_some_and(|kind| kind == "copy")
    }

    pub fn in_home(&self, path: &str) -> PathBuf {
        self.home.join(path)
    }

    /// Runs a script that may write anything, and pauses where it would wait.
    pub fn run(&self, body: &str) -> Ran {
        self.script_with(&format!("swarm.workflow {{ allow = {{ write = {{ '**' }} }} }}\n{body}"), &["--no-wait"])
    }

    /// Makes one call that must succeed, with `options` as the fields of a Lua table, and gives its text.
    #[track_caller]
    pub fn ask(&self, prompt: &str, options: &str) -> Value {
        self.run(&format!("return swarm.agent([==[{prompt}]==], {{ {options} }}).text")).value()
    }
}

/// Options for a call that has the CLI's shell and editing tools.
pub const WRITER: &str = "write = { '**' }, may_skip = true";
