//! The tables of a Postgres or MySQL database, as collections.

use std::collections::BTreeMap;
use std::sync::Arc;

use atmostonce_links::fingerprint;
use atmostonce_model::{Collection, Field, Keys, Row};

use super::{MOST_ROWS, Readings, amount, names_an_amount};
use crate::databases::Databases;
use crate::scenario::Engine;

/// For each column: its table as SQL names it and as a point does, its name, how it is selected, what it holds, whether
/// it is in the primary key, and whether the server numbers it.
const POSTGRES_COLUMNS: &str = "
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

const MYSQL_COLUMNS: &str = "
    select concat('`', replace(c.table_name, '`', '``'), '`'), c.table_name, c.column_name,
        concat('`', replace(c.column_name, '`', '``'), '`'),
        case when c.data_type in ('smallint', 'mediumint', 'int', 'bigint', 'decimal', 'float', 'double') then 'number'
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

pub(crate) async fn tables(
    link: &str,
    engine: Engine,
    databases: &Databases,
    readings: &Readings,
) -> Result<Vec<Collection>, String> {
    let catalog = databases.query(link, if engine == Engine::Postgres { POSTGRES_COLUMNS } else { MYSQL_COLUMNS });
    let mut collections = Vec::new();
    for (name, table) in described(catalog.await?).into_iter().filter(|(name, _)| readings.has_table(link, name)) {
        let selected: Vec<&str> = table.columns.iter().map(|column| column.selected.as_str()).collect();
        let query = format!("select {} from {name} limit {}", selected.join(", "), MOST_ROWS + 1);
        let mut rows = databases.query(link, &query).await?;
        let mut size = rows.len();
        if size > MOST_ROWS {
            rows.clear();
            let count = databases.query(link, &format!("select count(*) from {name}")).await?.concat();
            size = count.into_iter().flatten().find_map(|count| count.parse().ok()).ok_or("a count is no number")?;
        }
        let keys = table.keys();
        collections.push(Collection {
            link: link.to_owned(),
            adding: Some(format!("INSERT {}", table.bare_name)),
            moving: format!("UPDATE {}", table.bare_name),
            rows: rows.iter().map(|values| table.row(values, keys)).collect(),
            name,
            keys,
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
        table.columns.push(Column { name: name.into(), selected, holds, is_key, is_serial });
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
        let mut row = Row { key: fingerprint(&[self.bare_name.as_bytes()]), fields: Vec::new(), numbers: Vec::new() };
        for (column, value) in self.columns.iter().zip(values) {
            let text = value.as_deref().unwrap_or("\0");
            let is_in_key = match keys {
                // A row without a key is known by what does not change when its numbers move.
                Keys::None => {
                    column.holds == Holds::Other
                        && Field::lasting(&column.name, text.as_bytes()).is_some()
                        && value.is_some()
                }
                _ => column.is_key,
            };
            if is_in_key {
                row.key = fingerprint(&[&row.key.to_le_bytes(), text.as_bytes()]);
            }
            row.fields.extend(Field::lasting(&column.name, text.as_bytes()).filter(|_| !column.is_serial));
            let number = match column.holds {
                Holds::Amount => amount(text),
                Holds::Json => serde_json::from_str(text).ok().map(|json| items_in(&json) as f64),
                Holds::Other => None,
            };
            row.numbers.extend(number.map(|number| (column.name.clone(), number)));
        }
        row
    }
}

/// The items of an array, or of the arrays in an object.
fn items_in(json: &serde_json::Value) -> usize {
    match json {
        serde_json::Value::Array(items) => items.len(),
        serde_json::Value::Object(fields) => fields.values().map(items_in).sum(),
        _ => 0,
    }
}
