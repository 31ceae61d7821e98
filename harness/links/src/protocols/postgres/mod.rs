//! The Postgres link: version 3 of the frontend/backend protocol.

pub(super) mod dialect;
mod login;
mod message;
mod parameters;
mod refusal;
mod replies;
mod requests;
mod startup;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;

use atmostonce_model::{Answer, Capabilities};

use self::login::PostgresLogin;
use self::message::{Framer, Message};
use self::refusal::{Disguise, Step};
use self::replies::{End, Expected, Replies};
use self::requests::{Place, Requests};
use self::startup::Startup;
use crate::Stream;
use crate::core::relay::{self, Awaits, Codec, LinkContext, Queue, Refusal, Request, Unspoken};
pub use crate::protocols::sql::Catalog;
use crate::protocols::sql::{Directory, Moment, Unit};

pub(crate) const PROTOCOL: super::sql::SqlProtocol = super::sql::SqlProtocol {
    about: crate::About {
        table: "postgres",
        title: "Postgres",
        flag_help: "Put the URL of a clean Postgres database in this variable",
        scheme: "postgresql",
        takes_sql: true,
        recognition: crate::Recognition {
            ports: &[5432, 6432],
            opening: crate::Opening::ClientAtOnce,
            alpn: &["postgresql"],
            proxies: false,
            first_bytes: startup::recognise,
        },
    },
    catalog: |backend| Box::pin(catalog(async |sql: &str| backend.query(sql).await)),
    serve: |context, client, catalog, directory| {
        Box::pin(serve(context, client, catalog, directory))
    },
};

/// Learns a database's routines and views. `query` gives a query's rows, as text.
pub async fn catalog<E>(
    query: impl AsyncFn(&str) -> Result<Vec<Vec<Option<String>>>, E>,
) -> Result<Catalog, E> {
    let rows = query(include_str!("definitions.sql")).await?;
    Ok(Catalog::of(
        rows.into_iter().flatten().flatten(),
        dialect::DIALECT,
    ))
}

/// Serves one connection, until either side closes it.
pub(crate) async fn serve(
    context: LinkContext<'_>,
    client: Box<dyn Stream>,
    catalog: Catalog,
    directory: Directory<'_>,
) {
    let login = PostgresLogin::new(context.own_account(), directory);
    relay::serve(Postgres::new(catalog), login, &context, client).await;
}

struct Postgres {
    /// Present until the startup packet has come.
    startup: Option<Startup>,
    from_caller: Framer,
    from_server: Framer,
    requests: Requests,
    replies: Replies,
    /// What the unit that was read last expects.
    expected: Expected,
    /// That unit, if it is a point.
    unit: Option<Unit<Place>>,
    /// The transaction has failed, and waits for ROLLBACK.
    failed: bool,
    disguise: Disguise,
    /// What is left of the refusal under way.
    steps: VecDeque<Step>,
    /// The process id of the session.
    backend: i32,
    /// Whether the server's current message is kept from the caller.
    hidden: bool,
}

impl Postgres {
    fn new(catalog: Catalog) -> Self {
        Postgres {
            startup: Some(Startup::default()),
            from_caller: Framer::default(),
            from_server: Framer::default(),
            requests: Requests::new(catalog),
            replies: Replies::default(),
            expected: Expected {
                replies: 0,
                end: End::Close,
            },
            unit: None,
            failed: false,
            disguise: Disguise::None,
            steps: VecDeque::new(),
            backend: 0,
            hidden: false,
        }
    }

    fn accept(&mut self, unit: Option<Unit<Place>>, expected: Expected) -> Request {
        let follows_flush = std::mem::replace(&mut self.expected, expected).end == End::Flush;
        self.steps.clear();
        self.disguise = Disguise::None;
        // What the server is going to skip executes nothing.
        self.unit = unit.filter(|_| !self.replies.skipping);
        let Some(unit) = &mut self.unit else {
            return Request::Whole(None);
        };
        // In a failed transaction there is nothing left to abort, and COMMIT only rolls back.
        if self.failed {
            unit.retain_aborts(|_| false);
            unit.on_replica
                .retain(|failure| failure.target.moment != Moment::Commit);
        }
        // What the link does to a procedure can be undone only if the session is sure to be idle
        // after it.
        if unit.statements > 1 || self.expected.end == End::Flush {
            unit.retain_aborts(|target| {
                !matches!(target.moment, Moment::Midway | Moment::Inside(_))
            });
        }
        // Changing a procedure takes a Sync, which would end what the Flush left open.
        if follows_flush {
            unit.retain_aborts(|target| !matches!(target.moment, Moment::Inside(_)));
        }
        Request::Whole(Some(unit.described.clone()))
    }
}

impl Codec for Postgres {
    const NAME: &'static str = "Postgres";
    const CAPABILITIES: &'static Capabilities = &crate::protocols::sql::CAPABILITIES;
    const ALPN: &'static [&'static str] = PROTOCOL.about.recognition.alpn;
    const CLIENT_BEGINS: bool = true;

    fn read_request(&mut self, bytes: &[u8]) -> Result<(usize, Request), Unspoken> {
        if let Some(startup) = &mut self.startup {
            let (used, request) = startup.feed(bytes)?;
            if let Request::Whole(connect) = &request {
                self.expected.end = if connect.is_some() {
                    End::Sync
                } else {
                    End::Close
                };
                self.startup = None;
            }
            return Ok((used, request));
        }
        let (used, message) = self.from_caller.feed(bytes, requests::TAGS)?;
        let Some((unit, expected)) =
            message.and_then(|message| self.requests.add(&message, &bytes[used..]))
        else {
            return Ok((used, Request::Partial));
        };
        Ok((used, self.accept(unit, expected)))
    }

    fn send(&mut self, request: &mut Queue, server: &mut Queue) -> io::Result<()> {
        self.replies.expect(self.expected);
        request.move_all(server)
    }

    fn refuse(
        &mut self,
        why: Refusal,
        _: usize,
        request: &mut Queue,
        server: &mut Queue,
    ) -> io::Result<bool> {
        self.raise(why, request, server)
    }

    fn read_reply(&mut self, bytes: &[u8], caller: &mut Vec<u8>) -> Result<usize, Unspoken> {
        if self.from_server.is_between_messages() {
            self.hidden = bytes
                .first()
                .is_some_and(|&tag| self.disguise.hides(tag, self.replies.answered));
        }
        let (used, message) = self.from_server.feed(bytes, replies::TAGS)?;
        if !self.hidden {
            caller.extend_from_slice(&bytes[..used]);
        }
        let Some(mut message) = message else {
            return Ok(used);
        };
        let reworded = (self.hidden && message.tag == b'E').then(|| Disguise::reword(&message));
        if let Some(error) = &reworded {
            caller.extend(message::build(b'E', &[error]));
            message.head = error;
        }
        self.replies.server_said(&message);
        match message {
            Message {
                tag: b'Z',
                head: &[status],
                ..
            } => {
                self.failed = status == b'E';
                self.requests.set_open(status != b'I');
            }
            // Outside a transaction block, an error has rolled back all since the last Sync.
            Message { tag: b'E', .. } if !self.requests.session.is_open() => {
                self.requests.set_open(false)
            }
            Message {
                tag: b'K',
                head: &[a, b, c, d, ..],
                ..
            } => self.backend = i32::from_be_bytes([a, b, c, d]),
            Message {
                tag: b'S', head, ..
            } => {
                if let Some(value) = head.strip_prefix(b"standard_conforming_strings\0") {
                    self.requests.session.parser.syntax.backslashes = value == b"off\0";
                }
            }
            _ => {}
        }
        Ok(used)
    }

    fn read_input(&mut self, bytes: &[u8]) -> Result<usize, Unspoken> {
        let (used, message) = self.from_caller.feed(bytes, requests::TAGS)?;
        if let Some(message) = message {
            self.replies.caller_said(message.tag);
        }
        Ok(used)
    }

    fn awaits(&self) -> Awaits {
        self.replies.awaits()
    }

    fn answer(&self) -> Answer {
        match &self.disguise {
            Disguise::All(answer) => answer.clone(),
            _ => self.replies.answer(),
        }
    }

    fn farewell(&self, error: &str) -> Vec<u8> {
        message::build(
            b'E',
            &[b"SFATAL\0VFATAL\0C08P01\0M", error.as_bytes(), b"\0\0"],
        )
    }
}
