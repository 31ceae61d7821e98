//! What belongs to a whole Postgres server.

use crate::error::Result;
use crate::sql::dialect::{Fact, Facts};
use crate::sql::server::Server;

const FACTS: &str = include_str!("facts.sql");
const SETTINGS: &str = include_str!("settings.sql");

const OF_ROLES: &str = "\
    select format('role %s %s', coalesce(nullif(setrole, 0)::regrole::text, 'all'), \
    'in database ' || quote_ident(datname)), \
    split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1) \
    from pg_db_role_setting left join pg_database on setdatabase = pg_database.oid, \
    unnest(setconfig) setting";
const OF_SYSTEM: &str =
    "select 'system', name, setting from pg_file_settings where sourcefile like '%.auto.conf'";

pub(super) fn read(server: &Server) -> Result<Facts> {
    let prefix = &server.prefix;
    let as_facts = |settings: String| {
        format!("with settings (target, name, value) as ({settings})\n{SETTINGS}")
    };
    let sql = match &server.account {
        // All that an account with no privileges can change is its own settings.
        Some(account) => as_facts(format!(
            "{OF_ROLES} where datname is null and setrole = '{}'::regrole",
            account.name
        )),
        None => {
            let settings = format!(
                "{OF_ROLES} where starts_with(datname, '{prefix}') is not true union all \
                 {OF_SYSTEM}"
            );
            format!(
                "{};\n{}",
                as_facts(settings),
                FACTS.replace("{prefix}", prefix)
            )
        }
    };
    Ok(server
        .admin(|admin| admin.rows(&sql))?
        .into_iter()
        .map(Fact::from)
        .collect())
}

/// The server reads its files before it takes the next connection.
pub(super) fn reload(server: &Server) -> Result<()> {
    if server.is_own() {
        server.execute("select pg_reload_conf()")?;
    }
    Ok(())
}
