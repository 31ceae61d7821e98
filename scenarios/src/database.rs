//! An empty database for one test.

use std::sync::{LazyLock, OnceLock};

use atmostonce_servers::{Kind, Mode, Servers, Spec, Template};
use subject_store::Dialect;

/// It lasts until it is dropped. A test program starts one Postgres and one MySQL, when it first needs each.
pub struct Database {
    url: String,
    _held: Box<dyn Send + Sync>,
}

impl Database {
    /// Panics if the server is not installed: a test that needs one fails without it.
    pub fn new(dialect: Dialect) -> Self {
        static SERVERS: LazyLock<Servers> = LazyLock::new(|| Servers::new(Mode::Native));
        static POSTGRES: OnceLock<Template> = OnceLock::new();
        static MYSQL: OnceLock<Template> = OnceLock::new();

        let (kind, template) = match dialect {
            Dialect::Sqlite => return Self::file(),
            Dialect::Postgres => (Kind::Postgres, &POSTGRES),
            Dialect::MySql => (Kind::Mysql, &MYSQL),
        };
        let template = template.get_or_init(|| SERVERS.template(&Spec::new(kind)).expect("the server starts"));
        let database = template.checkout().expect("the server gives a database");
        Self { url: database.url(), _held: Box::new(database) }
    }

    fn file() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder can be made");
        Self { url: format!("sqlite:{}/store.db", folder.path().display()), _held: Box::new(folder) }
    }

    pub fn url(&self) -> &str {
        &self.url
    }
}
