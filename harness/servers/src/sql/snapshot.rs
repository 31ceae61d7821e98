//! What belongs to a whole server: its settings, its roles and its other databases. A copy of a
//! database does not isolate those, so they are compared after every trial, and put back if one has
//! changed them.

use std::collections::BTreeSet;

use super::Server;
use super::postgres::OtherDatabases;
use crate::error::{Error, Result};
use crate::spec::Kind;

/// One statement may fail until another has run, as a grant does until its role is back.
const ROUNDS: usize = 4;

pub(super) type Facts = BTreeSet<Fact>;

/// Something that is true of a server. A statement is empty if there is none.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fact {
    /// What it is about, in words for the user.
    pub subject: String,
    pub make_true: String,
    pub make_false: String,
}

pub(super) struct Snapshot {
    facts: Facts,
    /// MySQL has none: a schema may not make one, and a new one is a fact.
    others: OtherDatabases,
}

impl From<[String; 3]> for Fact {
    fn from([subject, make_true, make_false]: [String; 3]) -> Fact {
        Fact {
            subject,
            make_true,
            make_false,
        }
    }
}

impl Snapshot {
    pub fn take(server: &Server) -> Result<Snapshot> {
        let others = if has_other_databases(server) {
            OtherDatabases::save(server)?
        } else {
            OtherDatabases::default()
        };
        Ok(Snapshot {
            facts: server.dialect().facts(server)?,
            others,
        })
    }

    /// The subjects of the facts that have changed. It does not look inside other databases, which
    /// takes longer.
    pub fn changes(&self, server: &Server) -> Result<Vec<String>> {
        let now = server.dialect().facts(server)?;
        Ok(now
            .symmetric_difference(&self.facts)
            .map(|fact| fact.subject.clone())
            .collect())
    }

    pub fn matches(&self, server: &Server) -> Result<bool> {
        Ok(self.changes(server)?.is_empty()
            && (!has_other_databases(server) || self.others.are_unchanged(server)?))
    }

    /// No trial may be running. Returns whether any fact had changed.
    pub fn restore(&mut self, server: &Server) -> Result<bool> {
        // Facts come first, since they can keep the harness from logging in or from writing.
        let had_changed = self.restore_facts(server)?;
        server.dialect().reload(server)?;
        let has_rebuilt = has_other_databases(server) && self.others.restore(server)?;
        if !had_changed && !has_rebuilt {
            return Ok(false);
        }
        self.restore_facts(server)?;
        match self.changes(server)?.first() {
            None => Ok(had_changed),
            Some(subject) => Err(Error::new(format!(
                "a trial changed {subject}, and that cannot be undone"
            ))
            .hint(
                "Later trials would not start alike. Make that change in `schema` or `migrate`.",
            )),
        }
    }

    pub fn discard(self, server: &Server) {
        self.others.discard(server);
    }

    /// Returns whether there was anything to do. What fails is found by the next comparison.
    fn restore_facts(&self, server: &Server) -> Result<bool> {
        let run = |sql: &String| {
            if !sql.is_empty() {
                let _ = server.admin(|admin| admin.attempt(sql));
            }
        };
        for round in 0..ROUNDS {
            let now = server.dialect().facts(server)?;
            if now == self.facts {
                return Ok(round > 0);
            }
            self.facts
                .difference(&now)
                .for_each(|fact| run(&fact.make_true));
            server
                .dialect()
                .facts(server)?
                .difference(&self.facts)
                .for_each(|fact| run(&fact.make_false));
        }
        Ok(true)
    }
}

fn has_other_databases(server: &Server) -> bool {
    server.is_own() && server.endpoint.kind == Kind::Postgres
}
