//! A client of `swarm mcp`, which makes one call at a time.

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdin, ChildStdout, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{bed::Bed, meter::Cost, row::count};

pub struct Session {
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    sent: u64,
}

impl Session {
    /// A server outlasts its calls, so the time leaves its start out. The memory covers the runs that it detaches.
    pub fn with(bed: &Bed, work: impl FnOnce(&mut Self) -> Result<u64>) -> Result<u64> {
        let mut server = bed.metered(&bed.swarm)?.arg("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (requests, replies) = server.stdin.take().zip(server.stdout.take()).context("the pipes are missing")?;
        let mut session = Self { requests, replies: BufReader::new(replies), sent: 0 };
        let client = json!({ "name": "bench", "version": "1" });
        session
            .ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }))?;
        session.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))?;
        let began = Instant::now();
        let (counted, seconds) = (work(&mut session), began.elapsed().as_secs_f64());
        drop(session);
        ensure!(server.wait()?.success(), "the server failed");
        bed.spend(Cost { seconds, ..bed.last_cost()? });
        counted
    }

    fn send(&mut self, message: Value) -> Result<()> {
        Ok(self.requests.write_all(format!("{message}\n").as_bytes())?)
    }

    fn ask(&mut self, method: &str, params: Value) -> Result<Value> {
        self.sent += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }))?;
        let mut line = String::new();
        self.replies.read_line(&mut line)?;
        let result = serde_json::from_str::<Value>(&line)?["result"].take();
        ensure!(result.is_object() && result["isError"] != true, "{line}");
        Ok(result)
    }

    pub fn text(&mut self, tool: &str, arguments: Value) -> Result<String> {
        let result = self.ask("tools/call", json!({ "name": tool, "arguments": arguments }))?;
        Ok(result["content"][0]["text"].as_str().context("the reply has no text")?.into())
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.text(tool, arguments)?)?)
    }

    pub fn count(&mut self, tool: &str, arguments: Value, pointer: &str) -> Result<u64> {
        let reply = self.call(tool, arguments)?;
        self.count_in(reply, pointer)
    }

    /// Starts a run, and waits until it has succeeded.
    pub fn run(&mut self, tool: &str, arguments: Value, pointer: &str) -> Result<u64> {
        let mut report = self.call(tool, arguments)?;
        while report["status"] == "running" && count(&report, "/waiting").unwrap_or(0) == 0 {
            report = self.call("wait", json!({ "run": report["run"] }))?;
        }
        ensure!(report["status"] == "finished" || report["status"] == "verified", "{report}");
        self.count_in(report, pointer)
    }

    /// All that a ref names.
    pub fn read(&mut self, blob: &Value) -> Result<String> {
        let (mut text, mut offset) = (String::new(), json!(0));
        while !offset.is_null() {
            let mut piece = self.call("read", json!({ "ref": blob, "offset": offset }))?;
            text += piece["text"].as_str().context("the piece has no text")?;
            offset = piece["next"].take();
        }
        Ok(text)
    }

    /// Reads the field that `pointer` begins with, if it was too long for the reply.
    fn count_in(&mut self, mut reply: Value, pointer: &str) -> Result<u64> {
        let field = &mut reply[pointer.split('/').nth(1).context("the pointer names no field")?];
        if let Some(blob) = field.get("ref") {
            let text = self.read(blob)?;
            *field = serde_json::from_str(&text).unwrap_or(text.into());
        }
        count(&reply, pointer)
    }
}
