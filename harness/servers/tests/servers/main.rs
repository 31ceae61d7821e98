//! Real servers, native and in containers. `scripts/images` builds the images.

mod clean;
mod on_clock;
mod own_server;
mod redis;
mod server_wide;
mod users_server;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use atmostonce_servers::{Company, Database, Error, Mode, Servers, Spec, Template};

const SQL: [&str; 2] = ["postgres", "mysql"];

/// Starting MySQL takes seconds, so tests that overlap share the native servers. They take turns,
/// since some need a server to themselves.
struct Shared {
    _turn: MutexGuard<'static, ()>,
    servers: Arc<Servers>,
}

fn native() -> Shared {
    static SERVERS: Mutex<Weak<Servers>> = Mutex::new(Weak::new());
    static TURN: Mutex<()> = Mutex::new(());
    let mut shared = SERVERS.lock().unwrap();
    let servers = shared
        .upgrade()
        .unwrap_or_else(|| Arc::new(Servers::new(Mode::Native)));
    *shared = Arc::downgrade(&servers);
    drop(shared);
    Shared {
        servers,
        _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner),
    }
}

fn spec_of(engine: &str) -> Spec {
    Spec::new(atmostonce_servers::engine(engine).unwrap())
}

/// The folder has the schema's file.
fn with_schema(spec: Spec, schema: &str) -> (Spec, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my schema.sql");
    std::fs::write(&path, schema).unwrap();
    let schema = Some(path);
    (Spec { schema, ..spec }, folder)
}

fn try_template(servers: &Servers, spec: Spec, schema: &str) -> Result<Template, Error> {
    let (spec, _folder) = with_schema(spec, schema);
    servers.template(&spec)
}

impl Shared {
    fn template(&self, engine: &str, schema: &str) -> Template {
        try_template(&self.servers, spec_of(engine), schema).unwrap()
    }

    fn database(&self, engine: &str, schema: &str) -> Database {
        self.template(engine, schema).checkout().unwrap()
    }
}

fn at_url(engine: &str, url: String) -> Spec {
    Spec {
        url: Some(url),
        ..spec_of(engine)
    }
}

fn alone(template: &Template) -> Database {
    let all = Template::checkout_all(&[template], Company::Alone);
    all.unwrap().remove(0)
}

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, words: &str) -> String {
    let error = result.err().unwrap().to_string();
    assert!(error.contains(words), "{error}");
    error
}

/// Rows as `a,b;c,NULL`.
fn ask(database: &Database, sql: &str) -> String {
    let rows = database
        .query(sql)
        .unwrap_or_else(|error| panic!("{sql}: {error}"));
    let row = |row: &Vec<Option<String>>| {
        Vec::from_iter(row.iter().map(|value| value.as_deref().unwrap_or("NULL"))).join(",")
    };
    Vec::from_iter(rows.iter().map(row)).join(";")
}

fn name_of(database: &Database) -> String {
    database.url().rsplit('/').next().unwrap().into()
}

fn in_image(engine: &str, image: &str) -> Spec {
    Spec {
        image: Some(image.into()),
        ..spec_of(engine)
    }
}

fn local_image(engine: &str) -> Spec {
    in_image(engine, &format!("atmostonce-test-{engine}:local"))
}

/// A program's connection, which stays open.
struct Client(tokio::runtime::Runtime, Connection);

enum Connection {
    Postgres(sqlx::PgConnection),
    Mysql(sqlx::MySqlConnection),
}

impl Client {
    fn connect(url: &str) -> Client {
        use sqlx::{Connection as _, MySqlConnection, PgConnection};
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().build().unwrap();
        let connection = if url.starts_with("mysql") {
            Connection::Mysql(runtime.block_on(MySqlConnection::connect(url)).unwrap())
        } else {
            Connection::Postgres(runtime.block_on(PgConnection::connect(url)).unwrap())
        };
        Client(runtime, connection)
    }

    fn run(&mut self, sql: &str) -> sqlx::Result<()> {
        let sql = sqlx::raw_sql(sqlx::AssertSqlSafe(sql));
        match &mut self.1 {
            Connection::Postgres(connection) => self.0.block_on(sql.execute(connection)).map(drop),
            Connection::Mysql(connection) => self.0.block_on(sql.execute(connection)).map(drop),
        }
    }
}
