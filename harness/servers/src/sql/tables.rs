//! The tables of a SQL database, as the collections from which the model infers effects.

use std::collections::BTreeMap;
use std::sync::Arc;

use atmostonce_model::{Collection, Field, Keys, Row, fingerprint};
use serde_json::Value;

use crate::contents::{MOST_ROWS, Rows, amount, names_an_amount};
use crate::error::{Error, Result};

#[derive(Default)]
struct Table {
    bare_name: String,
    columns: Vec<Column>,
}

struct Column {
    name: Arc<str>,
    selected: String,
    holds: Holds,
    is_key: bool,
    is_serial: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Holds {
    Amount,
    /// An array, or a document that may be one or have some.
    Json,
    Other,
}

/// `columns` is the dialect's query.
pub(super) fn read(
    link: &str,
    columns: &str,
    wanted: &dyn Fn(&str) -> bool,
    ask: impl Fn(&str) -> Result<Rows>,
) -> Result<Vec<Collection>> {
    let mut tables = described(ask(columns)?);
    tables.retain(|name, _| wanted(name));
    let mut collections = Vec::new();
    for (name, table) in tables {
        let selected: Vec<_> = table.columns.iter().map(|it| &*it.selected).collect();
        let selected = selected.join(", ");
        let limit = MOST_ROWS + 1;
        let mut rows = ask(&format!("select {selected} from {name} limit {limit}"))?;
        let mut size = rows.len();
        if size > MOST_ROWS {
            rows.clear();
            let count = ask(&format!("select count(*) from {name}"))?.concat();
            size = count
                .into_iter()
                .flatten()
                .find_map(|count| count.parse().ok())
                .ok_or_else(|| Error::new("a count is no number"))?;
        }
        let keys = table.keys();
        collections.push(Collection {
            link: link.to_owned(),
            adding: Some(format!("INSERT {}", table.bare_name)),
            moving: format!("UPDATE {}", table.bare_name),
            rows: rows.iter().map(|values| table.row(values, keys)).collect(),
            name,
            keys,
            passing: false,
            size,
        });
    }
    Ok(collections)
}

fn described(catalog: Rows) -> BTreeMap<String, Table> {
    let mut tables: BTreeMap<String, Table> = BTreeMap::new();
    for mut row in catalog {
        let [table, bare_name, name, selected, holds, is_key, is_serial] =
            std::array::from_fn(|at| row.get_mut(at).and_then(Option::take).unwrap_or_default());
        let is_key = is_key == "1";
        let is_serial = is_serial == "1";
        let holds = match holds.as_str() {
            "number" if !is_key && !is_serial && names_an_amount(&name) => Holds::Amount,
            "json" => Holds::Json,
            _ => Holds::Other,
        };
        let table = tables.entry(table).or_default();
        table.bare_name = bare_name;
        table.columns.push(Column {
            name: name.into(),
            selected,
            holds,
            is_key,
            is_serial,
        });
    }
    // Tables of one name in two schemas are two effects.
    let names: Vec<_> = tables.values().map(|it| it.bare_name.clone()).collect();
    for (whole_name, table) in &mut tables {
        if names.iter().filter(|it| **it == table.bare_name).count() > 1 {
            table.bare_name = whole_name.clone();
        }
    }
    tables
}

impl Table {
    fn keys(&self) -> Keys {
        let key = || self.columns.iter().filter(|column| column.is_key);
        match key().next() {
            None => Keys::None,
            Some(_) if key().any(|column| column.is_serial) => Keys::Generated,
            Some(_) => Keys::Natural,
        }
    }

    fn row(&self, values: &[Option<String>], keys: Keys) -> Row {
        let table = fingerprint(&[self.bare_name.as_bytes()]);
        let mut row = Row {
            key: table,
            likeness: !table,
            fields: Vec::new(),
            numbers: Vec::new(),
        };
        for (column, value) in self.columns.iter().zip(values) {
            let text = value.as_deref().unwrap_or("\0");
            let field = Field::lasting(&column.name, text.as_bytes()).filter(|_| !column.is_serial);
            if column.is_key {
                row.key = fingerprint(&[&row.key.to_le_bytes(), text.as_bytes()]);
            } else if column.holds == Holds::Other && field.is_some() && value.is_some() {
                row.likeness = fingerprint(&[&row.likeness.to_le_bytes(), text.as_bytes()]);
            }
            row.fields.extend(field);
            match column.holds {
                Holds::Amount => row
                    .numbers
                    .extend(amount(text).map(|number| (column.name.clone(), number))),
                Holds::Json => {
                    let json = serde_json::from_str(text).unwrap_or_default();
                    numbers_in(&json, &column.name, &mut row.numbers);
                }
                Holds::Other => {}
            }
        }
        if keys == Keys::None {
            row.key = row.likeness;
        }
        row
    }
}

/// The lengths of its arrays, and its amounts, each by its path.
fn numbers_in(json: &Value, path: &str, numbers: &mut Vec<(Arc<str>, f64)>) {
    match json {
        Value::Array(items) => numbers.push((path.into(), items.len() as f64)),
        Value::Number(number) if names_an_amount(path) => {
            numbers.extend(amount(&number.to_string()).map(|number| (path.into(), number)));
        }
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(name, inner)| numbers_in(inner, &format!("{path}.{name}"), numbers));
        }
        _ => {}
    }
}
