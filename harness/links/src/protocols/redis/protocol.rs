//! Redis, as the registry knows it, and its table.

use std::io;
use std::rc::Rc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toml::de::ValueDeserializer;

use super::scripts::Scripts;
use crate::table::{At, Context, Flaw};
use crate::{
    About, Backend, Gate, Handler, LinkSpec, LocalFuture, ManagedServer, Protocol, Server, Stream,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Redis {
    /// A server of your own. Without it, each trial gets an empty one.
    upstream: Option<At<String>>,
    /// Writes that are safe to repeat and to lose, such as "INCRBY hits".
    harmless: Option<Vec<At<String>>>,
}

pub(crate) struct RedisProtocol;

impl Protocol for RedisProtocol {
    fn about(&self) -> About {
        About {
            table: "redis",
            title: "Redis",
            flag_help: "Put the URL of an empty Redis in this variable",
            scheme: "redis",
            takes_sql: false,
        }
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        Redis::json_schema(generator)
    }

    fn read(&self, table: ValueDeserializer, context: &Context) -> Result<LinkSpec, Flaw> {
        let table = Redis::deserialize(table)?;
        let server = Server::Managed(ManagedServer {
            url: context.users_server(table.upstream.as_ref())?,
            is_shared: table.upstream.is_some(),
            ..ManagedServer::default()
        });
        Ok(LinkSpec {
            harmless: table.harmless.unwrap_or_default(),
            ..LinkSpec::new(server, |_| Rc::new(Scripts::default()))
        })
    }
}

/// The scripts that were loaded are all that a link's connections share.
impl Handler for Scripts {
    fn serve<'a>(
        &'a self,
        gate: Gate,
        client: Box<dyn Stream>,
        backend: Option<&'a dyn Backend>,
    ) -> LocalFuture<'a, io::Result<()>> {
        Box::pin(async move {
            let backend = backend.ok_or(io::ErrorKind::Unsupported)?;
            super::serve(gate, client, &backend, self.clone()).await;
            Ok(())
        })
    }
}
