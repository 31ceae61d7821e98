//! Names SQL for the Postgres and MySQL links.
//!
//! ```text
//! text ──token──▶ tokens ──parser──▶ statements ──session──▶ one unit: a point, or none
//! ```
//!
//! There is no grammar here. Whatever the server accepts must get a name, so statements are told
//! apart by a few words, and one that is not understood is a write named for its first word. What
//! the words do not show, such as a view that writes, the `catalog` knows from the server's own
//! definitions.

mod builtin;
mod catalog;
mod commits;
mod context;
mod naming;
mod parser;
mod procedure;
mod protocol;
mod query;
mod replica;
mod session;
mod statement;
#[cfg(test)]
mod tests;
mod token;
mod unit;

pub(crate) use self::protocol::SqlProtocol;

use atmostonce_model::{Capabilities, Capability};
pub use catalog::Catalog;
pub(crate) use procedure::{Procedure, redirect};
pub(crate) use replica::Replica;
pub(crate) use session::Session;
pub(crate) use statement::Statement;
pub(crate) use token::Dialect;
pub(crate) use unit::{Moment, Target, Unit};

pub(crate) const CAPABILITIES: Capabilities = Capabilities {
    commits: &["COMMIT"],
    inserts: &["INSERT", "COPY"],
    goodbyes: &["ROLLBACK", "DISCARD"],
    same_changes: &[&["INSERT", "COPY"]],
    ..Capabilities::new(&[
        Capability::Loss,
        Capability::Server,
        Capability::Connection,
        Capability::Transactions,
        Capability::Replicas,
        Capability::Restarts,
        Capability::Store,
        Capability::PromptAnswers,
        Capability::Capitals,
    ])
};
