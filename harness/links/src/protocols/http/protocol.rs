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
use crate::table::{Context, Flaw};
use crate::{
    About, Accepted, Counted, Handler, LinkSpec, LocalFuture, Match, Opening, Protocol, Recognition,
};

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
                alpn: &["http/1.1", "http/1.0"],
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
            if !["GET ", "HEAD ", "OPTIONS "]
                .iter()
                .any(|read| operation.starts_with(read))
            {
                let name = operation
                    .rsplit(['/', ' ', '.'])
                    .find(|word| word.chars().all(char::is_alphanumeric));
                text += &format!("# effect = \"{} {{body}}\"\n", name.unwrap_or("write"));
            }
            text += "# reply = { status = 200, json = { id = \"1\" } }\n";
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
        (None, Err(_)) => Match::No,
    }
}

impl Handler for Link {
    fn serve<'a>(&'a self, accepted: Accepted<'a>) -> LocalFuture<'a, io::Result<()>> {
        let Accepted {
            gate,
            client,
            backend,
            ..
        } = accepted;
        Box::pin(async move { Link::serve(self, gate, client, backend.as_ref()).await })
    }
}
