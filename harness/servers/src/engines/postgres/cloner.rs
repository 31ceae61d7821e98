//! Copying a Postgres database, and making a used copy as good as new.
//!
//! Every row carries the id of the transaction that wrote it. A table or a catalog is therefore
//! unchanged if it has as many rows as in the template, and none was written after the copy was
//! last clean. Changed tables are truncated and not just emptied, so that later rows lie in the
//! same order as in a new copy.

use super::sessions::evict;
use crate::error::Result;
use crate::sql::dialect::DatabaseCloner;
use crate::sql::server::Server;
use crate::sql::session::Session;
use crate::watcher::Watcher;

/// With more than this in its tables, a template is copied every time and no rows are kept in
/// memory.
const MOST_SEED_BYTES: u64 = 64 << 20;

const USER_RELATIONS: &str = "pg_class c join pg_namespace n on n.oid = c.relnamespace \
                              where n.nspname !~ '^(pg_|information_schema$)'";
const THIS_DATABASE: &str = "(select oid from pg_database where datname = current_database())";
/// The id of a new transaction, as rows carry it.
const NOW: &str = "select txid_current() % 4294967296";

struct Template {
    name: String,
    strategy: &'static str,
    /// `CREATE DATABASE` does not copy these: the role, if any, the setting, and its value, all
    /// quoted.
    settings: Vec<[String; 3]>,
    /// Nor its owner, nor the privileges on it, if they were changed: each one, and who has it.
    owner: String,
    privileges: Vec<[String; 2]>,
    contents: Option<Contents>,
}

struct Contents {
    /// All that a reset cannot put back.
    catalogs: Counted,
    seeded: Vec<Seeded>,
    /// The object ids of the tables with no rows. A copy has the same ids.
    empty: Vec<String>,
    rewind_sequences: String,
    /// The role that fills tables. That can run the schema's code, which must not be a superuser on
    /// a user's server.
    filler: String,
}

/// Something that can follow `FROM`, and its number of rows in the template.
struct Counted {
    source: String,
    rows: String,
}

struct Seeded {
    oid: String,
    counted: Counted,
    refill: String,
}

pub(super) fn capture(
    server: &Server,
    mut session: Session,
    name: &str,
    _: Watcher,
) -> Result<Box<dyn DatabaseCloner>> {
    // A database can be copied only while nobody is connected to it.
    session.run("select 1")?;
    server.execute(&format!("alter database {name} allow_connections false"))?;
    evict(&mut session, name)?;
    let template = Template::read(&mut session, name, server)?;
    session.close();
    Ok(Box::new(template))
}

impl Template {
    fn read(session: &mut Session, name: &str, server: &Server) -> Result<Template> {
        let settings = session.rows(&format!(
            "select case when setrole <> 0 then setrole::regrole::text end, split_part(s, '=', 1), \
                    quote_literal(substr(s, strpos(s, '=') + 1)) \
             from pg_db_role_setting, unnest(setconfig) s where setdatabase = {THIS_DATABASE}"
        ))?;
        // Copying files is quicker than logging each page, but forces two checkpoints on everybody.
        let has_choice =
            session.column("select current_setting('server_version_num')::int >= 150000")? == ["t"];
        let strategy = if has_choice && server.is_own() {
            "strategy file_copy"
        } else {
            ""
        };
        let owner = session.column(&format!(
            "select datdba::regrole from pg_database where oid = {THIS_DATABASE}"
        ))?;
        let privileges = session.rows(&format!(
            "select privilege_type, coalesce(nullif(grantee, 0)::regrole::text, 'public') \
             from pg_database, aclexplode(datacl) where oid = {THIS_DATABASE}"
        ))?;
        let filler = server
            .account
            .as_ref()
            .map_or("none", |account| &account.name);
        let contents = if can_reset(session)? {
            Some(Contents::read(session, filler)?)
        } else {
            None
        };
        Ok(Template {
            name: name.into(),
            strategy,
            settings,
            owner: owner.concat(),
            privileges,
            contents,
        })
    }
}

/// A reset plays the part of a replica, so that no trigger or rule fires. That takes a superuser,
/// and some do fire.
fn can_reset(session: &mut Session) -> Result<bool> {
    let sql = format!(
        "select current_setting('is_superuser') = 'on' \
         and not exists (select from pg_trigger where tgenabled in ('A', 'R')) \
         and not exists (select from pg_rewrite where ev_enabled in ('A', 'R')) \
         and (select coalesce(sum(pg_table_size(c.oid)), 0) \
         from {USER_RELATIONS} and relkind = 'r') < {MOST_SEED_BYTES}"
    );
    Ok(session.column(&sql)? == ["t"])
}

impl Contents {
    fn read(session: &mut Session, filler: &str) -> Result<Contents> {
        let mut seeded = Vec::new();
        let mut empty = Vec::new();
        let tables = session.rows(&format!(
            "select c.oid, format('%I.%I', nspname, relname), \
                    (select string_agg(quote_ident(attname), ',') from pg_attribute \
                     where attrelid = c.oid and attnum > 0 and not attisdropped \
                     and attgenerated = '') \
             from {USER_RELATIONS} and relkind = 'r'"
        ))?;
        for [oid, table, columns] in tables {
            let source = format!("only {table}");
            let all = "count(*), quote_literal(array_agg(t.*))";
            let sql = format!("select {all} from {source} t having count(*) > 0");
            let Some([rows, values]) = session.rows(&sql)?.pop() else {
                empty.push(oid);
                continue;
            };
            let refill = format!(
                "insert into {table} ({columns}) overriding system value \
                 select {columns} from unnest({values}::{table}[]);"
            );
            let counted = Counted { source, rows };
            seeded.push(Seeded {
                oid,
                counted,
                refill,
            });
        }
        let rewind_sequences = rewind_sequences(session)?;
        Ok(Contents {
            catalogs: catalogs(session)?,
            seeded,
            empty,
            rewind_sequences,
            filler: filler.into(),
        })
    }

    /// The object ids of the tables that differ, or `None` if anything else does.
    fn changed_tables(&self, session: &mut Session, since: &str) -> Result<Option<Vec<String>>> {
        let catalogs = [self.catalogs.if_changed("0", since)].into_iter();
        let seeded = self
            .seeded
            .iter()
            .map(|table| table.counted.if_changed(&table.oid, since));
        let queries: Vec<_> = catalogs
            .chain(seeded)
            .chain([with_size(&self.empty, "> 0")])
            .collect();
        let changed = session.column(&queries.join(";"))?;
        Ok((!changed.iter().any(|oid| oid == "0")).then_some(changed))
    }

    fn refill(&self, session: &mut Session, changed: &[String]) -> Result<()> {
        let names = session.column(&format!(
            "select unnest('{{{}}}'::oid[])::regclass",
            changed.join(",")
        ))?;
        // Foreign keys may take more tables along.
        let seeded: Vec<_> = self.seeded.iter().map(|table| table.oid.clone()).collect();
        let emptied = session.column(&format!(
            "begin; set local session_replication_role = replica; set local role {}; truncate {} \
             cascade; {}",
            self.filler,
            names.join(","),
            with_size(&seeded, "= 0")
        ))?;
        let refills = self
            .seeded
            .iter()
            .filter(|table| emptied.contains(&table.oid))
            .map(|table| &*table.refill);
        session.execute(&refills.chain(["commit"]).collect::<String>())
    }
}

impl Counted {
    /// A query that gives `label` if any row was written or removed after the transaction `since`.
    fn if_changed(&self, label: &str, since: &str) -> String {
        let Counted { source, rows } = self;
        format!(
            "select {label} from {source} having count(*) <> {rows} or min(age(xmin)) < \
             age('{since}'::xid)"
        )
    }
}

fn with_size(oids: &[String], condition: &str) -> String {
    format!(
        "select o from unnest('{{{}}}'::oid[]) o where pg_relation_size(o) {condition}",
        oids.join(",")
    )
}

/// Materialized views count as catalogs: they cannot be filled by hand.
fn catalogs(session: &mut Session) -> Result<Counted> {
    let mut sources = session.column(
        "select format('%s.%I', relnamespace::regnamespace, relname) from pg_class \
         where relnamespace = 'pg_catalog'::regnamespace and relkind = 'r' and not relisshared \
           and relname <> 'pg_namespace' or relkind = 'm' and relispopulated",
    )?;
    sources.extend([
        // The schemas of temporary tables stay behind, empty.
        "pg_namespace where nspname !~ '^pg_(toast_)?temp_'".into(),
        "pg_database where datname = current_database()".into(),
        format!("pg_db_role_setting where setdatabase = {THIS_DATABASE}"),
    ]);
    let source = format!(
        "(select xmin from {}) catalogs",
        sources.join(" union all select xmin from ")
    );
    Ok(Counted {
        rows: session.value(&format!("select count(*) from {source}"))?,
        source,
    })
}

fn rewind_sequences(session: &mut Session) -> Result<String> {
    let sequences = format!(
        "select c.oid, format('%I.%I', nspname, relname) from {USER_RELATIONS} and relkind = 'S'"
    );
    let mut values = Vec::new();
    for [oid, sequence] in session.rows(&sequences)? {
        for [last, called] in
            session.rows(&format!("select last_value, is_called from {sequence}"))?
        {
            values.push(format!("({oid}::oid, '{last}'::int8, '{called}'::bool)"));
        }
    }
    Ok(match values.join(",") {
        none if none.is_empty() => none,
        values => format!(
            "select count(setval(s, last, called)) from (values {values}) v (s, last, called);"
        ),
    })
}

impl DatabaseCloner for Template {
    fn clone_to(&self, server: &Server, _: &mut Session, name: &str) -> Result<Vec<String>> {
        server.admin(|admin| {
            let options = format!(
                "template {} owner {} {}",
                self.name, self.owner, self.strategy
            );
            admin.run(&format!("create database {name} {options}"))?;
            if !self.privileges.is_empty() {
                admin.run(&format!("revoke all on database {name} from public"))?;
            }
            for [privilege, role] in &self.privileges {
                admin.run(&format!("grant {privilege} on database {name} to {role}"))?;
            }
            for [role, setting, value] in &self.settings {
                let whose = if role.is_empty() {
                    String::new()
                } else {
                    format!("role {role} in")
                };
                let quoted = format!("\"{}\"", setting.replace('.', "\".\""));
                // Lists, such as `search_path`, cannot be given back as one literal.
                admin.run(&format!(
                    "select set_config('{setting}', {value}, true); alter {whose} database \
                     {name} set {quoted} from current"
                ))?;
            }
            admin.column(NOW)
        })
    }

    fn reset(&self, session: &mut Session, _: &str, when_clean: &mut Vec<String>) -> Result<bool> {
        let (Some(contents), [since]) = (&self.contents, &when_clean[..]) else {
            return Ok(false);
        };
        // Observers have used this session.
        session.run("discard all")?;
        let Some(changed) = contents.changed_tables(session, since)? else {
            return Ok(false);
        };
        if !changed.is_empty() {
            contents.refill(session, &changed)?;
        }
        *when_clean = session
            .column(&format!("{}{NOW}", contents.rewind_sequences))?
            .pop()
            .into_iter()
            .collect();
        Ok(true)
    }
}
