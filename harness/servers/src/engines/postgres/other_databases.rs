//! The databases on one of the harness's own Postgres servers that are not the run's: `postgres`,
//! `template1`, and any that a schema or a migration made. A program can log in to them, so one
//! that it has changed is made again.

use std::collections::BTreeMap;

use super::quoting::quote;
use super::sessions;
use crate::error::Result;
use crate::sql::dialect::{OtherDatabases, SavedDatabases};
use crate::sql::server::Server;

pub(super) const ALL: &str = "select datname from pg_database";

/// Objects that did not come with the server have ids from here on.
const FIRST_USER_ID: u32 = 16384;

struct Others(BTreeMap<String, Saved>);

struct Saved {
    /// `None` if it takes no connections.
    digest: Option<Digest>,
    /// A database with the same contents. `None` if it is empty, as `template0` is.
    copy: Option<String>,
}

/// The number of rows, and the sum of the transactions that wrote them, for the catalogs and for
/// each table.
#[derive(PartialEq)]
struct Digest {
    is_empty: bool,
    tables: Vec<[String; 2]>,
}

pub(super) fn save(server: &Server) -> Result<SavedDatabases> {
    if !server.is_own() {
        return Ok(None);
    }
    let mut saved = BTreeMap::new();
    for name in names(server)? {
        let digest = digest(server, &name).ok();
        let copy = digest
            .as_ref()
            .is_none_or(|digest| !digest.is_empty)
            .then(|| server.new_name());
        if let Some(copy) = &copy {
            evict(server, &name);
            let create = format!("create database {copy} template {}", quote(&name));
            beside(server, &name, &[create])?;
        }
        saved.insert(name, Saved { digest, copy });
    }
    Ok(Some(Box::new(Others(saved))))
}

impl OtherDatabases for Others {
    fn are_unchanged(&self, server: &Server) -> bool {
        self.0
            .iter()
            .all(|(name, saved)| digest(server, name).ok() == saved.digest)
    }

    fn restore(&mut self, server: &Server) -> Result<bool> {
        let mut has_changed = false;
        let present = names(server)?;
        for name in &present {
            evict(server, name);
            if self
                .0
                .get(name)
                .is_none_or(|saved| digest(server, name).ok() != saved.digest)
            {
                let quoted = quote(name);
                let drop = [
                    format!("alter database {quoted} is_template false"),
                    format!("drop database {quoted} (force)"),
                ];
                beside(server, name, &drop)?;
                self.make_again(server, name)?;
                has_changed = true;
            }
        }
        let gone = self.0.keys().filter(|name| !present.contains(name));
        for name in gone.cloned().collect::<Vec<_>>() {
            self.make_again(server, &name)?;
            has_changed = true;
        }
        Ok(has_changed)
    }

    fn discard(&self, server: &Server) {
        for copy in self.0.values().filter_map(|saved| saved.copy.as_ref()) {
            let _ = server.admin(|admin| sessions::drop_database(admin, copy));
        }
    }
}

impl Others {
    fn make_again(&mut self, server: &Server, name: &str) -> Result<()> {
        let Some(saved) = self.0.get_mut(name) else {
            return Ok(());
        };
        let template = saved.copy.as_deref().unwrap_or("template0");
        let create = format!("create database {} template {template}", quote(name));
        beside(server, name, &[create])?;
        saved.digest = saved
            .digest
            .as_ref()
            .and_then(|_| digest(server, name).ok());
        Ok(())
    }
}

fn names(server: &Server) -> Result<Vec<String>> {
    let all = server.admin(|admin| admin.column(ALL))?;
    Ok(all
        .into_iter()
        .filter(|name| name != "template0" && !name.starts_with(&server.prefix))
        .collect())
}

/// It fails on a database that takes no connections, and then has nothing to do.
fn evict(server: &Server, name: &str) {
    let mut session = server.admin_on(name);
    let _ = sessions::evict(&mut session, name);
    session.close();
}

/// Runs statements about a database, from another one.
fn beside(server: &Server, name: &str, statements: &[String]) -> Result<()> {
    let other = if name == "postgres" {
        "template1"
    } else {
        "postgres"
    };
    let mut session = server.admin_on(other);
    statements.iter().try_for_each(|sql| session.execute(sql))?;
    session.close();
    Ok(())
}

fn digest(server: &Server, name: &str) -> Result<Digest> {
    let mut session = server.admin_on(name);
    let objects = format!(
        "select xmin from pg_depend where objid >= {FIRST_USER_ID} \
         union all select xmin from pg_class where oid >= {FIRST_USER_ID} \
         union all select xmin from pg_proc where oid >= {FIRST_USER_ID} \
         union all select xmin from pg_namespace where oid >= {FIRST_USER_ID}"
    );
    let sum = "select count(*), sum(xmin::text::int8) from";
    let of_tables = session.column(&format!(
        "select case relkind when 'S' then 'select last_value, is_called from' else '{sum}' end \
         || ' ' || oid::regclass \
         from pg_class where oid >= {FIRST_USER_ID} and relkind in ('r', 'S') \
         and relpersistence <> 't' order by oid"
    ))?;
    let tables = session.rows(&format!(
        "{sum} ({objects}) objects; {sum} pg_namespace; {}",
        of_tables.join(";")
    ))?;
    session.close();
    Ok(Digest {
        is_empty: tables.first().is_some_and(|[count, _]| count == "0"),
        tables,
    })
}
