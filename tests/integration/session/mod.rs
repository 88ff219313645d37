//! Conversations across pools, quotas and crashes, with a shell script for a CLI that keeps a history.

pub mod codecs;
mod commands;
mod continuing;
mod launching;
mod reading;
mod recovering;
pub mod samples;
mod siblings;

use std::path::PathBuf;

use crate::support::{Project, write};

const CONNECTOR: &str = r#"
return {
  command = { "NAME" }, family = "NAME", state = { "~/.NAME" }, controls = { "session" }, instructions = { "RULES" },
  signatures = { quota = { "out of quota" } },
  launch = function(call)
    return { args = { call.session_file or "/dev/null" }, stdin = json.encode { type = "user", text = call.preamble .. call.prompt } .. "\n" }
  end,
  parse = function(line) return { json.decode(line) } end,
  history = function(id) return id .. ".jsonl" end,
}"#;

/// Its native format is the neutral one.
const CODEC: &str = r#"
return {
  recognises = function(start) return start:sub(1, 1) == "{" end,
  read = function(line) return json.decode(line) and { json.decode(line) } end,
  write = function(messages, target)
    local lines = {}
    local function add(event) lines[#lines + 1] = json.encode(event) .. "\n" end
    for _, message in ipairs(messages) do
      if message.text then add { type = message.role, text = message.text } end
      for _, call in ipairs(message.calls) do
        add { type = "tool_call", id = call.id, name = call.name, input = call.arguments }
        add { type = "tool_result", id = call.id, text = call.result, failed = call.failed }
      end
    end
    return { id = target.id, path = target.id .. ".jsonl", text = table.concat(lines) }
  end,
  open = function(id) return { "NAME", "--resume", id } end,
}"#;

const PREAMBLE: &str = r#"
id=$(cat /proc/sys/kernel/random/uuid); log=~/.NAME/$id.jsonl; cat "$1" - > "$log"; cp "$log" ~/.NAME/last-request
echo '{"type":"session","id":"'$id'"}'
tool() { echo '{"type":"tool_call","id":"1","name":"sh","input":"x"}' >> "$log"; sh -c "$1"; echo '{"type":"tool_result","id":"1","text":"'"$2"'","failed":true}' >> "$log"; }
hang() { echo '{"type":"activity","text":"waiting"}'; sleep 600; }
say() { echo '{"type":"assistant","text":"'"$1"'"}' >> "$log"; printf '{"type":"answer","text":"%s"}\n{"type":"done"}\n' "$1"; }
"#;

impl Project {
    /// In `body`, `tool COMMAND RESULT` and `say TEXT` act and add to the history, which is at `$log`. `hang` never returns.
    fn with_historian(self, name: &str, body: &str) -> Self {
        write(&self.state.join(format!("connectors/{name}.lua")), CONNECTOR.replace("NAME", name));
        write(&self.state.join(format!("connectors/codecs/{name}.lua")), CODEC.replace("NAME", name));
        self.with_program(name, &(PREAMBLE.replace("NAME", name) + body))
    }

    /// Each event that the CLI was last given, as `type:text`.
    fn last_request(&self, name: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.home.join(format!(".{name}/last-request"))).unwrap();
        let event = |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap();
        let brief = |event: serde_json::Value| {
            format!("{}:{:.20}", event["type"].as_str().unwrap(), event["text"].as_str().unwrap_or_default())
        };
        text.lines().map(event).map(brief).collect()
    }

    fn histories(&self, name: &str) -> Vec<PathBuf> {
        let files = std::fs::read_dir(self.home.join(format!(".{name}"))).unwrap().map(|entry| entry.unwrap().path());
        files.filter(|file| file.extension().is_some_and(|extension| extension == "jsonl")).collect()
    }
}
