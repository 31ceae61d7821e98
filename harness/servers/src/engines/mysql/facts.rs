//! What belongs to a whole MySQL server.

use super::quoting::{literal, quote};
use crate::error::{Error, Result};
use crate::sql::dialect::{Fact, Facts};
use crate::sql::server::Server;
use crate::sql::session::Session;

/// Accounts and their privileges are the rows of these tables, in the database `mysql`.
const GRANT_TABLES: [&str; 9] = [
    "user",
    "global_grants",
    "db",
    "tables_priv",
    "columns_priv",
    "procs_priv",
    "proxies_priv",
    "role_edges",
    "default_roles",
];

/// Values must be read and written alike, whatever the server's defaults have become.
const PLAIN: &str =
    "set sql_mode = '', time_zone = '+00:00', sql_safe_updates = 0, lock_wait_timeout = 5";

const PERSISTED_AND_INSTALLED: &str = "\
    select concat('the variable ', variable_name), '', \
    concat('reset persist `', variable_name, '`') \
    from performance_schema.persisted_variables; \
    select concat('the plugin ', name), '', concat('uninstall plugin ', name) from mysql.plugin; \
    select concat('the component ', component_urn), '', \
    concat('uninstall component ', quote(component_urn)) from mysql.component";

/// The subject of the fact that a database exists is this and its name.
const DATABASE: &str = "the database ";

/// An account with no privileges can change none of this.
pub(super) fn read(server: &Server) -> Result<Facts> {
    if !server.is_own() {
        return Ok(Facts::new());
    }
    server.admin(|admin| {
        let installed = admin.rows(&format!("{PLAIN}; {PERSISTED_AND_INSTALLED}"))?;
        let mut facts: Facts = installed.into_iter().map(Fact::from).collect();
        let variables = admin.rows("show global variables")?;
        facts.extend(variables.into_iter().map(variable));
        facts.extend(accounts(admin)?);
        let transactions = admin.rows("xa recover convert xid")?;
        facts.extend(transactions.into_iter().filter_map(prepared));
        let mut databases = admin.column("show databases")?;
        databases.retain(|name| !name.starts_with(&server.prefix));
        for name in databases.iter().map(|name| quote(name)) {
            let subject = format!("{DATABASE}{name}");
            facts.insert(made(subject, format!("drop database {name}")));
        }
        for name in admin.column("show tables from mysql")? {
            let name = format!("mysql.{}", quote(&name));
            let subject = format!("the table {name}");
            facts.insert(made(subject, format!("drop table {name}")));
        }
        Ok(facts)
    })
}

/// A change to accounts empties the `caching_sha2_password` cache, without which a client that has
/// no TLS would need the server's RSA key. A login fills it again.
pub(super) fn reload(server: &Server) -> Result<()> {
    let mut session = server.session(server.endpoint.clone());
    session.run("do 0")?;
    session.close();
    Ok(())
}

/// A program reaches another database through the same connection, and all trials would share it.
pub(super) fn check_no_second_database(changes: &[String]) -> Result<()> {
    let Some(other) = changes.iter().find_map(|it| it.strip_prefix(DATABASE)) else {
        return Ok(());
    };
    let what = format!("the schema or the migration made a second database, {other}");
    let hint = "Only one is copied for each trial. Give each database a link of its own.";
    Err(Error::new(what).hint(hint))
}

/// Something that can be removed, and not made again.
fn made(subject: String, removal: String) -> Fact {
    Fact {
        subject,
        make_true: String::new(),
        make_false: removal,
    }
}

fn variable([name, value]: [String; 2]) -> Fact {
    let is_number = !value.is_empty()
        && value
            .bytes()
            .all(|byte| byte.is_ascii_digit() || b".-".contains(&byte));
    let value = if is_number { value } else { literal(&value) };
    Fact {
        subject: format!("the variable {name}"),
        make_true: format!("set global {name} = {value}"),
        make_false: format!("set global {name} = default"),
    }
}

fn accounts(admin: &mut Session) -> Result<Vec<Fact>> {
    let rows = admin.run(
        &GRANT_TABLES
            .map(|table| format!("select '{table}', t.* from mysql.{table} t"))
            .join(";"),
    )?;
    let fact = |table: &str| {
        let of_table = rows
            .iter()
            .filter_map(|row| row.split_first())
            .filter(|(of, _)| of.as_deref() == Some(table));
        let inserts = of_table.map(|(_, row)| {
            let values: Vec<_> = row
                .iter()
                .map(|value| value.as_deref().map_or("null".into(), literal))
                .collect();
            format!("insert into mysql.{table} values ({});", values.join(","))
        });
        let inserts: String = inserts.collect();
        Fact {
            subject: "accounts or their privileges".into(),
            make_true: format!(
                "{PLAIN}; begin; delete from mysql.{table}; {inserts} commit; flush privileges"
            ),
            make_false: String::new(),
        }
    };
    Ok(GRANT_TABLES.map(fact).into())
}

fn prepared([format, length, _, data]: [String; 4]) -> Option<Fact> {
    let (id, branch) = data
        .trim_start_matches("0x")
        .split_at_checked(2 * length.parse::<usize>().ok()?)?;
    Some(made(
        "an XA transaction".into(),
        format!("xa rollback x'{id}', x'{branch}', {format}"),
    ))
}
