//! Detached runs, `swarm goal`'s flags, the MCP server and `swarm integrate`.

mod calls;
mod detached;
mod integrate;
pub mod mcp;
