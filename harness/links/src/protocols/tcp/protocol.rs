//! Plain TCP, as the registry knows it, and its table.

use std::io;
use std::rc::Rc;

use atmostonce_model::words;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toml::de::ValueDeserializer;

use super::CAPABILITIES;
use super::connection::Connection;
use super::naming::Numbers;
use super::pipe::Pipe;
use crate::core::front::implicit_tls;
use crate::table::{At, Context, Flaw, Scheme};
use crate::{
    About, Accepted, Gate, Handler, LinkSpec, LocalFuture, Match, Opening, Operation, Protocol,
    Recognition, Rewound, Server, Stream,
};

const SCHEMES: [Scheme; 2] = [
    Scheme {
        name: "tcp",
        usual_port: None,
        tls: false,
    },
    Scheme {
        name: "tls",
        usual_port: None,
        tls: true,
    },
];

/// A link for any protocol over TCP.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Tcp {
    /// A service's name, or a tcp:// or tls:// URL with a port.
    upstream: At<String>,
    /// ["send"], if what is sent here is safe to repeat and to lose.
    harmless: Option<Vec<At<String>>>,
    /// Leave a client's TLS to the server, and pass it on as it is.
    passthrough: Option<bool>,
}

pub(crate) struct TcpProtocol;

impl Protocol for TcpProtocol {
    fn about(&self) -> About {
        About {
            table: "tcp",
            title: "TCP",
            // A flag could not name the upstream.
            flag_help: "",
            scheme: "tcp",
            takes_sql: false,
            recognition: Recognition {
                ports: &[],
                opening: Opening::Unknown,
                alpn: &[],
                proxies: false,
                first_bytes: |_| Match::No,
            },
        }
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        Tcp::json_schema(generator)
    }

    fn read(&self, table: ValueDeserializer, context: &Context) -> Result<LinkSpec, Flaw> {
        let table = Tcp::deserialize(table)?;
        let server = context.upstream(&table.upstream, &SCHEMES)?;
        let harmless = table.harmless.unwrap_or_default();
        if let Some(other) = harmless.iter().find(|it| !words::starts_with(it, "send")) {
            return Err(other.flaw("the operations of a TCP link begin with `send`"));
        }
        // What a client has encrypted must not leave this machine in plain text.
        let leaves_in_plain = matches!(
            &server,
            Server::Outside { host, tls: false, .. } if !Context::is_this_machine(host)
        );
        let passes_tls = leaves_in_plain || table.passthrough == Some(true);
        let start = move |_| {
            let numbers = Numbers::default();
            Rc::new(TcpLink {
                passes_tls,
                numbers,
            })
        };
        Ok(LinkSpec {
            harmless,
            ..LinkSpec::new(server, start)
        })
    }
}

/// What a link's connections share.
struct TcpLink {
    passes_tls: bool,
    numbers: Numbers,
}

impl Handler for TcpLink {
    fn serve<'a>(&'a self, accepted: Accepted<'a>) -> LocalFuture<'a, io::Result<()>> {
        Box::pin(async move {
            let gate = &accepted.gate;
            let backend = accepted.backend.ok_or(io::ErrorKind::Unsupported)?;
            if is_refused(gate) {
                return Ok(());
            }
            // The server may speak first, and a job may end with its bytes still here.
            let under_way = gate.watched().map(|process| gate.injector.begin(process));
            let Some(server) = backend.connect_or_note(gate).await else {
                return Ok(());
            };
            drop(under_way);
            let mut server = Rewound::new(server, &[]);
            let mut client = Rewound::new(accepted.client, &[]);
            let is_secured = !self.passes_tls && begins_tls(&mut client, &mut server, gate).await;
            let client: Option<Box<dyn Stream>> = match is_secured {
                true => {
                    implicit_tls::accept(client, gate, accepted.authority, accepted.dialled).await
                }
                false => Some(Box::new(client)),
            };
            let Some(client) = client else {
                return Ok(());
            };
            let connection = Connection {
                pipe: Pipe::new(client, Box::new(server)),
                gate,
                numbers: &self.numbers,
                name: None,
            };
            connection.run().await
        })
    }
}

/// The server's greeting is held back meanwhile, since it would have to go inside TLS.
async fn begins_tls(client: &mut Rewound, server: &mut Rewound, gate: &Gate) -> bool {
    let after_a_greeting = async {
        server.read_ahead().await;
        implicit_tls::grace(gate).await;
    };
    implicit_tls::begins(client, gate, after_a_greeting).await
}

/// Connecting is no point. While the link is down it fails, and counts as a try.
fn is_refused(gate: &Gate) -> bool {
    let connect = Operation::new(&CAPABILITIES, "connect".to_owned(), false);
    let refusal = |process| gate.try_while_down(process, &connect.name, &connect);
    gate.watched().and_then(refusal).is_some()
}
