//! What the protocols of SQL databases share: their table, and the reading of a database's routines
//! before its first connection.

use std::io;
use std::rc::Rc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use tokio::sync::OnceCell;
use toml::de::ValueDeserializer;

use super::catalog::Catalog;
use super::directory::Directory;
use crate::core::relay::LinkContext;
use crate::table::{At, Command, Context, Flaw};
use crate::{
    About, Accepted, Backend, Handler, LinkSpec, LocalFuture, ManagedServer, Protocol, Server,
    Stream,
};

/// A link to a database that is clean in each trial.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Sql {
    /// A SQL file.
    schema: Option<At<String>>,
    /// A command that is run once.
    migrate: Option<Command>,
    /// A server of your own.
    url: Option<At<String>>,
    /// The container image.
    image: Option<String>,
    /// Writes that are safe to repeat and to lose, such as "INSERT audit_log".
    harmless: Option<Vec<At<String>>>,
    /// Try killing the server and starting it again.
    restart: Option<At<bool>>,
}

#[derive(Clone, Copy)]
pub(crate) struct SqlProtocol {
    pub about: About,
    pub catalog: fn(&dyn Backend) -> LocalFuture<'_, Result<Catalog, String>>,
    pub serve:
        for<'a> fn(LinkContext<'a>, Box<dyn Stream>, Catalog, Directory<'a>) -> LocalFuture<'a>,
}

impl Protocol for SqlProtocol {
    fn about(&self) -> About {
        self.about
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        Sql::json_schema(generator)
    }

    fn read(&self, table: ValueDeserializer, context: &Context) -> Result<LinkSpec, Flaw> {
        let table = Sql::deserialize(table)?;
        let restart = table.restart.filter(|restart| **restart);
        if let (Some(restart), Some(_)) = (&restart, &table.url) {
            let why = "a server of your own (`url`) cannot be restarted; take out one of the two";
            return Err(restart.flaw(why));
        }
        let schema = table.schema.map(|file| context.existing_file(&file));
        let server = Server::Managed(ManagedServer {
            schema: schema.transpose()?,
            migrate: table.migrate,
            url: context.users_server(table.url.as_ref())?,
            image: table.image,
            restart: restart.is_some(),
            is_shared: false,
        });
        let protocol = *self;
        let is_own_server = table.url.is_none();
        let start = move |_| {
            Rc::new(SqlLink {
                protocol,
                is_own_server,
                catalog: OnceCell::new(),
            })
        };
        Ok(LinkSpec {
            harmless: table.harmless.unwrap_or_default(),
            ..LinkSpec::new(server, start)
        })
    }
}

struct SqlLink {
    protocol: SqlProtocol,
    is_own_server: bool,
    /// It is read before the first connection is served, so no program's lock can be in its way.
    catalog: OnceCell<Catalog>,
}

impl Handler for SqlLink {
    fn serve<'a>(&'a self, accepted: Accepted<'a>) -> LocalFuture<'a, io::Result<()>> {
        Box::pin(async move {
            let (context, client) = LinkContext::of(accepted)?;
            let directory = Directory {
                own_server: self.is_own_server.then_some(context.backend),
            };
            let read = || (self.protocol.catalog)(context.backend);
            match self.catalog.get_or_try_init(read).await {
                Ok(catalog) => {
                    (self.protocol.serve)(context, client, catalog.clone(), directory).await
                }
                Err(error) => context.gate.refuse(&format!(
                    "cannot read the database's routines and views: {error}"
                )),
            }
            Ok(())
        })
    }
}
