//! The tables of a Postgres or MySQL database, as collections.

use std::collections::BTreeMap;
use std::sync::Arc;

use atmostonce_model::{Collection, Field, Keys, Row, fingerprint};
use serde_json::Value;

use super::Rows;
use crate::contents::{MOST_ROWS, amount, names_an_amount};
use crate::error::{Error, Result};

/// For each column: its table as SQL names it and as a point does, its name, how it is selected,
/// what it holds, whether it is in the primary key, and whether the server numbers it.
pub(crate) const POSTGRES_COLUMNS: &str = "
    select format('%I.%I', n.nspname, c.relname), c.relname, a.attname,
        format(case when t.typcategory = 'A' then 'pg_catalog.to_json(%I)' when t.typname = 'money' then '%I::numeric'
            else '%I' end, a.attname),
        case when t.typcategory = 'N' then 'number' when t.typcategory = 'A' or t.typname in ('json', 'jsonb')
            then 'json' else 'other' end,
        exists (select from pg_catalog.pg_index i
            where i.indrelid = c.oid and i.indisprimary and a.attnum = any (i.indkey))::int,
        (a.attidentity <> '' or exists (select from pg_catalog.pg_attrdef d where d.adrelid = c.oid
            and d.adnum = a.attnum and pg_catalog.pg_get_expr(d.adbin, d.adrelid) like 'nextval(%'))::int
    from pg_catalog.pg_class c
    join pg_catalog.pg_namespace n on n.oid = c.relnamespace
    join pg_catalog.pg_attribute a on a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped
    join pg_catalog.pg_type t on t.oid = a.atttypid
    where c.relkind in ('r', 'p') and not c.relispartition and n.nspname !~ '^pg_' and n.nspname <> 'information_schema'
        and has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select')
    order by c.oid, a.attnum";

pub(crate) const MYSQL_COLUMNS: &str = "
    select concat('`', replace(c.table_name, '`', '``'), '`'), c.table_name, c.column_name,
        concat('`', replace(c.column_name, '`', '``'), '`'),
        case when c.data_type in ('smallint', 'mediumint', 'int', 'bigint', 'decimal', 'float', 'double')
            or (c.data_type = 'tinyint' and c.column_type <> 'tinyint(1)') then 'number'
            when c.data_type = 'json' then 'json' else 'other' end,
        c.column_key = 'PRI', c.extra like '%auto_increment%'
    from information_schema.columns c
    join information_schema.tables t on t.table_schema = c.table_schema and t.table_name = c.table_name
    where c.table_schema = database() and t.table_type = 'BASE TABLE'
    order by c.table_name, c.ordinal_position";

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

pub(crate) fn read(
    link: &str,
    columns: &str,
    wanted: &dyn Fn(&str) -> bool,
    ask: impl Fn(&str) -> Result<Rows>,
) -> Result<Vec<Collection>> {
    let mut tables = described(ask(columns)?);
    tables.retain(|name, _| wanted(name));
    let mut collections = Vec::new();
    for (name, table) in tables {
        let selected: Vec<&str> = table
            .columns
            .iter()
            .map(|column| column.selected.as_str())
            .collect();
        let query = format!(
            "select {} from {name} limit {}",
            selected.join(", "),
            MOST_ROWS + 1
        );
        let mut rows = ask(&query)?;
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

fn described(catalog: Vec<Vec<Option<String>>>) -> BTreeMap<String, Table> {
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
    let names: Vec<String> = tables
        .values()
        .map(|table| table.bare_name.clone())
        .collect();
    for (whole_name, table) in &mut tables {
        if names
            .iter()
            .filter(|name| **name == table.bare_name)
            .count()
            > 1
        {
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
