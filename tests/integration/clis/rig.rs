//! A scratch project whose one pool is a real CLI, signed in to a mock model.

use std::{fs, ops::Deref, path::PathBuf};

use serde_json::{Value, json};

use super::mock::Mock;
use crate::support::{Project, Ran, write};

/// Makes an ignored test of each function, for each CLI.
macro_rules! for_each_cli {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            $crate::clis::rig::for_each_cli!(@each $test: claude Claude, codex Codex, gemini Gemini, opencode OpenCode);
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
    Gemini,
    OpenCode,
}

impl Cli {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::OpenCode];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// A folder that it may write, below the home folder.
    pub fn state(self) -> &'static str {
        match self {
            Self::Claude => ".claude",
            Self::Codex => ".codex",
            Self::Gemini => ".gemini",
            Self::OpenCode => ".local/share/opencode",
        }
    }

    /// Its main settings file, below the home folder.
    pub fn settings(self) -> &'static str {
        match self {
            Self::Claude => ".claude/settings.json",
            Self::Codex => ".codex/config.toml",
            Self::Gemini => ".gemini/settings.json",
            Self::OpenCode => ".config/opencode/opencode.json",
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
        let path = format!("{}:{clis}", project.bin.display());
        let mut rig = Self { cli, model, project: project.with_env("PATH", &path) };
        rig.sign_in();
        // These two take seconds to probe, so only the tests that ask for it wait for that.
        if matches!(cli, Cli::Gemini | Cli::OpenCode) {
            skip_probes(&rig, &cli.name());
        }
        rig
    }

    /// As its user would have, with the mock in the place of the vendor.
    pub fn sign_in(&mut self) {
        let (url, state) = (&self.model.url, self.in_home(self.cli.state()));
        let (pool, settings) = match self.cli {
            Cli::Claude => {
                self.project.env.insert("CLAUDE_CODE_OAUTH_TOKEN".into(), LOGIN.into());
                (format!("env.ANTHROPIC_BASE_URL = '{url}'"), "{}".into())
            }
            Cli::Codex => {
                write(&state.join("auth.json"), json!({ "OPENAI_API_KEY": LOGIN }).to_string());
                let provider = format!("name = 'mock'\nbase_url = '{url}/v1'\nrequires_openai_auth = true");
                (String::new(), format!("model_provider = 'mock'\n[model_providers.mock]\n{provider}\n"))
            }
            // A Google login is checked with Google at each start, so this one has none.
            Cli::Gemini => {
                (format!("base_url = '{url}'\ntier = 3"), json!({ "general": { "maxAttempts": 2 } }).to_string())
            }
            Cli::OpenCode => {
                write(&state.join("auth.json"), json!({ "mock": { "type": "api", "key": LOGIN } }).to_string());
                self.sh("cd; mkdir -p .cache/opencode/bin .local/state/opencode .local/share/opencode/log .local/share/opencode/repos");
                let mock = json!({
                    "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": format!("{url}/v1") },
                    "models": { "house-pro": {}, "house-flash": { "variants": { "low": { "reasoningEffort": "low" } } } },
                });
                (String::new(), json!({ "model": "mock/house-pro", "provider": { "mock": mock } }).to_string())
            }
        };
        write(&self.in_home(self.cli.settings()), settings);
        self.configure(&pool);
    }

    /// OpenCode can be given a history only with a model's name, which a probe would otherwise find.
    pub fn with_known_model(self) -> Self {
        if self.cli == Cli::OpenCode {
            self.configure("model = 'mock/house-pro'\ntier = 3");
        }
        self
    }

    /// Uses the connector as it is built in.
    pub fn probed(self) -> Self {
        self.sh("rm -rf \"$SWARM_HOME/connectors\"");
        self
    }

    /// Replaces the pool's settings in swarm's config.
    pub fn configure(&self, toml: &str) {
        // Codex has the mock's address in its own settings, which swarm does not read.
        let mock = self.model.url.trim_start_matches("http://");
        let hosts = if self.cli == Cli::Codex { format!("hosts = ['{mock}']") } else { String::new() };
        write(&self.state.join("config.toml"), format!("[pools.{}]\n{hosts}\n{toml}\n", self.cli.name()));
    }

    /// The pool, as `swarm pools` shows it.
    #[track_caller]
    pub fn pool(&self) -> Value {
        let ran = self.swarm(&["pools"]);
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.report[0].clone()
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

/// Replaces a built-in connector by a copy that takes its CLI to be ready for any work.
pub fn skip_probes(project: &Project, cli: &str) {
    let source = fs::read_to_string(project.shipped(&format!("connectors/{cli}.lua"))).unwrap();
    let copy = format!("local it = (function() {source} end)() it.probes, it.inspect, it.tier = nil, nil, 3 return it");
    write(&project.state.join(format!("connectors/{cli}.lua")), copy);
}

/// The credential that the CLI has of its own.
pub const LOGIN: &str = "dummy-login";

/// Options for a call that has the CLI's shell and editing tools.
pub const WRITER: &str = "write = { '**' }, may_skip = true";
