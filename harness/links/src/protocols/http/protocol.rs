//! HTTP, as the registry knows it.

use std::io;

use super::recorder::Recorder;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toml::Spanned;
use toml::de::ValueDeserializer;

use super::config::Config;
use super::link::Link;
use super::table::Http;
use super::{grpc, http2};
use crate::table::{Context, Flaw};
use crate::{
    About, Accepted, Counted, Handler, LinkSpec, LocalFuture, Match, Opening, Protocol, Recognition,
};

/// A client that offers both gets HTTP/2, as it does from most providers.
const AS_A_STUB: &[&str] = &["h2", "http/1.1", "http/1.0"];

/// The version is agreed before the server is asked. Nearly all take HTTP/1.1, and a WebSocket
/// needs it.
const BEFORE_A_SERVER: &[&str] = &["http/1.1", "h2", "http/1.0"];

pub struct HttpProtocol {
    /// With one, automatic links lead to the real servers, and it hears what they say.
    pub recorder: Option<Recorder>,
}

impl Protocol for HttpProtocol {
    fn about(&self) -> About {
        About {
            table: "http",
            title: "HTTP",
            flag_help: "Put the address of an HTTP stub in this variable",
            scheme: "http",
            takes_sql: false,
            recognition: Recognition {
                ports: &[80, 443],
                opening: Opening::ClientWhenReady,
                alpn: match self.recorder {
                    Some(_) => BEFORE_A_SERVER,
                    None => AS_A_STUB,
                },
                proxies: true,
                first_bytes: request_line,
            },
        }
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        Http::json_schema(generator)
    }

    fn read(&self, table: ValueDeserializer, context: &Context) -> Result<LinkSpec, Flaw> {
        let mut table = Http::deserialize(table)?;
        let recorded = context.stands_in_for.filter(|_| self.recorder.is_some());
        if let Some((dialled, is_secured)) = recorded.filter(|(dialled, _)| dialled.port != 0) {
            let scheme = if is_secured { "https" } else { "http" };
            table.upstream = Some(Spanned::new(0..0, format!("{scheme}://{dialled}")).into());
        }
        let (mut config, server) = table.link(context)?;
        config.automatic_host = context.stands_in_for.map(|(dialled, _)| {
            let is_usual = self.about().recognition.ports.contains(&dialled.port);
            match dialled.port == 0 || (is_usual && dialled.host != "localhost") {
                true => dialled.host.clone(),
                false => dialled.to_string(),
            }
        });
        config.recorder = self.recorder.clone();
        let names_effects = config.routes.iter().any(|route| route.effect.is_some());
        let start = move |counted| {
            Link::new(Config {
                counts_tools: counted == Counted::Inferred,
                is_mock: counted == Counted::AsStub,
                ..config.clone()
            })
        };
        Ok(LinkSpec {
            duplicate: table.duplicate == Some(true),
            names_effects,
            judges_mocks: true,
            alpn: table.upstream.as_ref().map(|_| BEFORE_A_SERVER),
            ..LinkSpec::new(server, start)
        })
    }

    fn is_own_operation(&self, text: &str) -> Option<bool> {
        let path = text.split_whitespace().nth(1);
        Some(path.is_some_and(|path| path.starts_with('/')))
    }

    fn example(&self, link: &str, operations: &[String]) -> String {
        let mut text =
            "# With no routes this stub answers `200 {}`, and takes each write for an effect.\n"
                .to_owned();
        let usual = ["POST /v1/charges".to_owned()];
        for operation in if operations.is_empty() {
            &usual
        } else {
            operations
        } {
            let request = toml::Value::from(operation.as_str());
            text += &format!("# [[http.{link}.route]]\n# request = {request}\n");
            let method = operation.strip_prefix("POST ");
            let method = method.filter(|path| grpc::looks_like_method(path));
            let mut reads = ["GET ", "HEAD ", "OPTIONS "].iter();
            let is_read = reads.any(|read| operation.starts_with(read));
            if !is_read && !method.is_some_and(grpc::is_read) {
                let name = operation
                    .rsplit(['/', ' ', '.'])
                    .find(|word| word.chars().all(char::is_alphanumeric));
                text += &format!("# effect = \"{} {{body}}\"\n", name.unwrap_or("write"));
            }
            text += match method {
                Some(_) => "# reply = { json = { 1 = \"1\" } }  # gRPC's fields, by number\n",
                None => "# reply = { status = 200, json = { id = \"1\" } }\n",
            };
        }
        text
    }
}

fn request_line(bytes: &[u8]) -> Match {
    let mut request = httparse::Request::new(&mut []);
    let parsed = request.parse(bytes);
    match (request.version, parsed) {
        (Some(_), _) => Match::Yes,
        (None, Ok(_)) => Match::Perhaps,
        (None, Err(_)) => Match::prefix(bytes, http2::PREFACE),
    }
}

impl Handler for Link {
    fn serve<'a>(&'a self, accepted: Accepted<'a>) -> LocalFuture<'a, io::Result<()>> {
        Box::pin(http2::serve_any_version(self, accepted))
    }
}
