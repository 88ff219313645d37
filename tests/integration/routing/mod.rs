//! Pools, selection, judging, reviews and usage, with shell scripts for CLIs.

mod commands;
mod judging;
mod reviews;
mod selection;
mod setbacks;
mod usage;

use crate::support::{Project, write};

/// A connector with every control. Its CLI prints events as JSON lines, and gets the call as JSON on stdin.
const RICH: &str = r#"
return {
  command = { "NAME" }, family = "NAME", tier = 2, state = { "~/.NAME" }, keys = { "RICH_KEY" },
  controls = { "tools", "model", "effort", "session" }, cumulative = { "cost" }, instructions = { "RULES.md" },
  probes = { about = { args = { "--about" } } },
  inspect = function(outputs) return json.decode(outputs.about.stdout) or {} end,
  launch = function(call) return { stdin = json.encode(call) } end,
  parse = function(line) return { json.decode(line) } end,
}"#;

const MODELS: &str = r#"{"version":"1.0","signed_in":true,"models":[{"name":"big","tier":3},{"name":"mid","tier":2,"default":true},{"name":"nosy","tier":1,"retains_data":true},{"name":"small","tier":1}]}"#;

impl Project {
    /// `about` is what its probe prints. In `body`, `$call` is the call, and `say` gives an answer.
    fn with_rich_agent(self, name: &str, about: &str, body: &str) -> Self {
        write(&self.state.join(format!("connectors/{name}.lua")), RICH.replace("NAME", name));
        let say = r#"say() { printf '{"type":"answer","text":"%s"}\n{"type":"done"}\n' "$1"; }"#;
        let log = format!("call=$(cat); printf '%s\\n' \"$call\" >> ~/.{name}/calls");
        self.with_program(
            name,
            &format!("if [ \"$1\" = --about ]; then echo '{about}'; exit; fi\n{say}\n{log}\n{body}"),
        )
    }

    /// The lines of `~/.NAME/calls`.
    fn sent_to(&self, name: &str) -> Vec<String> {
        std::fs::read_to_string(self.home.join(format!(".{name}/calls")))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }

    fn with_echoes(self, names: &[&str]) -> Self {
        names
            .iter()
            .fold(self, |project, name| project.with_agent(name, &format!("echo >> ~/.{name}/calls; echo from {name}")))
    }

    fn meter(&self, pool: &str, window: &str, percent: &str, resets_in: &str) {
        assert_eq!(self.swarm(&["pools", "meter", pool, window, percent, "--resets-in", resets_in]).code, Some(0));
    }
}
