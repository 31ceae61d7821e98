//! A whole protocol, written outside the `links` crate. A client sends a line, and a stub that
//! pages somebody answers `OK`.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use atmostonce_links::routing::{
    Contents, Fields, Provider, Request, Responder, Route, Routed, Source, Template,
};
use atmostonce_links::table::{Context, Flaw, Parsed};
use atmostonce_links::{
    About, Accepted, Close, Exchange, Flow, Handler, LinkSpec, LocalFuture, Match, Opening,
    Protocol, Recognition, Server, Stream, Ticket, carry,
};
use atmostonce_model::{Capabilities, Capability};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use toml::de::ValueDeserializer;

const CAPABILITIES: Capabilities = Capabilities::new(&[Capability::Loss, Capability::Server]);

pub struct Pager;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Table {
    /// The name of the effect of a `PAGE`.
    effect: Parsed<Template>,
}

impl Protocol for Pager {
    fn about(&self) -> About {
        About {
            table: "pager",
            title: "Pager",
            flag_help: "Put the address of a pager in this variable",
            scheme: "pager",
            takes_sql: false,
            recognition: Recognition {
                ports: &[],
                opening: Opening::ClientAtOnce,
                alpn: &[],
                proxies: false,
                first_bytes: |bytes| Match::prefix(bytes, b"PAGE "),
            },
        }
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        Table::json_schema(generator)
    }

    fn read(&self, table: ValueDeserializer, _: &Context) -> Result<LinkSpec, Flaw> {
        let table = Table::deserialize(table)?;
        let route = Route {
            effect: Some(table.effect.0),
            ..Route::new("PAGE")
        };
        let start = move |_| {
            Rc::new(Link {
                routes: vec![route.clone()],
                provider: RefCell::default(),
            })
        };
        Ok(LinkSpec {
            names_effects: true,
            ..LinkSpec::new(Server::Stub, start)
        })
    }
}

struct Link {
    routes: Vec<Route<&'static str, String>>,
    provider: RefCell<Provider<String>>,
}

impl Handler for Link {
    fn serve<'a>(&'a self, accepted: Accepted<'a>) -> LocalFuture<'a, io::Result<()>> {
        let Accepted { gate, client, .. } = accepted;
        Box::pin(async move {
            let mut client = BufReader::new(client);
            let mut text = String::new();
            while client.read_line(&mut text).await? > 0 {
                let (verb, body) = text.trim().split_once(' ').unwrap_or_default();
                let routed = Routed::new(&Line { verb, body }, &self.routes, &[], &gate);
                let contents = Contents::of(text.as_bytes());
                let operation = routed.operation(&CAPABILITIES, contents.hash, Responder::Stub);
                let mut call = Call {
                    client: &mut client,
                    provider: &self.provider,
                    routed,
                    contents,
                };
                if carry(&gate, operation, &mut call).await? == Flow::Closed {
                    break;
                }
                text.clear();
            }
            Ok(())
        })
    }
}

#[derive(Clone, Copy)]
struct Line<'a> {
    verb: &'a str,
    body: &'a str,
}

impl Request for Line<'_> {
    type Pattern = &'static str;

    fn matches(&self, pattern: &Self::Pattern) -> bool {
        self.verb == *pattern
    }

    fn name(&self, _: Option<&Self::Pattern>) -> String {
        self.verb.to_owned()
    }

    fn fields<'a>(&'a self, _: &'a Self::Pattern) -> impl Fields {
        *self
    }

    fn is_write(&self) -> bool {
        true
    }
}

impl Fields for Line<'_> {
    fn get(&self, source: Source, name: &str) -> Option<serde_json::Value> {
        (source == Source::Body && name.is_empty()).then(|| self.body.into())
    }
}

struct Call<'a> {
    client: &'a mut BufReader<Box<dyn Stream>>,
    provider: &'a RefCell<Provider<String>>,
    routed: Routed<'a, &'static str, String>,
    contents: Contents,
}

impl Exchange for Call<'_> {
    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        let mut provider = self.provider.borrow_mut();
        let answer = provider.answer(&self.routed, self.contents.clone(), ticket);
        ticket.answer("OK", answer.is_ok());
        Ok(())
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        self.client.write_all(b"OK\n").await
    }

    async fn hung_up(&mut self) {
        while self.client.read_u8().await.is_ok() {}
    }

    async fn close(&mut self, _: Close) {
        let _ = self.client.shutdown().await;
    }
}
