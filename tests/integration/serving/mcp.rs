//! `swarm mcp`, through a client that speaks the protocol by hand.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::support::{Project, wait_until};

pub struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
    id: u32,
}

impl Client {
    pub fn new(project: &Project) -> Self {
        let mut command = project.capped_command();
        let mut server = command.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut client = Self { replies: BufReader::new(server.stdout.take().unwrap()), server, id: 0 };
        let who = json!({ "name": "test", "version": "1" });
        client.ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": who }));
        client.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, message: Value) {
        self.server.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.id += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.id, "method": method, "params": params }));
        serde_json::from_str(&(&mut self.replies).lines().next().unwrap().unwrap()).unwrap()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let reply = self.ask("tools/call", json!({ "name": tool, "arguments": arguments }));
        assert_eq!(reply["result"]["isError"], false, "{reply}");
        let text = reply["result"]["content"][0]["text"].as_str().unwrap();
        serde_json::from_str(text).unwrap_or_else(|_| text.into())
    }

    #[track_caller]
    pub fn refused(&mut self, tool: &str, arguments: Value, words: &str) {
        let reply = self.ask("tools/call", json!({ "name": tool, "arguments": arguments }));
        let is_error = reply["result"]["isError"] == true || reply["error"].is_object();
        assert!(is_error && reply.to_string().contains(words), "{reply}");
    }

    #[track_caller]
    pub fn finish(&mut self, tool: &str, arguments: Value) -> Value {
        let run = self.call(tool, arguments)["run"].take();
        self.call("wait", json!({ "run": run }))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        let _ = self.server.wait();
    }
}

#[test]
fn check_finds_mistakes_and_gives_the_envelope() {
    let project = Project::new();
    let mut client = Client::new(&project);
    client.refused("check", json!({ "source": "return (" }), "syntax error");
    let checked = client.call("check", json!({ "source": "swarm.workflow { allow = { write = { 'a' } } }" }));
    assert_eq!((&checked["ok"], &checked["allow"]["write"]), (&json!(true), &json!(["a"])));
}

#[test]
fn a_client_starts_a_script_and_reads_its_results() {
    let project = Project::new();
    let mut client = Client::new(&project);
    assert!(client.call("reference", json!({})).as_str().unwrap().contains("swarm.exec"));
    let source = "local it = swarm.inputs { word = { type = 'string' }, times = { type = 'integer' } } \
        print('hello') swarm.exec { 'echo', 'out' } return it.word:rep(it.times)";
    let ended = client.finish("start_script", json!({ "source": source, "inputs": { "word": "€", "times": 9000 } }));
    assert_eq!((&ended["status"], &ended["printed"]), (&json!("finished"), &json!("hello\n")));
    assert!(ended.to_string().len() < 2000, "{ended}");

    let first = client.call("read", json!({ "ref": ended["value"]["ref"] }));
    let second = client.call("read", json!({ "ref": ended["value"]["ref"], "offset": first["next"] }));
    assert_eq!([&first, &second].map(|piece| piece["text"].as_str().unwrap()).concat(), "€".repeat(9000));
    assert_eq!(second["next"], Value::Null);
    client.refused("read", json!({ "ref": ended["value"]["ref"], "offset": u64::MAX }), "past the end");

    let status = client.call("status", json!({ "run": "last" }));
    let stdout = &status["effects"][0]["receipt"]["answer"]["command"]["stdout"];
    assert_eq!(client.call("read", json!({ "ref": stdout }))["text"], "out\n");
}

#[test]
fn a_blob_is_loaded_once_for_all_its_pieces() {
    let project = Project::new();
    let refs = project.script("return { swarm.cas.put(('a'):rep(200000)), swarm.cas.put(('b'):rep(200000)) }").value();
    let mut client = Client::new(&project);
    client.call("read", json!({ "ref": refs[0] }));
    assert_eq!(client.call("read", json!({ "ref": refs[1] }))["text"], "b".repeat(16_000));
    std::fs::remove_dir_all(project.state.join("cas")).unwrap();
    assert_eq!(client.call("read", json!({ "ref": refs[1], "offset": 199_999 }))["text"], "b");
    client.refused("read", json!({ "ref": refs[1] }), "no blob");
}

#[test]
fn a_run_outlives_the_server_and_another_can_cancel_it() {
    let project = Project::new();
    let run = Client::new(&project).call("start_script", json!({ "source": "swarm.exec { 'sleep', '1000' }" }));
    let (mut client, run) = (Client::new(&project), &run["run"]);
    assert_eq!(client.call("wait", json!({ "run": run, "seconds": 0 }))["status"], "running");
    assert_eq!(client.call("cancel", json!({ "run": run }))["status"], "cancelled");
    drop(client);
    wait_until("every process has gone", || project.processes().is_empty());
}

#[test]
fn a_call_takes_its_prompt_as_text() {
    let project = Project::new().with_agent("bot", "head -n 1 > out.txt; echo 'The line is now in out.txt.'");
    let mut client = Client::new(&project);
    let call = json!({ "prompt": "--allow=network", "write": ["out.txt"], "checks": ["grep -q network out.txt"] });
    let ended = client.finish("start_call", call);
    assert_eq!((&ended["status"], &ended["changed"]), (&json!("verified"), &json!(["out.txt"])), "{ended}");
    assert_eq!(client.call("pools", json!({}))["pools"][0]["name"], "bot");
    assert_eq!(client.call("health", json!({}))["ok"], true);
}

#[test]
fn a_goal_reaches_the_planner_with_its_checks_and_scope() {
    let blocked = r#"echo '{"action":"blocked","script":"","more":false,"reason":"no idea"}'"#;
    let project = Project::new().with_agent("bot", &format!("cat >> ~/.bot/prompt; {blocked}"));
    let goal = json!({ "goal": "--limit=agents=900", "checks": ["test -e 'a b'"], "write": ["src/**"], "protect": ["src/kept"] });
    let ended = Client::new(&project).finish("start_goal", goal);
    assert_eq!(ended["status"], "paused", "{ended}");
    let prompt = project.sh("cat ~/.bot/prompt");
    assert!(["--limit=agents=900", "a b", "!src/kept"].iter().all(|part| prompt.contains(part)), "{prompt}");
}

#[test]
fn a_client_can_neither_grant_nor_approve() {
    let project = Project::new();
    let mut client = Client::new(&project);
    let tools = client.ask("tools/list", json!({}));
    let names: Vec<_> =
        tools["result"]["tools"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    let expected = "cancel check health pools read reference start_call start_goal start_script status wait";
    assert_eq!(names.join(" "), expected);

    let network = "swarm.inputs { x = { type = 'string' } } swarm.workflow { allow = { network = true } }";
    for value in ["--allow=network", "a --allow network", "a\n--allow\nnetwork"] {
        client.refused("start_script", json!({ "source": network, "inputs": { "x": value } }), "--allow network");
    }
    client.refused("start_script", json!({ "source": network, "allow": ["network"] }), "unknown field");
    client.refused("start_script", json!({ "workflow": "--allow=network" }), "`--allow=network`");
    client.refused("start_script", json!({ "source": "swarm.workflow { limits = { agents = 201 } }" }), "--limit");
    client.refused("start_goal", json!({ "goal": "Win", "limits": { "agents": 900 } }), "unknown field");
    client.refused("wait", json!({ "run": "--help" }), "there is no run");
    assert_eq!(project.swarm(&["runs", "--all"]).report, json!([]));

    let outward =
        "swarm.workflow { allow = { external = { 'touch' } } } swarm.exec({ 'touch', 'x' }, { external = true })";
    let paused = client.finish("start_script", json!({ "source": outward }));
    assert_eq!((&paused["waiting"][0]["kind"], project.read("x")), (&json!("approval"), None));
}

#[test]
fn a_client_reaches_no_other_workspaces_run_and_no_file_outside() {
    let project = Project::new().with("inside.lua", "return 1");
    let (other, key) = (project.outside("other"), project.outside("other/key"));
    crate::support::write(&key, "top secret");
    let elsewhere = project.script_with("swarm.ask('Go?')", &["-C", other.to_str().unwrap()]).expect("paused");
    let mut client = Client::new(&project);
    for tool in ["status", "wait", "cancel"] {
        client.refused(tool, json!({ "run": elsewhere.report["run"] }), "in this workspace");
    }
    project.sh(&format!("ln -s {0} link.lua; mkdir workflows; ln -s {0} workflows/named.lua", key.display()));
    for path in [key.to_str().unwrap(), "link.lua", "named"] {
        client.refused("check", json!({ "workflow": path }), "outside this workspace");
        client.refused("start_script", json!({ "workflow": path }), "outside this workspace");
    }
    assert_eq!(client.finish("start_script", json!({ "workflow": "inside.lua" }))["value"], 1);
}

/// | Effects in a `status` | 10 |
#[test]
fn status_gives_a_page_of_a_long_run() {
    let project = Project::new();
    let mut client = Client::new(&project);
    let source = "swarm.exec({ 'false' }, { try = true }) for _ = 1, 99 do swarm.now() end return 'done'";
    client.finish("start_script", json!({ "source": source }));
    let status = client.call("status", json!({ "run": "last" }));
    assert_eq!(json!([status["report"]["value"], status["totals"]["effects"]]), json!(["done", 100]));
    assert_eq!((status["effects"].as_array().unwrap().len(), &status["effects"][0]["id"]), (10, &json!(1)));
    assert_eq!(client.call("status", json!({ "run": "last", "after": 50 }))["effects"][0]["id"], 51);
}
