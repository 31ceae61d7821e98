//! Reads all that a trial's databases hold, for a scenario that declares no effect. The model
//! infers effects from it.

mod keys;
mod tables;

use std::collections::BTreeSet;

use atmostonce_model::is_a_time;
pub(crate) use keys::keys;
pub(crate) use tables::tables;

use crate::Scenario;
use crate::scenario::{Database, Link, LinkKind};

/// The rows of a table, or the items of a key, that are read. Of a larger one, only the size is.
const MOST_ROWS: usize = 20_000;

/// The last words of the names of numbers that are no amounts: they name something, or keep a
/// program's own books.
const NO_AMOUNTS: &str = "at attempt attempts code deadline duration elapsed epoch expires expiry fence generation id \
    kind latency ms no number phase pid port position priority ref retries retry revision seconds seq sequence stage \
    state status step time timestamp token tries ts type until version";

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

    fn has_table(&self, link: &str, table: &str) -> bool {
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

/// Whether a number of this name can be an amount, which doing something twice would move twice.
fn names_an_amount(name: &str) -> bool {
    let word = name
        .rsplit(|c: char| !c.is_alphanumeric())
        .next()
        .unwrap_or_default();
    let is_hump =
        |(at, c): &(usize, char)| c.is_uppercase() && word[..*at].ends_with(char::is_lowercase);
    let last = &word[word.char_indices().rfind(is_hump).map_or(0, |(at, _)| at)..];
    let counts_tries = ["attempt", "retry", "retries"]
        .iter()
        .any(|stem| name.to_lowercase().contains(stem));
    !counts_tries
        && !NO_AMOUNTS
            .split_whitespace()
            .any(|other| other.eq_ignore_ascii_case(last))
}

fn amount(text: &str) -> Option<f64> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && !is_a_time(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_states_and_counts_of_tries_are_no_amounts() {
        for name in [
            "balance",
            "paid",
            "stock_left",
            "totalAmount",
            "credits:42",
            "format",
        ] {
            assert!(names_an_amount(name), "{name}");
        }
        for name in [
            "id",
            "order_id",
            "orderId",
            "STATUS",
            "retry_count",
            "lock_version",
            "createdAt",
            "job:state",
        ] {
            assert!(!names_an_amount(name), "{name}");
        }
    }
}
