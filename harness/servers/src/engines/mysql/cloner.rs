//! Copying a MySQL database, and making a used copy as good as new.
//!
//! A survey has one line for the database's objects, then two for each table: its definition, with
//! the next `AUTO_INCREMENT` value, and a digest of its rows. A copy is clean when its survey is
//! the one that it had when new.

use super::account::create_database;
use super::definitions::{Definitions, Stored, Table};
use super::sessions::{IMPATIENT, evict};
use super::stored_code::Creator;
use crate::error::Result;
use crate::sql::dialect::DatabaseCloner;
use crate::sql::server::Server;
use crate::sql::session::Session;
use crate::watcher::Watcher;

/// Rows are copied as they are, zeros and old dates included, and in any order.
const LENIENT: &str =
    "set foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'";

pub(super) fn capture(
    server: &Server,
    mut session: Session,
    name: &str,
    mut watcher: Watcher,
) -> Result<Box<dyn DatabaseCloner>> {
    evict(&mut session, name)?;
    let definitions = Definitions::read(server, &mut session, name)?;
    for code in definitions.code() {
        watcher.read(code.as_bytes());
    }
    session.close();
    Ok(Box::new(definitions))
}

impl DatabaseCloner for Definitions {
    fn clone_to(&self, server: &Server, session: &mut Session, name: &str) -> Result<Vec<String>> {
        create_database(server, name, &format!("collate {}", self.collation))?;
        session.run(LENIENT)?;
        for table in &self.tables {
            session.run(&format!(
                "{}; {}",
                table.create.replace(&self.database, name),
                self.fill(table)
            ))?;
        }
        self.create(session, &self.routines, name)?;
        self.create_views(session, name)?;
        self.tables
            .iter()
            .try_for_each(|table| self.create(session, &table.triggers, name))?;
        let survey = self.survey(session, name)?;
        self.create(session, &self.events, name)?;
        session.close();
        Ok(survey)
    }

    fn reset(
        &self,
        session: &mut Session,
        name: &str,
        when_clean: &mut Vec<String>,
    ) -> Result<bool> {
        // Events would go on changing an idle copy.
        if !self.events.is_empty() {
            return Ok(false);
        }
        // Observers have used this connection, and will use the next.
        session.close();
        session.run(&format!("{IMPATIENT}; {}", self.outwait_transactions()))?;
        let survey = self.survey(session, name)?;
        let (Some((objects, now)), Some((clean_objects, clean))) =
            (survey.split_first(), when_clean.split_first())
        else {
            return Ok(false);
        };
        let tables = self
            .tables
            .iter()
            .zip(now.as_chunks().0)
            .zip(clean.as_chunks().0);
        let changed: Vec<((_, &[String; 2]), &[String; 2])> =
            tables.filter(|((_, now), clean)| now != clean).collect();
        let altered = |now: &str, clean: &str| split_counter(now).0 != split_counter(clean).0;
        if objects != clean_objects
            || changed
                .iter()
                .any(|((_, now), clean)| altered(&now[0], &clean[0]))
        {
            return Ok(false);
        }
        for ((table, now), clean) in changed {
            self.restore(session, name, table, now, clean)?;
            if survey_tables(session, std::slice::from_ref(table))? != clean {
                return Ok(false);
            }
        }
        session.close();
        Ok(true)
    }
}

impl Definitions {
    fn fill(&self, table: &Table) -> String {
        let columns = table
            .columns
            .iter()
            .map(|(column, _)| &**column)
            .collect::<Vec<_>>()
            .join(",");
        match table.has_rows {
            true => format!(
                "insert into {0} ({columns}) select {columns} from {1}.{0}",
                table.name, self.database
            ),
            false => "do 0".into(),
        }
    }

    fn create(&self, session: &mut Session, objects: &[Stored], name: &str) -> Result<()> {
        for object in objects {
            let create = object.create.replace(&self.database, name);
            match self.creator.as_ref().filter(|_| Creator::takes(&create)) {
                Some(creator) => creator.create(name, &object.settings, &create)?,
                None => {
                    session.run(&object.settings)?;
                    session.run(&create)?;
                }
            }
        }
        Ok(())
    }

    /// A view may rest on others, so those that fail are tried again while any succeeds.
    fn create_views(&self, session: &mut Session, name: &str) -> Result<()> {
        let mut left: Vec<_> = self.views.iter().collect();
        while !left.is_empty() {
            let before = left.len();
            let mut failure = Ok(());
            left.retain(|view| {
                self.create(session, std::slice::from_ref(view), name)
                    .map_err(|error| failure = Err(error))
                    .is_err()
            });
            if left.len() == before {
                return failure;
            }
        }
        Ok(())
    }

    /// A session that has left the database escapes eviction. If it has a transaction open here,
    /// this fails.
    fn outwait_transactions(&self) -> String {
        let locks: Vec<_> = self
            .tables
            .iter()
            .map(|table| format!("{} write", table.name))
            .collect();
        if locks.is_empty() {
            "do 0".into()
        } else {
            format!("lock tables {}; unlock tables", locks.join(","))
        }
    }

    fn survey(&self, session: &mut Session, name: &str) -> Result<Vec<String>> {
        let views = self
            .views
            .iter()
            .map(|view| format!("; show create view {}", view.name))
            .collect::<String>();
        let objects = session.run(&format!(
            "{LENIENT}, names utf8mb4; show create database {name}; show full tables; \
             select trigger_name, event_object_table, event_manipulation, action_timing, \
             action_order, action_statement \
             from information_schema.triggers where trigger_schema = '{name}' order by 1; \
             select routine_name, routine_type, routine_definition, last_altered \
             from information_schema.routines where routine_schema = '{name}' order by 1, 2; \
             select event_name from information_schema.events \
             where event_schema = '{name}'{views}"
        ))?;
        Ok([
            vec![format!("{objects:?}")],
            survey_tables(session, &self.tables)?,
        ]
        .concat())
    }

    /// MySQL cannot turn triggers off, so they are dropped for the time.
    fn restore(
        &self,
        session: &mut Session,
        name: &str,
        table: &Table,
        now: &[String; 2],
        clean: &[String; 2],
    ) -> Result<()> {
        if now[1] != clean[1] {
            let drops = table
                .triggers
                .iter()
                .map(|trigger| format!("drop trigger {};", trigger.name));
            let drops: String = drops.collect();
            let fill = self.fill(table);
            session.run(&format!("{drops} delete from {}; {fill}", table.name))?;
            self.create(session, &table.triggers, name)?;
            session.run(&format!("{LENIENT}, names utf8mb4"))?;
        }
        if now[0] != clean[0] {
            session.run(&format!(
                "alter table {} auto_increment = {}",
                table.name,
                split_counter(&clean[0]).1
            ))?;
        }
        Ok(())
    }
}

fn survey_tables(session: &mut Session, tables: &[Table]) -> Result<Vec<String>> {
    let shows = tables
        .iter()
        .map(|table| format!("show create table {};", table.name))
        .collect::<String>();
    let digests = tables
        .iter()
        .enumerate()
        .map(|(n, table)| format!("select {n}, {} from {}", digest(table), table.name));
    let mut creates = session.rows::<2>(&format!(
        "{shows} {} do 0",
        union(&digests.collect::<Vec<_>>())
    ))?;
    let mut digests = creates.split_off(tables.len().min(creates.len()));
    digests.sort_by_key(|[n, _]| n.parse::<usize>().ok());
    Ok(creates
        .into_iter()
        .zip(digests)
        .flat_map(|([_, create], [_, digest])| [create, digest])
        .collect())
}

/// Joins queries into few statements, since each has a cost of its own, but none too deep for the
/// server's parser.
fn union(queries: &[String]) -> String {
    queries
        .chunks(100)
        .map(|chunk| chunk.join(" union all ") + ";")
        .collect()
}

/// `CHECKSUM TABLE` would not do: it is a sum of CRCs, which can miss two rows that have swapped a
/// value.
fn digest(table: &Table) -> String {
    let value = |(column, kind): &(String, String)| match kind.as_str() {
        // As text it would lose digits.
        "float" => format!("ifnull(sha2({column} + 0e0, 256), '')"),
        _ => format!("ifnull(sha2(cast({column} as binary), 256), '')"),
    };
    let values = table
        .columns
        .iter()
        .map(value)
        .chain(["''".into()])
        .collect::<Vec<_>>()
        .join(",");
    let row =
        format!("cast(conv(left(sha2(concat_ws(',', {values}), 256), 15), 16, 10) as unsigned)");
    if table.has_rows {
        format!("concat(count(*), ' ', sum({row}))")
    } else {
        "concat(count(*))".into()
    }
}

/// A table's definition without the next `AUTO_INCREMENT` value, and that value.
fn split_counter(create: &str) -> (String, &str) {
    let split = || {
        let (columns, options) = create.split_once("\n) ENGINE=")?;
        let (engine, rest) = options.split_once(' ')?;
        let (counter, rest) = rest.strip_prefix("AUTO_INCREMENT=")?.split_once(' ')?;
        Some((format!("{columns}\n) ENGINE={engine} {rest}"), counter))
    };
    split().unwrap_or((create.into(), "1"))
}
