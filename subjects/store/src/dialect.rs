//! The few places where the three databases spell things differently.

use crate::Access;

/// The longest `{key}`. Four of them fit in one MySQL index. Only MySQL enforces it, so check ids
/// where they come in.
pub const MAX_KEY_CHARS: usize = 191;

/// Which database a store runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
    MySql,
}

impl Dialect {
    /// Rewrites parameters and type names. Text between single quotes is left alone.
    pub(crate) fn spell(self, sql: &str) -> String {
        let mut spelled = String::with_capacity(sql.len() + 16);
        let mut rest = sql;
        let mut quoted = false;
        let mut parameters = 0;
        while let Some(next) = rest.chars().next() {
            let mut taken = next.len_utf8();
            quoted ^= next == '\'';
            if next == '?' && !quoted && self == Self::Postgres {
                parameters += 1;
                spelled.push_str(&format!("${parameters}"));
            } else if next == '{'
                && !quoted
                && let Some((name, native)) = self
                    .types()
                    .into_iter()
                    .find(|(name, _)| rest.starts_with(name))
            {
                spelled.push_str(native);
                taken = name.len();
            } else {
                spelled.push(next);
            }
            rest = &rest[taken..];
        }
        spelled
    }

    fn types(self) -> [(&'static str, &'static str); 4] {
        let [key, text, blob, integer] = match self {
            Self::Sqlite => ["TEXT", "TEXT", "BLOB", "INTEGER"],
            Self::Postgres => ["TEXT COLLATE \"C\"", "TEXT", "BYTEA", "BIGINT"],
            // MySQL's default collation would make "a" and "A" one id, and `utf8mb4_bin` "a" and "a
            // ".
            Self::MySql => [
                "VARCHAR(191) COLLATE utf8mb4_0900_bin",
                "LONGTEXT COLLATE utf8mb4_0900_bin",
                "LONGBLOB",
                "SIGNED",
            ],
        };
        [
            ("{key}", key),
            ("{text}", text),
            ("{blob}", blob),
            ("{integer}", integer),
        ]
    }

    pub(crate) fn begin(self, access: Access) -> &'static str {
        match (self, access) {
            // Taking the write lock later could fail at once, without waiting for it.
            (Self::Sqlite, Access::Write) => "BEGIN IMMEDIATE",
            (Self::Postgres, _) => "BEGIN ISOLATION LEVEL READ COMMITTED",
            _ => "BEGIN",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_is_not_rewritten() {
        let spelled = Dialect::Postgres.spell("SELECT 'é?''{blob}', CAST(? AS {blob}), ?");
        assert_eq!(spelled, "SELECT 'é?''{blob}', CAST($1 AS BYTEA), $2");
    }
}
