//! What a database holds at one reading, and what has changed between two. A world does the
//! reading, and `inference` turns the changes into effects.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::Field;

/// A table, or what a store holds under one key.
#[derive(Debug, Clone, PartialEq)]
pub struct Collection {
    pub link: String,
    /// Its name on the server.
    pub name: String,
    /// The name of the effect of adding a row or an item, such as `INSERT payments`. `None` if that
    /// is no effect, and the numbers of a new row have moved from zero.
    pub adding: Option<String>,
    /// The start of the names of the effects of moving a number, such as `UPDATE accounts`.
    pub moving: String,
    pub keys: Keys,
    /// It is read only so that a change to it can be listed as not judged.
    pub passing: bool,
    pub size: usize,
    /// Empty if there are too many to read.
    pub rows: Vec<Row>,
}

/// What the keys of a collection's rows are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    /// Unique, and chosen by the program.
    Natural,
    /// Unique, and made by the server, so that a new row has another in each trial.
    Generated,
    /// Not unique: a row's key is all its fields but its numbers.
    None,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    pub key: u64,
    /// The same for rows that differ only in their keys, times and numbers.
    pub likeness: u64,
    pub fields: Vec<Field>,
    /// Amounts, and the lengths of lists, by their columns.
    pub numbers: Vec<(Arc<str>, f64)>,
}

/// What is compared to tell how often a number was moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Measure {
    Row(u64),
    /// The sums over all rows, which are the same in each trial even if the rows' keys are not.
    Increase,
    Decrease,
}

#[derive(Debug, Default)]
pub(crate) struct Added<'a> {
    pub count: u32,
    pub rows: Vec<&'a [Field]>,
    /// The numbers of the new rows, by likeness and by natural key. An upsert that is repeated adds
    /// no row, and doubles one of these.
    pub numbers: BTreeMap<(u64, &'a str), f64>,
}

/// By the names of their effects.
#[derive(Debug, Default)]
pub(crate) struct Changes<'a> {
    pub added: BTreeMap<String, Added<'a>>,
    pub moved: BTreeMap<String, BTreeMap<Measure, f64>>,
    pub places: BTreeMap<String, Vec<&'a Collection>>,
}

impl<'a> Changes<'a> {
    pub fn between(before: &'a [Collection], after: &'a [Collection]) -> Changes<'a> {
        let earlier: HashMap<_, _> = before
            .iter()
            .map(|each| ((&each.link, &each.name), each))
            .collect();
        let mut changes = Changes::default();
        for now in after {
            let (size, rows) = earlier
                .get(&(&now.link, &now.name))
                .map_or((0, &[][..]), |old| (old.size, &old.rows));
            let is_whole = rows.len() == size && now.rows.len() == now.size;
            if let Some(name) = &now.adding {
                let new = if is_whole {
                    new_rows(rows, now)
                } else {
                    Vec::new()
                };
                let count = if is_whole && now.keys != Keys::None {
                    new.len()
                } else {
                    now.size.saturating_sub(size)
                };
                changes.add(name, now, count, &new);
            }
            // Without unique keys, a row that was added cannot be told from one whose number has
            // moved.
            if is_whole && (now.keys != Keys::None || now.size == size) {
                changes.move_numbers(rows, now);
            }
        }
        changes
    }

    fn add(&mut self, name: &str, place: &'a Collection, count: usize, rows: &[&'a Row]) {
        if count == 0 {
            return;
        }
        self.places.entry(name.to_owned()).or_default().push(place);
        let added = self.added.entry(name.to_owned()).or_default();
        added.count += count as u32;
        added
            .rows
            .extend(rows.iter().map(|row| row.fields.as_slice()));
        for row in rows {
            for (column, number) in &row.numbers {
                *added.numbers.entry((row.likeness, &**column)).or_default() += number;
            }
        }
        if place.keys == Keys::Natural {
            added.numbers.extend(numbers(rows.iter().copied()));
        }
    }

    fn move_numbers(&mut self, before: &'a [Row], now: &'a Collection) {
        let old_keys: HashSet<u64> = before.iter().map(|row| row.key).collect();
        let old_numbers = numbers(before);
        let lasting = now
            .rows
            .iter()
            .filter(|row| now.adding.is_none() || old_keys.contains(&row.key));
        for ((key, column), number) in numbers(lasting) {
            let distance = number - old_numbers.get(&(key, column)).unwrap_or(&0.0);
            if distance == 0.0 {
                continue;
            }
            let name = format!("{} {column}", now.moving).trim_end().to_owned();
            self.places.entry(name.clone()).or_default().push(now);
            let measures = self.moved.entry(name).or_default();
            let sum = if distance > 0.0 {
                Measure::Increase
            } else {
                Measure::Decrease
            };
            for measure in [Measure::Row(key), sum] {
                *measures.entry(measure).or_default() += distance;
            }
        }
    }
}

fn new_rows<'a>(before: &[Row], now: &'a Collection) -> Vec<&'a Row> {
    let identity = |row: &Row| {
        if now.keys == Keys::None {
            Field::digest(&row.fields)
        } else {
            row.key
        }
    };
    let mut old: HashMap<u64, usize> = HashMap::new();
    for row in before {
        *old.entry(identity(row)).or_default() += 1;
    }
    let mut is_new = |row: &Row| match old.get_mut(&identity(row)) {
        Some(left @ 1..) => {
            *left -= 1;
            false
        }
        _ => true,
    };
    now.rows.iter().filter(|row| is_new(row)).collect()
}

/// By key and column. Rows that share a key are summed.
fn numbers<'a>(rows: impl IntoIterator<Item = &'a Row>) -> BTreeMap<(u64, &'a str), f64> {
    let mut all = BTreeMap::new();
    for row in rows {
        for (column, number) in &row.numbers {
            *all.entry((row.key, &**column)).or_default() += number;
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a key, a name and an amount.
    fn table(keys: Keys, rows: &[(u64, &str, f64)]) -> [Collection; 1] {
        let row = |(key, name, amount): &(u64, &str, f64)| Row {
            key: *key,
            likeness: 100,
            fields: vec![Field::new("name", name.as_bytes())],
            numbers: vec![("n".into(), *amount)],
        };
        [Collection {
            link: "db".into(),
            name: "t".into(),
            adding: Some("INSERT t".into()),
            moving: "UPDATE t".into(),
            keys,
            passing: false,
            size: rows.len(),
            rows: rows.iter().map(row).collect(),
        }]
    }

    /// How many rows were added, and how many of those were read.
    fn added(before: &[Collection], after: &[Collection]) -> Option<(u32, usize)> {
        let changes = Changes::between(before, after);
        changes
            .added
            .get("INSERT t")
            .map(|it| (it.count, it.rows.len()))
    }

    fn moved(before: &[Collection], after: &[Collection]) -> Vec<(Measure, f64)> {
        let changes = Changes::between(before, after);
        changes.moved.into_values().flatten().collect()
    }

    #[test]
    fn a_table_that_was_too_large_at_either_reading_is_judged_by_its_size() {
        let small = table(Keys::Natural, &[(1, "a", 1.0)]);
        let large = |size| table(Keys::Natural, &[]).map(|it| Collection { size, ..it });
        assert_eq!(added(&small, &large(5)), Some((4, 0)));
        assert_eq!(added(&large(5), &small), None);
        let mut counters = small;
        counters[0].adding = None;
        assert_eq!(moved(&large(5), &counters), []);
    }

    #[test]
    fn with_keys_a_row_is_new_even_if_another_went_and_without_them_only_growth_counts() {
        let replaced = |keys| {
            added(
                &table(keys, &[(1, "a", 0.0)]),
                &table(keys, &[(2, "a", 0.0)]),
            )
        };
        assert_eq!(replaced(Keys::Natural), Some((1, 1)));
        let [a, b] = [(1, "a", 0.0), (1, "b", 0.0)];
        let keyless = |before: &[_], after: &[_]| {
            added(&table(Keys::None, before), &table(Keys::None, after))
        };
        assert_eq!(keyless(&[a], &[b]), None);
        assert_eq!(keyless(&[a, a], &[a, a, a]), Some((1, 1)));
        assert_eq!(keyless(&[a], &[b, b]), Some((1, 2)));
    }

    #[test]
    fn the_numbers_of_new_rows_are_summed_by_likeness_and_kept_by_natural_key() {
        let numbers = |keys| {
            let after = table(keys, &[(1, "a", 2.0), (2, "b", 3.0)]);
            let changes = Changes::between(&[], &after);
            let numbers = changes.added["INSERT t"].numbers.iter();
            Vec::from_iter(numbers.map(|((key, _), number)| (*key, *number)))
        };
        assert_eq!(numbers(Keys::Generated), [(100, 5.0)]);
        assert_eq!(numbers(Keys::Natural), [(1, 2.0), (2, 3.0), (100, 5.0)]);
    }

    #[test]
    fn moves_are_measured_by_row_and_by_direction_but_not_in_a_keyless_table_that_grew() {
        let before = [(1, "a", 9.0), (2, "b", 1.0)];
        let after = [(1, "a", 5.0), (2, "b", 4.0), (3, "c", 7.0)];
        let of = |keys| moved(&table(keys, &before), &table(keys, &after));
        let rows = [(Measure::Row(1), -4.0), (Measure::Row(2), 3.0)];
        let sums = [(Measure::Increase, 3.0), (Measure::Decrease, -4.0)];
        assert_eq!(of(Keys::Natural), [rows, sums].concat());
        assert_eq!(of(Keys::None), []);
    }
}
