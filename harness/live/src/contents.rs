//! What to read of all that a trial's databases hold, for a scenario that declares no effect. The model
//! infers effects from it.

use std::collections::BTreeSet;

use crate::Scenario;
use crate::scenario::{Database, Link, LinkKind};

/// What trials read beside `[claims]` and `[effects]` themselves. The baseline reads everything,
/// and shows what the other trials can do without.
#[derive(Debug, Clone)]
pub(crate) struct Readings {
    /// `[claims]` and `[effects]` are also read before the jobs start.
    pub seeded_claims: bool,
    pub seeded_effects: bool,
    pub contents: Extent,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Extent {
    Everything,
    /// Links, and the names of tables or keys there.
    Only(BTreeSet<(String, String)>),
}

impl Readings {
    fn has_link(&self, link: &str) -> bool {
        match &self.contents {
            Extent::Everything => true,
            Extent::Only(places) => places.iter().any(|(other, _)| other == link),
        }
    }

    pub fn has_table(&self, link: &str, table: &str) -> bool {
        match &self.contents {
            Extent::Everything => true,
            Extent::Only(places) => places.contains(&(link.to_owned(), table.to_owned())),
        }
    }
}

/// The links whose databases are read.
pub(crate) fn links(scenario: &Scenario) -> impl Iterator<Item = (&Link, &Database)> {
    scenario.links.iter().filter_map(|link| match &link.kind {
        LinkKind::Database(database) if scenario.readings.has_link(&link.name) => {
            Some((link, database))
        }
        _ => None,
    })
}
