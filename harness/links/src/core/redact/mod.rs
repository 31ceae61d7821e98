//! Keeps credentials out of text that reaches a report.
//!
//! ```text
//!   text ──▶ decode: as it is, unescaped,  ─┬─▶ known: values that were seen to be credentials
//!            from base 64, from hex         ╰─▶ patterns: what stands where credentials do
//! ```
//!
//! What is known grows during a run, so no verdict may rest on [`Redactor::text`]. Trials are
//! judged by the names that [`Redactor::name`] gives, and the rest is hidden in their outcome.

mod decode;
mod early;
mod hiding;
mod known;
mod parts;
mod patterns;
mod redactor;
mod revealing;
#[cfg(test)]
mod tests;
mod vocabulary;

pub use self::early::hide_early;
pub use self::hiding::{Marks, hide_outcome, redactor};
pub use self::redactor::Redactor;
pub use self::revealing::{reveal, reveal_plan};
