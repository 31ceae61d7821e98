//! `[mcp.X]`: an MCP server on standard input and output, which the client starts as it always does.
//!
//! A `session` splits both directions into `lines`. Each request of the client's is a `call` with
//! an `exchange` of its own, and all else passes as it is.

mod call;
mod exchange;
mod lenient;
mod lines;
mod link;
mod protocol;
mod reply;
mod session;
#[cfg(test)]
mod tests;

pub use self::lines::Lines;
pub(super) use self::protocol::McpProtocol;
