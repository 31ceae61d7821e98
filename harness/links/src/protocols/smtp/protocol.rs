//! SMTP, as the registry knows it.

use std::io;
use std::rc::Rc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toml::de::ValueDeserializer;

use super::delivery::Link;
use super::session::{Session, Stage};
use super::stub::GREETING;
use super::table::Smtp;
use super::wire::Wire;
use crate::core::front::implicit_tls;
use crate::core::gate::SILENCE;
use crate::table::{Context, Flaw};
use crate::{
    About, Accepted, Greeting, Handler, LinkSpec, LocalFuture, Match, Opening, Protocol,
    Recognition, Rewound, Stream,
};

const PORTS: [u16; 5] = [25, 465, 587, 1025, 2525];
/// Its clients begin with TLS (RFC 8314).
const TLS_PORT: u16 = 465;

pub(crate) struct SmtpProtocol;

impl Protocol for SmtpProtocol {
    fn about(&self) -> About {
        About {
            table: "smtp",
            title: "SMTP",
            flag_help: "Put the address of an SMTP stub in this variable",
            scheme: "smtp",
            takes_sql: false,
            recognition: Recognition {
                ports: &PORTS,
                opening: Opening::Greeting(&Greeting {
                    line: GREETING,
                    is_answer: |bytes| {
                        let verb = bytes[..bytes.len().min(4)].to_ascii_uppercase();
                        Match::prefix(&verb, b"EHLO").max(Match::prefix(&verb, b"HELO"))
                    },
                    hosts: &["smtp", "mail"],
                }),
                alpn: &[],
                proxies: false,
                first_bytes: |_| Match::No,
            },
        }
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        Smtp::json_schema(generator)
    }

    fn read(&self, table: ValueDeserializer, context: &Context) -> Result<LinkSpec, Flaw> {
        let table = Smtp::deserialize(table)?;
        let (config, server) = table.link(context)?;
        let names_effects = config.routes.iter().any(|route| route.effect.is_some());
        Ok(LinkSpec {
            duplicate: table.duplicate == Some(true),
            names_effects,
            ..LinkSpec::new(server, move |_| Rc::new(Link::new(config.clone())))
        })
    }

    fn is_own_operation(&self, text: &str) -> Option<bool> {
        Some(atmostonce_model::words::starts_with(text, "DATA"))
    }

    fn example(&self, link: &str, _: &[String]) -> String {
        format!(
            "# Each accepted message is an effect for each recipient. A route can name it:\n\
             # [[smtp.{link}.route]]\n\
             # request = \"DATA\"\n\
             # effect = \"mail {{header.Subject}}\"\n"
        )
    }
}

impl Handler for Link {
    fn serve<'a>(&'a self, accepted: Accepted<'a>) -> LocalFuture<'a, io::Result<()>> {
        Box::pin(async move {
            let Accepted {
                gate,
                client,
                backend,
                authority,
                dialled,
            } = accepted;
            let control = &gate.injector.control;
            let mut client = Rewound::new(client, &[]);
            let is_secured = match dialled.port {
                TLS_PORT => implicit_tls::begins(&mut client, &gate, control.sleep(SILENCE)).await,
                port if PORTS.contains(&port) => false,
                _ => implicit_tls::begins(&mut client, &gate, implicit_tls::grace(&gate)).await,
            };
            let client: Box<dyn Stream> = match is_secured {
                false => Box::new(client),
                true => match implicit_tls::accept(client, &gate, authority, dialled).await {
                    Some(secured) => secured,
                    None => return Ok(()),
                },
            };
            let session = Session {
                link: self,
                gate: &gate,
                authority,
                dialled,
                backend,
                client: Wire::new(client),
                server: None,
                envelope: None,
                is_secured,
                stage: Stage::Opened,
            };
            session.run().await
        })
    }
}
