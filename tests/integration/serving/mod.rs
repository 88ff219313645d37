//! Detached runs, `swarm goal`'s flags, the MCP server and `swarm integrate`.

mod detached;
mod integrate;
mod mcp;
