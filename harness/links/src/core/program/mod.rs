//! Links that are reached by starting a program, and not by an address.
//!
//! ```text
//! caller ──starts──▶ go-between ──runs, if it is told to──▶ the real program
//!                        │ orders, and a connection for each standard stream that is asked for
//!                   ProgramLink ──Child──▶ the protocol's ProgramHandler ──▶ carry
//! ```
//!
//! The sandbox starts the go-between in the program's place. It knows no protocol, and only does
//! what the link says.

mod child;
mod link;
pub mod message;
#[cfg(test)]
pub(crate) mod testing;

use std::path::{Component, Path};

pub(crate) use self::child::{Child, Pipe};
pub(crate) use self::link::{ProgramHandler, ProgramLink};
use crate::table::{At, Flaw};
use crate::{About, Match, Opening, Recognition};

/// What a link stands in for.
#[derive(Debug, Clone)]
pub struct Program {
    /// The name of what is started or of its script, or the last parts of its path.
    pub name: String,
    /// A baseline need not start it.
    pub is_optional: bool,
    /// It really runs, except where a route answers in its place.
    pub is_partly_stubbed: bool,
}

impl Program {
    /// From a table's `program` and `optional`.
    pub(crate) fn read(name: &At<String>, optional: Option<bool>) -> Result<Program, Flaw> {
        let parts = Path::new(name.as_str()).components();
        let parts: Vec<_> = parts.filter(|part| *part != Component::CurDir).collect();
        let is_a_name = matches!(parts.last(), Some(Component::Normal(_)))
            && !parts.contains(&Component::ParentDir)
            && !name.contains(|c: char| c.is_whitespace() || c.is_control() || "*?".contains(c));
        if !is_a_name {
            return Err(name.flaw(format!(
                "{:?} is not a program's name. Write it with no arguments, spaces, globs or `..`, \
                 as in \"git\" or \"server.py\"",
                **name
            )));
        }
        Ok(Program {
            name: name.trim_start_matches("./").to_owned(),
            is_optional: optional == Some(true),
            is_partly_stubbed: false,
        })
    }

    /// Its name with no folders, as points have it.
    pub fn file_name(&self) -> &str {
        let name = self.name.trim_end_matches('/');
        name.rsplit('/').next().unwrap_or(name)
    }
}

impl About {
    /// Those of a protocol whose links have no address, and so no URL and no first bytes.
    pub(crate) fn of_programs(
        table: &'static str,
        title: &'static str,
        flag_help: &'static str,
    ) -> About {
        About {
            table,
            title,
            flag_help,
            scheme: "",
            takes_sql: false,
            recognition: Recognition {
                ports: &[],
                opening: Opening::ClientAtOnce,
                alpn: &[],
                proxies: false,
                first_bytes: |_| Match::No,
            },
        }
    }
}
