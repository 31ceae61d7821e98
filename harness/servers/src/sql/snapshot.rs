//! What belongs to a whole server: its settings, its roles and its other databases. A copy of a
//! database does not isolate those, so they are compared after every trial, and put back if one has
//! changed them.

use super::dialect::{Dialect, Facts, SavedDatabases};
use super::server::Server;
use crate::error::{Error, Result};

/// One statement may fail until another has run, as a grant does until its role is back.
const ROUNDS: usize = 4;

pub(super) struct Snapshot {
    facts: Facts,
    others: SavedDatabases,
    dialect: &'static Dialect,
}

impl Snapshot {
    pub fn take(dialect: &'static Dialect, server: &Server) -> Result<Snapshot> {
        Ok(Snapshot {
            others: (dialect.save_other_databases)(server)?,
            facts: (dialect.facts)(server)?,
            dialect,
        })
    }

    /// The subjects of the facts that have changed. It does not look inside other databases, which
    /// takes longer.
    pub fn changes(&self, server: &Server) -> Result<Vec<String>> {
        let now = (self.dialect.facts)(server)?;
        Ok(now
            .symmetric_difference(&self.facts)
            .map(|fact| fact.subject.clone())
            .collect())
    }

    pub fn matches(&self, server: &Server) -> Result<bool> {
        Ok(self.changes(server)?.is_empty()
            && self.others.iter().all(|it| it.are_unchanged(server)))
    }

    /// No trial may be running. Returns whether any fact had changed.
    pub fn restore(&mut self, server: &Server) -> Result<bool> {
        // Facts come first, since they can keep the harness from logging in or from writing.
        let had_changed = self.restore_facts(server)?;
        (self.dialect.reload)(server)?;
        let has_rebuilt = match &mut self.others {
            Some(others) => others.restore(server)?,
            None => false,
        };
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

    /// The statements that make true on a server what has become so since `earlier`, and is not.
    pub fn lacking(&self, earlier: &Snapshot, server: &Server) -> Result<Vec<String>> {
        let now = (self.dialect.facts)(server)?;
        let new = self.facts.difference(&earlier.facts);
        let lacking = new.filter(|fact| !now.contains(fact) && !fact.make_true.is_empty());
        Ok(lacking.map(|fact| fact.make_true.clone()).collect())
    }

    pub fn discard(self, server: &Server) {
        self.others.iter().for_each(|it| it.discard(server));
    }

    /// Returns whether there was anything to do. What fails is found by the next comparison.
    fn restore_facts(&self, server: &Server) -> Result<bool> {
        let run = |sql: &String| {
            if !sql.is_empty() {
                let _ = server.admin(|admin| admin.attempt(sql));
            }
        };
        for round in 0..ROUNDS {
            let now = (self.dialect.facts)(server)?;
            if now == self.facts {
                return Ok(round > 0);
            }
            self.facts
                .difference(&now)
                .for_each(|fact| run(&fact.make_true));
            let now = (self.dialect.facts)(server)?;
            now.difference(&self.facts)
                .for_each(|fact| run(&fact.make_false));
        }
        Ok(true)
    }
}
