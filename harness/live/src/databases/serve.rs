//! Hands each connection to a database link to that link's protocol.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use atmostonce_links::Gate;
use atmostonce_links::protocols::postgres::Catalog;
use atmostonce_links::protocols::{mysql, postgres, redis};
use tokio::sync::OnceCell;

use super::{Databases, watched};
use crate::scenario::Engine;
use crate::trial::Socket;

/// What the connections to one trial's database links share.
#[derive(Default)]
pub(crate) struct DatabaseLinks(RefCell<HashMap<String, Rc<Shared>>>);

#[derive(Default)]
struct Shared {
    /// It is read before the first connection is served, so no program's lock can be in its way.
    catalog: OnceCell<Catalog>,
    scripts: redis::Scripts,
}

impl DatabaseLinks {
    pub async fn serve(&self, databases: &Databases, gate: Gate, client: Socket) -> io::Result<()> {
        let (engine, database) = &databases.0[gate.link()];
        let upstream = watched::Route(database);
        let shared = self
            .0
            .borrow_mut()
            .entry(gate.link().to_owned())
            .or_default()
            .clone();
        let query = async |sql: &str| databases.query(gate.link(), sql).await;
        let read = async || match engine {
            Engine::Postgres => postgres::catalog(&query).await,
            Engine::Mysql => mysql::catalog(&query).await,
            Engine::Redis => Ok(Catalog::default()),
        };
        match (engine, shared.catalog.get_or_try_init(read).await.cloned()) {
            (_, Err(error)) => gate.refuse(&format!(
                "cannot read the database's routines and views: {error}"
            )),
            (Engine::Postgres, Ok(catalog)) => {
                postgres::serve(gate, client, &upstream, catalog).await
            }
            (Engine::Mysql, Ok(catalog)) => mysql::serve(gate, client, &upstream, catalog).await,
            (Engine::Redis, Ok(_)) => {
                redis::serve(gate, client, &upstream, shared.scripts.clone()).await
            }
        }
        Ok(())
    }
}
