//! Internal to atmostonce: SQL text as tokens and statements, so that what is inside a string or a
//! comment is never taken for a keyword.
//!
//! Links name statements with it. Servers split schemas with it, and find what must not reach a
//! user's server. There is no grammar, since whatever a server accepts must be read.

mod lexeme;
mod lexer;
mod nesting;
mod syntax;
mod token;

pub use lexeme::{Lexeme, begins, lexemes, replace};
pub use lexer::Lexer;
pub use nesting::Nesting;
pub use syntax::Syntax;
pub use token::Token;
