//! Triggers and functions on a user's MySQL.
//!
//! A server that has a binary log lets only an account with `SUPER` create them, and that would
//! also let it change the server's settings. So the account in the user's URL creates them, in the
//! link's database, to run as the link's account.

use atmostonce_sql::{Lexeme, lexemes, replace};

use super::driver::connect;
use super::dump::{SYNTAX, definers};
use super::quoting::hex;
use super::sessions::IMPATIENT;
use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::sql::server::Server;
use crate::sql::session::Session;

const NOT_PREPARABLE: &str = "not supported in the prepared statement protocol";

#[derive(Clone)]
pub(super) struct Creator {
    admin: Endpoint,
    account: String,
}

impl Creator {
    /// `None` if the link's account can create them by itself.
    pub fn for_server(server: &Server) -> Result<Option<Creator>> {
        let Some(account) = &server.account else {
            return Ok(None);
        };
        let is_needed = server.admin(|admin| {
            admin.column("select @@log_bin and not @@log_bin_trust_function_creators")
        })?;
        Ok((is_needed == ["1"]).then(|| Creator {
            admin: server.endpoint.clone(),
            account: account.name.clone(),
        }))
    }

    /// Whether `sql` begins to create a trigger or a function in the session's own database.
    pub fn takes(sql: &str) -> bool {
        if !lexemes(SYNTAX, sql)
            .next()
            .is_some_and(|first| first.is("create"))
        {
            return false;
        }
        let sql = replace(sql, definers(sql), " ");
        let words: Vec<_> = lexemes(SYNTAX, &sql)
            .filter(|word| !word.is_any(&["if", "not", "exists"]))
            .take(4)
            .collect();
        let [_, noun, name, next] = words[..] else {
            return false;
        };
        // After a name that has a database comes a dot. After digits it is read as part of a
        // number.
        let has_dot = |word: Lexeme| word.token.name().is_none() && word.text.contains('.');
        noun.is_any(&["trigger", "function"])
            && !has_dot(name)
            && next.is_any(&["before", "after", "("])
    }

    /// `sql` is one that it [takes](Creator::takes). `settings` is a `SET` statement of the
    /// harness's own.
    pub fn create(&self, database: &str, settings: &str, sql: &str) -> Result<()> {
        let sql = replace(sql, definers(sql), " ");
        let first = lexemes(SYNTAX, &sql).next().map(|create| create.span());
        let sql = replace(
            &sql,
            first,
            &format!("create definer = {}@'%' ", self.account),
        );
        let mut admin = Session::new(connect, self.admin.database(database));

        // Only the server knows where the statement ends. It cannot prepare one of this kind, and
        // says so; but if a second statement follows, which must not run as this account, it finds
        // a syntax error first.
        let hex = hex(sql.as_bytes());
        match admin.run(&format!(
            "{settings}; set @code = _utf8mb4 x'{hex}'; prepare code from @code"
        )) {
            Err(error) if error.message.contains(NOT_PREPARABLE) => {}
            other => {
                let cause = other
                    .err()
                    .map_or("it is of another kind".into(), |error| error.message);
                return Err(Error::new(format!(
                    "on a server of yours that has a binary log, a trigger or a function must be \
                     sent as one statement: {cause}"
                )));
            }
        }
        admin.run(&format!("{IMPATIENT}; {settings}"))?;
        admin.run(&sql)?;
        admin.close();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_for_the_sessions_own_database_is_taken() {
        for sql in [
            "/*!50003 CREATE*/ /*!50017 DEFINER=a@b*/ /*!50003 TRIGGER `t` AFTER",
            "create function if not exists f()",
        ] {
            assert!(Creator::takes(sql), "{sql}");
        }
        for sql in [
            "create trigger shop.t after",
            "create function shop . f()",
            "create function 1shop.f()",
            "create function f returns int soname 'f'",
            "drop function f()",
        ] {
            assert!(!Creator::takes(sql), "{sql}");
        }
    }
}
