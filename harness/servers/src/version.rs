//! Which servers are supported. Others answer to the same names and protocols, and would fail later
//! and obscurely.

use crate::error::{Error, Result};
use crate::spec::Kind;

const OTHER_PRODUCTS: &[&str] = &["MariaDB", "TiDB", "Vitess", "CockroachDB", "Redshift"];

/// `text` is what `--version` prints, or what `select version()` gives.
pub(crate) fn check(kind: Kind, text: &str) -> Result<()> {
    let (oldest, supported) = match kind {
        Kind::Postgres => (13, "Postgres 13 or later"),
        Kind::Mysql => (8, "MySQL 8.0 or later"),
        Kind::Redis => return Ok(()),
    };
    let text = without_path(text);
    let other = OTHER_PRODUCTS
        .iter()
        .find(|product| text.to_lowercase().contains(&product.to_lowercase()));
    let number = number(text).unwrap_or_default();
    let major = number
        .split(|c: char| !c.is_ascii_digit())
        .next()
        .and_then(|major| major.parse::<u32>().ok());
    let name = match other {
        Some(product) => product.to_string(),
        None if major.is_some_and(|major| major < oldest) => format!("{kind} {number}"),
        None => return Ok(()),
    };
    Err(Error::new(format!("{name} is not supported")).hint(format!("Use {supported}.")))
}

pub(crate) fn number(text: &str) -> Option<&str> {
    without_path(text)
        .split([' ', '=', '\n'])
        .find(|word| word.starts_with(|first: char| first.is_ascii_digit()))
}

/// `mysqld` prints its own path first.
fn without_path(text: &str) -> &str {
    text.split_once(" Ver ").map_or(text, |(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_server_or_another_product_is_refused_by_name() {
        for (kind, text, name) in [
            (Kind::Mysql, "10.11.6-MariaDB-0+deb12u1", "MariaDB"),
            (Kind::Mysql, "8.0.11-TiDB-v7.5.0", "TiDB"),
            (
                Kind::Mysql,
                "/opt/my 9/mysqld  Ver 5.7.44 for Linux on x86_64",
                "MySQL 5.7.44",
            ),
            (
                Kind::Postgres,
                "postgres (PostgreSQL) 12.20",
                "Postgres 12.20",
            ),
            (
                Kind::Postgres,
                "PostgreSQL 9.6.24 on x86_64-pc-linux-gnu",
                "Postgres 9.6.24",
            ),
        ] {
            assert_eq!(
                check(kind, text).unwrap_err().message,
                format!("{name} is not supported")
            );
        }
        for (kind, text) in [
            (Kind::Mysql, "/opt/not-mariadb/mysqld  Ver 8.0.33 for Linux"),
            (Kind::Postgres, "PostgreSQL 13.1 on x86_64"),
            (Kind::Postgres, "postgres (PostgreSQL) 18beta1"),
        ] {
            check(kind, text).unwrap();
        }
    }
}
