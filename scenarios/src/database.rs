//! A database for one test.

use std::{
    path::Path,
    sync::{LazyLock, OnceLock},
};

use atmostonce_servers::{Mode, Servers, Spec, Template, engine};
use subject_store::{Dialect, sqlite_url};
use tempfile::TempDir;

const SQLITE_FILE: &str = "store.db";

static SERVERS: LazyLock<Servers> = LazyLock::new(|| Servers::new(Mode::Native));

/// It lasts until it is dropped. A test program starts one Postgres and one MySQL, when it first
/// needs each.
pub struct Database {
    url: String,
    held: Held,
}

enum Held {
    Folder {
        _folder: TempDir,
    },
    Server {
        database: Box<atmostonce_servers::Database>,
        _own_template: Option<Box<Template>>,
    },
}

impl Database {
    /// An empty one. Panics if the server is not installed: a test that needs one fails without it.
    pub fn new(dialect: Dialect) -> Self {
        static POSTGRES: OnceLock<Template> = OnceLock::new();
        static MYSQL: OnceLock<Template> = OnceLock::new();

        let (name, template) = match dialect {
            Dialect::Sqlite => return Self::file(None),
            Dialect::Postgres => ("postgres", &POSTGRES),
            Dialect::MySql => ("mysql", &MYSQL),
        };
        let template = template.get_or_init(|| {
            SERVERS
                .template(&Spec::new(engine(name).expect("the engine is known")))
                .expect("the server starts")
        });
        Self::on_server(
            template.checkout().expect("the server gives a database"),
            None,
        )
    }

    /// A copy of a SQLite file, or what a server makes of a dump.
    pub fn restored(dialect: Dialect, backup: &Path) -> Self {
        let name = match dialect {
            Dialect::Sqlite => return Self::file(Some(backup)),
            Dialect::Postgres => "postgres",
            Dialect::MySql => "mysql",
        };
        let mut spec = Spec::new(engine(name).expect("the engine is known"));
        spec.schema = Some(backup.to_owned());
        let template = SERVERS.template(&spec).expect("the dump loads");
        Self::on_server(
            template.checkout().expect("the server gives a database"),
            Some(template.into()),
        )
    }

    fn on_server(
        database: atmostonce_servers::Database,
        _own_template: Option<Box<Template>>,
    ) -> Self {
        Self {
            url: database.url(),
            held: Held::Server {
                database: database.into(),
                _own_template,
            },
        }
    }

    fn file(original: Option<&Path>) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder can be made");
        let path = folder.path().join(SQLITE_FILE);
        if let Some(original) = original {
            std::fs::write(
                &path,
                std::fs::read(original).expect("the backup can be read"),
            )
            .expect("it can be copied");
        }
        Self {
            url: sqlite_url(&path),
            held: Held::Folder { _folder: folder },
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Runs a statement on a server, outside any transaction.
    pub fn execute(&self, sql: &str) {
        let Held::Server { database, .. } = &self.held else {
            panic!("a SQLite file has no server")
        };
        database.query(sql).expect("the statement runs");
    }
}
