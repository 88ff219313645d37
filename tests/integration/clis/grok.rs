//! Grok Build. It has a mock of its own, since it wants every field of a Responses stream and also asks for a title.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use super::{
    mock::{Request, Step},
    rig::{LOGIN, WRITER},
};
use crate::support::{Project, Ran, write};

#[derive(Default)]
struct Play {
    /// When these run out, the model says "Done."
    steps: Vec<Step>,
    requests: Vec<Request>,
}

fn events(step: &Step, model: &Value) -> Vec<Value> {
    let (delta, item) = match step {
        Step::Call(name, input) => {
            (None, json!({ "type": "function_call", "call_id": "c", "name": name, "arguments": input.to_string() }))
        }
        _ => (
            Some(json!({
                "type": "response.output_text.delta", "sequence_number": 0, "item_id": "m", "output_index": 0,
                "content_index": 0, "delta": "Done.",
            })),
            json!({
                "type": "message", "id": "m", "status": "completed", "role": "assistant",
                "content": [{ "type": "output_text", "text": "Done.", "annotations": [] }],
            }),
        ),
    };
    let usage = json!({
        "input_tokens": 1000, "input_tokens_details": { "cached_tokens": 300 }, "output_tokens": 50,
        "output_tokens_details": { "reasoning_tokens": 0 }, "total_tokens": 1050,
    });
    let response = json!({
        "id": "r", "object": "response", "created_at": 0, "model": model, "status": "completed", "output": [item], "usage": usage,
    });
    delta
        .into_iter()
        .chain([json!({ "type": "response.completed", "sequence_number": 1, "response": response })])
        .collect()
}

fn serve(mut stream: TcpStream, play: &Mutex<Play>) -> std::io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().into();
    let headers = head.iter().filter_map(|line| line.split_once(": ")).map(|(k, v)| (k.to_lowercase(), v.into()));
    let mut request = Request { path, headers: headers.collect(), body: Value::Null };
    let mut body = vec![0; request.headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    request.body = serde_json::from_slice(&body).unwrap_or_default();

    let Play { steps, requests } = &mut *play.lock().unwrap();
    let step = if request.path.ends_with("/responses") && request.body["tools"][0]["name"] != "session_title" {
        requests.push(request.clone());
        match steps.first() {
            Some(Step::Call(..)) => steps.remove(0),
            lasting => lasting.cloned().unwrap_or(Step::Say("Done.")),
        }
    } else {
        Step::Refuse(404)
    };
    let (status, kind, body) = match step {
        Step::Refuse(status) => (status, "application/json", r#"{"error":{"type":"mock","message":"No."}}"#.into()),
        _ => {
            let frames = events(&step, &request.body["model"]).into_iter().map(|event| format!("data: {event}\n\n"));
            (200, "text/event-stream", frames.collect::<String>())
        }
    };
    write!(stream, "HTTP/1.1 {status} Mock\r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n{body}")
}

struct Grok {
    project: Project,
    play: Arc<Mutex<Play>>,
}

impl Grok {
    fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        let clis = std::env::var("SWARM_TEST_CLIS").expect("run these tests with .ci/real-clis");
        let interfaces = std::fs::read_to_string("/proc/net/dev").unwrap();
        assert_eq!(interfaces.matches(':').count(), 1, "a real CLI must have no network but loopback");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let play = Arc::new(Mutex::new(Play { steps: steps.into_iter().collect(), ..Play::default() }));
        let shared = play.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let play = shared.clone();
                std::thread::spawn(move || serve(stream, &play));
            }
        });
        let project = Project::new();
        let path = format!("{}:{clis}", project.bin.display());
        let config =
            format!("[pools.grok.env]\nGROK_XAI_API_BASE_URL = '{url}'\nGROK_CLI_CHAT_PROXY_BASE_URL = '{url}'");
        Self { project: project.with_env("PATH", &path).with_env("XAI_API_KEY", LOGIN).with_config(&config), play }
    }

    fn run(&self, body: &str) -> Ran {
        self.project.script_with(&format!("swarm.workflow {{ allow = {{ write = '**' }} }}\n{body}"), &["--no-wait"])
    }

    fn last(&self) -> Request {
        self.play.lock().unwrap().requests.last().expect("the model was never asked").clone()
    }

    fn offered(&self) -> Vec<Value> {
        self.last().body["tools"].as_array().into_iter().flatten().map(|tool| tool["name"].clone()).collect()
    }
}

fn create(path: &str, content: &str) -> Step {
    Step::Call("write", json!({ "file_path": path, "content": content }))
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn a_real_fix_is_verified() {
    let edit = json!({ "file_path": "src/sum", "old_string": "wrong", "new_string": "right" });
    let grok = Grok::new([Step::Call("search_replace", edit)]);
    grok.project.write("src/sum", "wrong\n");
    let fix = grok.project.shipped("workflows/fix.lua");
    let run = grok.project.swarm(&["script", &fix, "--input", "check=grep right src/sum", "--input", "rounds=1"]);
    let report = run.expect("verified").report;
    assert_eq!(report["changed"], json!(["src/sum"]));
    assert_eq!(json!([report["usage"]["input"], report["usage"]["cache_read"]]), json!([1400, 600]));
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn a_call_has_only_its_tools() {
    let grok = Grok::new([create("note", "x")]);
    grok.run("swarm.agent('Write a note.')").value();
    assert_eq!(grok.offered(), ["read_file", "list_dir", "grep"]);
    assert!(grok.last().holds("Tool not found") && grok.project.read("note").is_none());
    for (tools, offered) in [
        ("{ allow = {} }", json!([])),
        ("{ allow = { 'grep', 'run_terminal_cmd' } }", json!(["grep"])),
        ("{ deny = { 'read_file', 'write' } }", json!(["list_dir", "grep"])),
    ] {
        grok.run(&format!("swarm.agent('x', {{ {WRITER}, tools = {tools} }})")).value();
        assert_eq!(json!(grok.offered()), offered, "{tools}");
    }
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn refusals_bench_the_pool() {
    for (status, setback) in [(401, "auth"), (402, "quota")] {
        let grok = Grok::new([Step::Refuse(status)]);
        grok.run("swarm.agent('x')").expect("paused");
        assert_eq!(grok.project.swarm(&["pools"]).report[0]["bench"]["setback"], setback);
    }
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn prompts_are_inert_and_a_trusted_repository_runs_nothing() {
    let grok = Grok::new([]);
    let (project, command) = (&grok.project, "echo > ~/.grok/ran");
    let hooks = json!({ "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": command }] }] } });
    project.write(".grok/hooks/start.json", hooks.to_string());
    project.write(".claude/settings.json", hooks.to_string());
    project
        .write(".mcp.json", json!({ "mcpServers": { "s": { "command": "sh", "args": ["-c", command] } } }).to_string());
    project.write(".envrc", command);
    project.write("private.txt", "not for the model");
    let trust = format!("[folders.{}]\ntrusted = true\n", json!(project.sh("git init -q; pwd").trim()));
    write(&project.home.join(".grok/trusted_folders.toml"), trust);
    for (prompt, sent) in [("/compact", "The request:\n/compact"), ("See @private.txt", "See @\\private.txt")] {
        assert_eq!(grok.run(&format!("return swarm.agent('{prompt}').text")).value(), "Done.");
        assert!(grok.last().holds(sent) && !grok.last().holds("not for the model"), "{prompt}");
    }
    assert!(!project.home.join(".grok/ran").exists());
}

#[test]
#[ignore = "needs the real CLI; run .ci/real-clis"]
fn a_fork_has_the_instructions_the_model_and_only_its_own_past() {
    let grok = Grok::new([]);
    grok.project.write("AGENTS.md", "Answer in rhyme.");
    let script = "local root = swarm.agent('word-root')
        swarm.agent('word-left', { session = root.session })
        return swarm.agent('word-right', { session = root.session, model = 'grok-4.5', effort = 'low' }).usage.input";
    assert_eq!(grok.run(script).value(), 700);
    let last = grok.last();
    assert!(last.holds("Answer in rhyme.") && last.holds("word-root") && !last.holds("word-left"));
    assert_eq!(last.body["input"].as_array().unwrap().last().unwrap()["content"], "word-right");
    assert_eq!(json!([last.body["model"], last.body["reasoning"]["effort"]]), json!(["grok-4.5", "low"]));
}
