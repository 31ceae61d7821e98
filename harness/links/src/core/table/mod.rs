//! What a protocol reads its table of a scenario file with. The `scenario` crate reads the rest of
//! the file with the same values, so every error looks alike.

mod context;
mod flaw;
mod route;
mod shell;
mod values;

pub use context::{Context, Scheme};
pub use flaw::Flaw;
pub(crate) use route::RouteTable;
pub use values::{At, Command, FlagOr, Json, Length, OneOrMore, Parsed, Tables, Word};
