//! `swarm mcp`

use super::prelude::*;

/// Serve this workspace to an agent, by the Model Context Protocol on stdin and stdout
#[derive(Args)]
pub struct Mcp {}

pub(super) fn run(_: Mcp, context: &Context) -> Result<u8> {
    crate::mcp::serve(context.host.store.clone(), context.workspace()?).map(|()| 0)
}
