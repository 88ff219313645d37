//! The `notify` command, and the manual's recipes for it.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
};

use serde_json::{Value, json};

use super::{ask, begin, json_lines, text};
use crate::support::{Project, wait_until};

fn listening() -> Project {
    Project::new().with_config("notify = ['sh', '-c', 'test ! -e broken && cat >> told']")
}

fn told(project: &Project) -> Vec<Value> {
    json_lines(&fs::read_to_string(project.home.join("told")).unwrap_or_default())
}

#[test]
fn each_pause_and_end_is_told_once() {
    let project = listening();
    project.script("return 'the answer is ' .. swarm.ask('Which?')").expect("paused");
    project.resume(&[]).expect("paused");
    ask(&project, &["answer", "last", "1", "blue"]);
    project.resume(&[]).expect("finished");
    project.resume(&[]).expect("finished");
    let told = told(&project);
    assert_eq!(
        (told.len(), &told[0]["waiting"][0]["message"], &told[1]["status"]),
        (2, &json!("Which?"), &json!("finished"))
    );
    assert!(told[1]["message"].as_str().unwrap().ends_with("finished\nthe answer is blue"), "{told:?}");
}

#[test]
fn a_question_is_told_while_other_work_goes_on() {
    let project = listening();
    let _run = begin(&project, "swarm.spawn('q', function() swarm.ask('Which?') end) swarm.sleep(600)", &[], 1);
    wait_until("it is told", || fs::read_to_string(project.home.join("told")).is_ok_and(|told| told.ends_with('\n')));
    assert!(told(&project)[0]["message"].as_str().unwrap().ends_with("needs an answer\nWaiting: Which?"));
}

#[test]
fn a_failed_delivery_is_recorded_and_tried_again_and_never_fails_the_run() {
    let project = listening();
    fs::write(project.home.join("broken"), "").unwrap();
    assert!(project.script("return 1").expect("finished").stderr.contains("`notify` command failed"));
    assert!(text(&project, &["runs", "events", "last"]).contains("notified  {\"error\":\"it exited with 1"));
    fs::remove_file(project.home.join("broken")).unwrap();
    project.resume(&[]).expect("finished");
    assert_eq!(told(&project).len(), 1);
    assert_eq!(Project::new().with_config("notify = ['absent']").script("return 1").value(), 1);
}

/// The config under that heading of the manual.
fn recipe(name: &str) -> Project {
    let project = Project::new();
    let manual = fs::read_to_string(project.shipped("docs/watching.md")).unwrap();
    let section = manual.split_once(&format!("### {name}\n")).unwrap().1;
    ["jq", "curl"].iter().for_each(|tool| drop(project.link_tool(tool).expect("it is installed")));
    project.with_config(section.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0)
}

const AWKWARD: &str = r#"-"it's" $(touch x) <!channel> & more"#;

/// The path and the JSON that the recipe posts to a server on loopback.
fn posted(project: Project, variable: &str) -> (String, Value) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = project.with_env(variable, &format!("http://{}/hook", server.local_addr().unwrap()));
    let request = std::thread::spawn(move || {
        let mut client = BufReader::new(server.accept().unwrap().0);
        let head: Vec<_> = client.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
        let body = serde_json::from_reader(client.by_ref().take(length.parse().unwrap())).unwrap();
        client.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
        (head[0].clone(), body)
    });
    let ran = project.script(&format!("return [[{AWKWARD}]]")).expect("finished");
    assert!(!ran.stderr.contains("failed"), "{}", ran.stderr);
    request.join().unwrap()
}

#[test]
#[ignore = "needs curl and jq"]
fn real_tools_the_recipes_deliver_the_result_as_text() {
    let (_, slack) = posted(recipe("Slack"), "SLACK_WEBHOOK_URL");
    assert!(slack["text"].as_str().unwrap().ends_with("$(touch x) &lt;!channel&gt; &amp; more"), "{slack}");

    let (request, telegram) = posted(recipe("Telegram").with_env("TELEGRAM_CHAT_ID", "42"), "TELEGRAM_BOT_URL");
    assert!(request.starts_with("POST /hook/sendMessage ") && telegram["chat_id"] == "42", "{request} {telegram}");
    assert!(telegram["text"].as_str().unwrap().ends_with(AWKWARD));

    let desktop = recipe("Desktop").with_program("notify-send", "printf '%s|' \"$@\" > shown");
    desktop.script(&format!("return [[{AWKWARD}]]")).expect("finished");
    let shown = fs::read_to_string(desktop.home.join("shown")).unwrap();
    assert!(shown.starts_with("--|swarm|test (run ") && shown.ends_with("&lt;!channel&gt; &amp; more|"), "{shown}");
}
