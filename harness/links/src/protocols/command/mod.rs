//! `[command.X]`: each run of a program is an operation, on a stub or on the real thing.
//!
//! `arguments` names the run, `request` describes it to the routes, and `exchange` has the stub
//! answer or the real program run.

mod arguments;
mod exchange;
mod link;
mod pattern;
mod protocol;
mod reply;
mod request;
#[cfg(test)]
mod tests;

pub(super) use self::protocol::CommandProtocol;
