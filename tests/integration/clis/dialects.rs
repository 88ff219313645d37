//! The four model APIs, as far as the CLIs need them.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::mock::Request;

/// The tokens that every answer reports.
pub const INPUT: u64 = 700;
pub const CACHED: u64 = 300;
pub const OUTPUT: u64 = 50;

/// The percent used of the five-hour and the weekly window.
pub const USED: [u64; 2] = [25, 60];

/// When those windows reset, in seconds since 1970.
pub static RESETS: LazyLock<[i64; 2]> =
    LazyLock::new(|| [3, 100].map(|hours| jiff::Timestamp::now().as_second() + hours * 3600));

pub enum Turn<'a> {
    Text(&'a str),
    /// Text as the input makes it a free-form tool.
    Tool(&'a str, Value),
}

#[derive(Clone, Copy)]
pub enum Dialect {
    Messages,
    Responses,
    Chat,
    Gemini,
}

/// Codex's own models reach their tools from JavaScript.
fn through_javascript(tool: &str, input: Value) -> Turn<'static> {
    Turn::Tool("exec", format!("text(await tools.{tool}({input}))").into())
}

impl Dialect {
    pub fn of(path: &str) -> Option<Self> {
        match path.split('?').next()?.rsplit(['/', ':']).next()? {
            "messages" => Some(Self::Messages),
            "responses" => Some(Self::Responses),
            "completions" => Some(Self::Chat),
            "streamGenerateContent" => Some(Self::Gemini),
            _ => None,
        }
    }

    pub fn shell(self, request: &Request, command: &str) -> Turn<'static> {
        let input = json!({ "command": command, "description": "A step of the test" });
        match self {
            Self::Messages => Turn::Tool("Bash", input),
            Self::Chat => Turn::Tool("bash", input),
            Self::Gemini => Turn::Tool("run_shell_command", input),
            Self::Responses if request.body.to_string().contains(r#""name":"exec""#) => {
                through_javascript("exec_command", json!({ "cmd": command, "login": false }))
            }
            Self::Responses => Turn::Tool("exec_command", json!({ "cmd": command, "login": false })),
        }
    }

    pub fn create(self, path: &str, line: &str) -> Turn<'static> {
        let content = format!("{line}\n");
        match self {
            Self::Messages => Turn::Tool("Write", json!({ "file_path": path, "content": content })),
            Self::Chat => Turn::Tool("write", json!({ "filePath": path, "content": content })),
            Self::Gemini => Turn::Tool("write_file", json!({ "file_path": path, "content": content })),
            Self::Responses => through_javascript(
                "apply_patch",
                format!("*** Begin Patch\n*** Add File: {path}\n+{content}*** End Patch\n").into(),
            ),
        }
    }

    /// The events of one answer. The first alone is an unfinished one.
    pub fn stream(self, request: &Request, serial: usize, turn: &Turn) -> Vec<Value> {
        let (id, model) = (format!("mock_{serial}"), &request.body["model"]);
        match self {
            Self::Messages => messages(&id, model, turn),
            Self::Responses => responses(&id, turn),
            Self::Chat => chat(&id, turn),
            Self::Gemini => gemini(turn),
        }
    }

    pub fn refusal(self, status: u16) -> Value {
        let (kind, code, message) = match status {
            401 => ("authentication_error", "UNAUTHENTICATED", "Request had invalid authentication credentials."),
            429 => ("rate_limit_error", "RESOURCE_EXHAUSTED", "Slow down."),
            400 => ("invalid_request_error", "INVALID_ARGUMENT", "The request makes no sense."),
            _ => ("api_error", "INTERNAL", "Something broke."),
        };
        match self {
            Self::Gemini => json!({ "error": { "code": status, "status": code, "message": message } }),
            _ => json!({ "type": "error", "error": { "type": kind, "message": message } }),
        }
    }

    pub fn out_of_quota(self) -> Value {
        let mut body = self.refusal(429);
        match self {
            // Its headers tell.
            Self::Messages => {}
            Self::Responses | Self::Chat => {
                body["error"] =
                    json!({ "type": "usage_limit_reached", "message": "None left.", "resets_at": RESETS[0] })
            }
            Self::Gemini => {
                let kind = "type.googleapis.com/google.rpc.QuotaFailure";
                body["error"]["details"] = json!([{ "@type": kind, "violations": [{ "quotaId": "RequestsPerDay" }] }])
            }
        }
        body
    }

    /// Header lines that give the quota windows.
    pub fn meters(self, spent: bool) -> String {
        let used = [if spent { 100 } else { USED[0] }, USED[1]];
        let mut lines = Vec::new();
        match self {
            Self::Messages => {
                let mut field = |text: String| lines.push(format!("anthropic-ratelimit-unified-{text}\r\n"));
                field(format!("status: {}", if spent { "rejected" } else { "allowed" }));
                field("representative-claim: five_hour".into());
                field(format!("reset: {}", RESETS[0]));
                for (index, window) in ["5h", "7d"].into_iter().enumerate() {
                    field(format!("{window}-utilization: {}", used[index] as f64 / 100.0));
                    field(format!("{window}-reset: {}", RESETS[index]));
                }
            }
            Self::Responses => {
                for (index, (window, minutes)) in [("primary", 300), ("secondary", 10080)].into_iter().enumerate() {
                    lines.push(format!("x-codex-{window}-used-percent: {}\r\n", used[index]));
                    lines.push(format!("x-codex-{window}-window-minutes: {minutes}\r\n"));
                    lines.push(format!("x-codex-{window}-reset-at: {}\r\n", RESETS[index]));
                }
            }
            Self::Chat | Self::Gemini => {}
        }
        lines.concat()
    }
}

fn messages(id: &str, model: &Value, turn: &Turn) -> Vec<Value> {
    let (block, delta, reason) = match turn {
        Turn::Text(text) => {
            (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": text }), "end_turn")
        }
        Turn::Tool(name, input) => (
            json!({ "type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
    };
    let usage = json!({ "input_tokens": INPUT, "cache_read_input_tokens": CACHED, "output_tokens": 1 });
    let message =
        json!({ "id": id, "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": OUTPUT } }),
        json!({ "type": "message_stop" }),
    ]
}

fn responses(id: &str, turn: &Turn) -> Vec<Value> {
    let item = match turn {
        Turn::Text(text) => {
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] })
        }
        Turn::Tool(name, input @ Value::String(_)) => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": input })
        }
        Turn::Tool(name, input) => {
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": input.to_string() })
        }
    };
    let usage = json!({
        "input_tokens": INPUT + CACHED, "input_tokens_details": { "cached_tokens": CACHED },
        "output_tokens": OUTPUT, "total_tokens": INPUT + CACHED + OUTPUT,
    });
    vec![
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
    ]
}

fn chat(id: &str, turn: &Turn) -> Vec<Value> {
    let (delta, reason) = match turn {
        Turn::Text(text) => (json!({ "content": text }), "stop"),
        Turn::Tool(name, input) => {
            let function = json!({ "name": name, "arguments": input.to_string() });
            (json!({ "tool_calls": [{ "index": 0, "id": id, "function": function }] }), "tool_calls")
        }
    };
    let usage = json!({
        "prompt_tokens": INPUT + CACHED, "prompt_tokens_details": { "cached_tokens": CACHED }, "completion_tokens": OUTPUT,
    });
    vec![
        json!({ "id": id, "choices": [{ "delta": delta }] }),
        json!({ "id": id, "choices": [{ "delta": {}, "finish_reason": reason }], "usage": usage }),
    ]
}

fn gemini(turn: &Turn) -> Vec<Value> {
    let part = match turn {
        Turn::Text(text) => json!({ "text": text }),
        Turn::Tool(name, input) => json!({ "functionCall": { "name": name, "args": input } }),
    };
    let content = |part| json!({ "role": "model", "parts": [part] });
    let usage = json!({
        "promptTokenCount": INPUT + CACHED, "cachedContentTokenCount": CACHED,
        "candidatesTokenCount": OUTPUT, "totalTokenCount": INPUT + CACHED + OUTPUT,
    });
    let end = json!({ "content": content(json!({ "text": "" })), "finishReason": "STOP" });
    vec![
        json!({ "candidates": [{ "content": content(part) }] }),
        json!({ "candidates": [end], "usageMetadata": usage }),
    ]
}
