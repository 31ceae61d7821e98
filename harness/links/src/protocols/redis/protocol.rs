//! Redis, as the registry knows it, and its table.

use std::io;
use std::rc::Rc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toml::de::ValueDeserializer;

use super::codec;
use super::login::{RedisLogin, Users};
use super::scripts::Scripts;
use crate::core::relay::{self, LinkContext};
use crate::table::{At, Context, Flaw};
use crate::{
    About, Accepted, Handler, LinkSpec, LocalFuture, ManagedServer, Match, Opening, Protocol,
    Recognition, Server, Stream,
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
            recognition: Recognition {
                ports: &[6379, 6380],
                opening: Opening::ClientWhenReady,
                alpn: &[],
                proxies: false,
                first_bytes: |bytes| match bytes {
                    [b'*'] => Match::Perhaps,
                    [b'*', b'1'..=b'9', ..] => Match::Yes,
                    // Health checks send it as a plain line.
                    _ => Match::prefix(bytes, b"PING\r\n").max(Match::prefix(bytes, b"PING\n")),
                },
            },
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
            ..LinkSpec::new(server, |_| Rc::new(RedisLink::default()))
        })
    }
}

/// What a link's connections share.
#[derive(Default)]
struct RedisLink {
    scripts: Scripts,
    users: Users,
}

impl Handler for RedisLink {
    fn serve<'a>(&'a self, accepted: Accepted<'a>) -> LocalFuture<'a, io::Result<()>> {
        Box::pin(async move {
            let (context, client) = LinkContext::of(accepted)?;
            serve(context, client, self.scripts.clone(), self.users.clone()).await;
            Ok(())
        })
    }
}

/// Serves one connection, until either side closes it.
pub(crate) async fn serve(
    context: LinkContext<'_>,
    client: Box<dyn Stream>,
    scripts: Scripts,
    users: Users,
) {
    let login = RedisLogin::new(context.clone(), users);
    relay::serve(codec::Redis::new(scripts), login, &context, client).await;
}
