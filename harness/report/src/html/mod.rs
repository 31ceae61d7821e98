//! `index.html`: one file that needs no network.
//!
//! Nothing that a user or a program wrote is ever put in markup. It travels as JSON, and the page's
//! scripts show it as text nodes.

mod page;
mod run;

pub(crate) use self::page::{StoryEntry, Tables, Text, page};
pub(crate) use self::run::run;
