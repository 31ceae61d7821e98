//! Hands each connection to a database link to that link's protocol.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use atmostonce_links::postgres::Catalog;
use atmostonce_links::{Gate, mysql, postgres, redis};
use tokio::sync::OnceCell;

use super::{Databases, watched};
use crate::scenario::Engine;
use crate::trial::Socket;

/// What the connections to one trial's database links share.
#[derive(Default)]
pub(crate) struct DatabaseLinks {
    catalogs: RefCell<HashMap<String, Rc<OnceCell<Catalog>>>>,
}

impl DatabaseLinks {
    pub async fn serve(&self, databases: &Databases, gate: Gate, client: Socket) -> io::Result<()> {
        let (engine, database) = &databases.0[gate.link()];
        let upstream = watched::Route(database);
        let catalog = match self.catalog(databases, gate.link(), *engine).await {
            Ok(catalog) => catalog,
            Err(error) => {
                gate.refuse(&format!("cannot read the database's routines and views: {error}"));
                return Ok(());
            }
        };
        match engine {
            Engine::Postgres => postgres::serve(gate, client, &upstream, catalog).await,
            Engine::Mysql => mysql::serve(gate, client, &upstream, catalog).await,
            Engine::Redis => redis::serve(gate, client, &upstream).await,
        }
        Ok(())
    }

    /// It is read before the first connection is served, so no program's lock can be in its way.
    async fn catalog(&self, databases: &Databases, link: &str, engine: Engine) -> Result<Catalog, String> {
        let query = async |sql: &str| databases.query(link, sql).await;
        let read = async || match engine {
            Engine::Postgres => postgres::catalog(&query).await,
            Engine::Mysql => mysql::catalog(&query).await,
            Engine::Redis => Ok(Catalog::default()),
        };
        let catalog = self.catalogs.borrow_mut().entry(link.to_owned()).or_default().clone();
        catalog.get_or_try_init(read).await.cloned()
    }
}
