//! What an MCP client gets.

use std::time::Instant;

use serde_json::json;

use super::*;
use crate::{serving::mcp::Client, support::wait_until};

/// | A reply | 6,000 bytes |
/// | A piece that `read` gives | 16,000 bytes |
#[test]
fn replies_and_pieces() {
    let project = Project::new();
    let mut client = Client::new(&project);
    let mut returning =
        |bytes| client.finish("start_script", json!({ "source": sized("return ('x'):rep($N)", bytes) }));
    let room = 6000 - returning(0).to_string().len();
    assert_eq!(returning(room)["value"], "x".repeat(room));
    assert_eq!(returning(room + 1)["value"]["bytes"], room + 1);
    let long = returning(16_001)["value"]["ref"].take();
    for (offset, next) in [(0, json!(16_000)), (1, json!(null))] {
        let piece = client.call("read", json!({ "ref": long, "offset": offset }));
        assert_eq!(piece, json!({ "text": "x".repeat(16_000), "bytes": 16_001, "next": next }));
    }
}

/// | One `wait` | 50 seconds |
#[test]
#[ignore = "waits most of a minute"]
fn slow_limits_a_wait() {
    let project = Project::new();
    let mut client = Client::new(&project);
    let run = client.call("start_script", json!({ "source": "swarm.sleep(120)" }))["run"].take();
    let began = Instant::now();
    let status = client.call("wait", json!({ "run": run, "seconds": 600 }))["status"].take();
    let waited = began.elapsed().as_secs();
    client.call("cancel", json!({ "run": run }));
    assert!(status == "running" && waited >= 50, "{status} after {waited} seconds");
}

/// | Any other tool's command | 55 seconds |
#[test]
#[ignore = "waits most of a minute"]
fn slow_limits_a_command_that_waits_for_the_checkout() {
    let project = Project::new();
    let _writer = project.start(&["script", &project.save(&format!("{WRITES} swarm.sleep(120)"))]);
    wait_until("the first writer has the checkout", || !project.effects().is_empty());
    Client::new(&project).refused("start_script", json!({ "source": WRITES }), "gave up after 55 seconds");
}
