//! Asks the server what the user has defined.

use super::dialect::DIALECT;
use crate::protocols::sql::Catalog;

/// Learns a database's routines and views. `query` gives the rows of any number of queries, as
/// text.
pub async fn catalog<E>(
    query: impl AsyncFn(&str) -> Result<Vec<Vec<Option<String>>>, E>,
) -> Result<Catalog, E> {
    let mut definitions = Vec::new();
    let mut show_routines = String::new();
    for row in query(include_str!("definitions.sql")).await? {
        let [Some(kind), Some(name), view] = &row[..] else {
            continue;
        };
        let name = format!("`{}`", name.replace('`', "``"));
        match view {
            Some(view) => definitions.push(format!("CREATE VIEW {name} AS {view}")),
            None if kind == "VIEW" => {}
            None => show_routines += &format!("SHOW CREATE {kind} {name};"),
        }
    }
    if !show_routines.is_empty() {
        // Code that may not be read is NULL. Its routine stays unknown, and so is taken to write.
        definitions.extend(
            query(&show_routines)
                .await?
                .into_iter()
                .filter_map(|row| row.into_iter().nth(2)?),
        );
    }
    Ok(Catalog::of(definitions, DIALECT))
}
