//! The Model Context Protocol server, and the only user of `rmcp`.
//!
//! A tool is a `swarm --json` command in a process of its own, so it has that command's rules, and no script can hang
//! the server. No tool passes `--allow` or `--limit`, and none answers, approves or resumes.

mod arguments;
mod command;
mod reply;
mod tools;

use std::{io, path::PathBuf};

use anyhow::{Context, Result};
use rmcp::ServiceExt;
use tokio::net::unix::pipe::Sender;

use crate::{report::Patient, store::Store};

/// Returns when the client closes stdin. Runs that it started go on.
pub fn serve(store: Store, workspace: PathBuf) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // Tokio's stdout gives up on a full pipe that is non-blocking.
    let (mut replies, sender) = io::pipe()?;
    let relay = std::thread::spawn(move || io::copy(&mut replies, &mut Patient(io::stdout())));
    let served = runtime.block_on(async {
        let streams = (tokio::io::stdin(), Sender::from_owned_fd(sender.into())?);
        let server = tools::Server { store, workspace, reader: Default::default() }.serve(streams).await;
        server.context("the client did not begin an MCP session")?.waiting().await?;
        Ok(())
    });
    // A read of stdin cannot be cancelled.
    runtime.shutdown_background();
    let _ = relay.join();
    served
}
