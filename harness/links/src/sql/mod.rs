//! Names SQL for the Postgres and MySQL links.
//!
//! ```text
//! text ──token──▶ tokens ──statement──▶ statements ──session──▶ one unit: a point, or none
//! ```
//!
//! There is no grammar here. Whatever the server accepts must get a name, so statements are told apart by a few
//! words, and one that is not understood is a write named for its first word.

mod builtin;
mod query;
mod session;
mod statement;
#[cfg(test)]
mod tests;
mod token;

pub(crate) use session::{Session, Target, Unit};
pub(crate) use statement::Statement;
pub(crate) use token::Dialect;
