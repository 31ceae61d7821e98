//! Everything in a MySQL database, as the statements that make it. MySQL cannot copy a database by
//! itself.

use atmostonce_sql::replace;

use super::dump::definers;
use super::quoting::{literal, quote};
use super::stored_code::Creator;
use crate::error::Result;
use crate::sql::server::Server;
use crate::sql::session::Session;

pub(super) struct Definitions {
    pub database: String,
    pub collation: String,
    pub tables: Vec<Table>,
    pub routines: Vec<Stored>,
    pub views: Vec<Stored>,
    pub events: Vec<Stored>,
    pub creator: Option<Creator>,
}

pub(super) struct Table {
    /// Quoted, like every name here.
    pub name: String,
    pub create: String,
    /// Those that can be given a value, with their types.
    pub columns: Vec<(String, String)>,
    pub has_rows: bool,
    /// In the order in which they fire.
    pub triggers: Vec<Stored>,
}

/// A routine, view, trigger or event.
pub(super) struct Stored {
    pub name: String,
    /// It keeps the settings under which it was made.
    pub settings: String,
    pub create: String,
}

impl Definitions {
    pub fn read(server: &Server, session: &mut Session, database: &str) -> Result<Definitions> {
        // The queries below must be answered with quoted names, in MySQL's own syntax.
        let collation = session
            .column("set sql_mode = '', sql_quote_show_create = 1; select @@collation_database")?;
        let mut tables = Vec::new();
        let mut views = Vec::new();
        for [name, kind] in session.rows("show full tables")? {
            match kind.as_str() {
                "VIEW" => views.push(Stored::read(session, "view", &name)?),
                _ => tables.push(Table::read(session, &name)?),
            }
        }
        let routines = "\
            select routine_type, routine_name from information_schema.routines \
            where routine_schema";
        let events = "select 'event', event_name from information_schema.events where event_schema";
        let routines = Stored::read_all(session, &format!("{routines} = '{database}'"))?;
        let events = Stored::read_all(session, &format!("{events} = '{database}'"))?;
        for event in &events {
            session.run(&format!("alter event {} disable", event.name))?;
        }
        let creator = Creator::for_server(server)?;
        let collation = collation.concat();
        Ok(Definitions {
            database: database.into(),
            collation,
            tables,
            routines,
            views,
            events,
            creator,
        })
    }

    pub fn code(&self) -> impl Iterator<Item = &str> {
        let triggers = self.tables.iter().flat_map(|table| &table.triggers);
        triggers
            .chain(&self.routines)
            .chain(&self.views)
            .chain(&self.events)
            .map(|stored| &*stored.create)
    }
}

impl Table {
    fn read(session: &mut Session, name: &str) -> Result<Table> {
        let literal = literal(name);
        let columns = session.rows(&format!(
            "select column_name, data_type from information_schema.columns \
             where table_schema = database() and table_name = {literal} \
             and coalesce(generation_expression, '') = '' order by ordinal_position"
        ))?;
        let triggers = format!(
            "select 'trigger', trigger_name from information_schema.triggers \
             where trigger_schema = database() and event_object_table = {literal} \
             order by action_order"
        );
        let name = quote(name);
        let [_, create] = session
            .rows(&format!("show create table {name}"))?
            .pop()
            .unwrap_or_default();
        Ok(Table {
            create,
            columns: columns
                .into_iter()
                .map(|[column, kind]| (quote(&column), kind))
                .collect(),
            has_rows: !session
                .run(&format!("select 1 from {name} limit 1"))?
                .is_empty(),
            triggers: Stored::read_all(session, &triggers)?,
            name,
        })
    }
}

impl Stored {
    /// `list` gives kinds and names.
    fn read_all(session: &mut Session, list: &str) -> Result<Vec<Stored>> {
        session
            .rows(list)?
            .iter()
            .map(|[kind, name]| Stored::read(session, kind, name))
            .collect()
    }

    fn read(session: &mut Session, kind: &str, name: &str) -> Result<Stored> {
        let name = quote(name);
        let row: [String; 6] = session
            .rows(&format!("show create {kind} {name}"))?
            .pop()
            .unwrap_or_default();
        let (mode, create, collation) = match (kind, row) {
            ("view", [_, create, _, collation, ..]) => (String::new(), create, collation),
            ("event", [_, mode, _, create, _, collation]) => (mode, create, collation),
            (_, [_, mode, create, _, collation, _]) => (mode, create, collation),
        };
        // A dump that `migrate` loaded may have named an account that the server lacks.
        let create = replace(&create, definers(&create), "");
        Ok(Stored {
            name,
            settings: format!("set sql_mode = '{mode}', collation_connection = '{collation}'"),
            create,
        })
    }
}
