//! Names SQL for the links of SQL servers, each of which declares its [`Dialect`].
//!
//! ```text
//! text ──lexer──▶ tokens ──parser──▶ statements ──session──▶ one unit: a point, or none
//! ```
//!
//! There is no grammar here. Whatever the server accepts must get a name, so statements are told
//! apart by a few words, and one that is not understood is a write named for its first word. What
//! the words do not show, such as a view that writes, the `catalog` knows from the server's own
//! definitions.

mod catalog;
mod context;
mod dialect;
mod directory;
mod kinds;
mod naming;
mod parser;
mod path;
mod procedure;
mod protocol;
mod query;
mod session;
mod statement;
#[cfg(test)]
mod tests;
mod unit;

pub(crate) use self::directory::Directory;
pub(crate) use self::protocol::SqlProtocol;

use atmostonce_model::{Capabilities, Capability};
pub use catalog::Catalog;
pub(crate) use dialect::{Dialect, Words, words};
pub(crate) use kinds::{Commits, Function, Replica};
pub(crate) use path::Path;
pub(crate) use procedure::Procedure;
pub(crate) use session::Session;
pub(crate) use statement::Statement;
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
