//! The Model Context Protocol server, and the only user of `rmcp`.
//!
//! A tool is a `swarm --json` command in a process of its own, so it has that command's rules, and no script can hang
//! the server. No tool passes `--allow` or `--limit`, and none answers, approves or resumes.

mod arguments;
mod command;
mod reply;
mod tools;

use std::path::PathBuf;

use anyhow::{Context, Result};
use rmcp::ServiceExt;

use crate::store::Store;

/// Returns when the client closes stdin. Runs that it started go on.
pub fn serve(store: Store, workspace: PathBuf) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let server =
            tools::Server { store, workspace, reader: Default::default() }.serve(rmcp::transport::stdio()).await;
        server.context("the client did not begin an MCP session")?.waiting().await?;
        Ok(())
    });
    // A read of stdin cannot be cancelled.
    runtime.shutdown_background();
    served
}
