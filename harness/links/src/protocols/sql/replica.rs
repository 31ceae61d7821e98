//! What a read-only replica does with a statement that is not a query.

use super::token::{Dialect, Token};

/// In order of strictness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Replica {
    #[default]
    Runs,
    /// The words do not tell, so the server is to run it in a read-only transaction.
    Decides,
    /// Such a transaction would not do: it allows some of these, such as NOTIFY.
    Refuses,
}

/// For a statement that is named as a write.
pub(super) fn of_write(tokens: &[Token], dialect: Dialect) -> Replica {
    let [verb, rest @ ..] = tokens else {
        return Replica::Decides;
    };
    let has = |words: &[&str]| rest.iter().any(|token| token.is_any(words));
    let next_is = |words: &[&str]| rest.first().is_some_and(|token| token.is_any(words));
    let runs = match dialect {
        _ if verb.is_any(&["call", "do"]) => return Replica::Decides,
        // A standby grants the three weakest modes.
        Dialect::Postgres if verb.is("lock") => match rest
            .rsplit(|token| token.is("in"))
            .next()
            .unwrap_or_default()
        {
            [first, second, ..] => {
                (first.is("row") && second.is_any(&["share", "exclusive"]))
                    || (first.is("access") && second.is("share"))
            }
            _ => false,
        },
        Dialect::Postgres => verb.is_any(&["checkpoint", "load"]),
        Dialect::Mysql if verb.is("lock") => !has(&["write"]),
        Dialect::Mysql if verb.is("xa") => {
            next_is(&["start", "begin", "end", "recover", "rollback"])
        }
        Dialect::Mysql => {
            verb.is_any(&["unlock", "flush", "check", "checksum"]) || next_is(&["temporary"])
        }
    };
    if runs {
        Replica::Runs
    } else {
        Replica::Refuses
    }
}
