//! Hands each connection to a database link to that link's protocol.

use std::io;

use atmostonce_links::{Gate, mysql, postgres, redis};

use super::{Databases, watched};
use crate::scenario::Engine;
use crate::trial::Socket;

/// What the connections to one trial's database links share.
#[derive(Default)]
pub(crate) struct DatabaseLinks {}

impl DatabaseLinks {
    pub async fn serve(&self, databases: &Databases, gate: Gate, client: Socket) -> io::Result<()> {
        let (engine, database) = &databases.0[gate.link()];
        let upstream = watched::Route(database);
        match engine {
            Engine::Postgres => postgres::serve(gate, client, &upstream).await,
            Engine::Mysql => mysql::serve(gate, client, &upstream).await,
            Engine::Redis => redis::serve(gate, client, &upstream).await,
        }
        Ok(())
    }
}
