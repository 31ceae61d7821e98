//! Puts a subject's store and HTTP client inside the simulation.
//!
//! ```text
//! let stores = Stores::new(Dialect::Sqlite, SCHEMA, &["orders"]);
//! Sim::with_state("orders", async move || stores.emptied().await)
//!     .job("worker", |host| async move {
//!         work(store(&host, host.state()), client(&host)).await.into()
//!     })
//!     .claims(async |store| read_claims(store).await)
//! ```

use atmostonce_sim::{Host, Interrupted};
use subject_http::Client;
use subject_store::{Access, Dialect, Error, Runner, Schema, Store, Work, params};
use tokio::sync::OnceCell;

use crate::Database;

/// A client that takes the host of a URL for the name of a link: `http://api/v1/charges`.
pub fn client<S>(host: &Host<S>) -> Client {
    Client::new(host.connector())
}

/// `real`, with each transaction as the point `db NAME` of this host.
pub fn store<S: Send + Sync + 'static>(host: &Host<S>, real: &Store) -> Store {
    real.with_runner(HandOver(host.clone()))
}

struct HandOver<S>(Host<S>);

impl<S: Send + Sync + 'static> Runner for HandOver<S> {
    fn run(&self, name: &'static str, access: Access, work: Work) -> Work {
        let host = self.0.clone();
        let access = match access {
            Access::Read => atmostonce_sim::Access::Read,
            Access::Write => atmostonce_sim::Access::Write,
        };
        Box::pin(async move {
            host.transaction("db", name, access, work)
                .await
                .map_err(|cause| match cause {
                    Interrupted::Aborted => Error::NotCommitted(cause.to_string()),
                    _ => Error::Unknown(cause.to_string()),
                })?
        })
    }
}

/// One real database for all the trials of a simulation. SQLite is kept in memory.
pub struct Stores {
    database: Option<Database>,
    schema: Schema,
    tables: &'static [&'static str],
    store: OnceCell<Store>,
}

impl Stores {
    /// `tables` are emptied in this order.
    pub fn new(dialect: Dialect, schema: Schema, tables: &'static [&'static str]) -> Self {
        let database = (dialect != Dialect::Sqlite).then(|| Database::new(dialect));
        Self {
            database,
            schema,
            tables,
            store: OnceCell::new(),
        }
    }

    /// The store with no rows, for a trial's set-up. Its transactions are not points, so observers
    /// can use it.
    pub async fn emptied(&self) -> Store {
        let url = self
            .database
            .as_ref()
            .map_or("sqlite::memory:", Database::url);
        let store = self
            .store
            .get_or_try_init(|| Store::open(url, &self.schema))
            .await
            .expect("the store opens");
        let tables = self.tables;
        let emptying = store.transaction("empty", move |tx| async move {
            for table in tables {
                tx.execute(&format!("DELETE FROM {table}"), params![])
                    .await?;
            }
            Ok(())
        });
        emptying.await.expect("the tables can be emptied");
        store.clone()
    }
}
