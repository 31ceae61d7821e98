//! The MySQL link: the classic client/server protocol, from version 4.1 on.

mod aliases;
mod commands;
mod definitions;
pub(super) mod dialect;
mod handshake;
mod login;
mod packet;
mod parameters;
mod password;
mod refusal;
mod replies;
#[cfg(test)]
mod tests;

use std::io;

use atmostonce_model::{Answer, Capabilities};

use self::commands::Commands;
pub use self::definitions::catalog;
use self::handshake::Flags;
use self::login::MysqlLogin;
use self::packet::Framer;
use self::refusal::{IN_READ_ONLY_TRANSACTION, Step};
use self::replies::{Next, Replies};
use crate::Stream;
use crate::core::relay::{
    self, Awaits, Codec, Described, LinkContext, Queue, Refusal, Request, Unspoken,
};
use crate::protocols::sql::{Catalog, Directory, Moment, Unit};

pub(crate) const PROTOCOL: super::sql::SqlProtocol = super::sql::SqlProtocol {
    about: crate::About {
        table: "mysql",
        title: "MySQL",
        flag_help: "Put the URL of a clean MySQL database in this variable",
        scheme: "mysql",
        takes_sql: true,
        recognition: crate::Recognition {
            ports: &[3306],
            opening: crate::Opening::Server,
            alpn: &[],
            proxies: false,
            first_bytes: |_| crate::Match::No,
        },
    },
    catalog: |backend| Box::pin(catalog(async |sql: &str| backend.query(sql).await)),
    serve: |context, client, catalog, directory| {
        Box::pin(serve(context, client, catalog, directory))
    },
};

/// Serves one connection, until either side closes it.
pub(crate) async fn serve(
    context: LinkContext<'_>,
    client: Box<dyn Stream>,
    catalog: Catalog,
    directory: Directory<'_>,
) {
    let login = MysqlLogin::new(context.clone(), directory);
    relay::serve(Mysql::new(catalog), login, &context, client).await;
}

/// An error is shorter than this.
const LONGEST_ERROR: usize = 1024;

struct Mysql {
    from_caller: Framer,
    from_server: Framer,
    agreed: Flags,
    commands: Commands,
    replies: Replies,
    /// How the reply to the request that was read last begins. `None` before the first.
    expected: Option<Next>,
    /// The sequence number that the caller expects of that reply.
    sequence: u8,
    /// That request, if it is a point.
    unit: Option<Unit<usize>>,
    /// How it is being refused.
    steps: Vec<Step>,
    showing: Showing,
    /// The start of a packet that may have to be reworded.
    kept_back: Vec<u8>,
    /// The answer that the caller saw, once the link has sent more commands.
    shown: Option<Answer>,
}

/// What the caller sees of the server's packets.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Showing {
    All,
    Nothing,
    /// The next one, numbered as the reply to the caller's own command.
    Renumbered,
    /// All, with this in place of the error of a read-only transaction.
    Reworded(refusal::Error),
}

impl Mysql {
    fn new(catalog: Catalog) -> Self {
        Mysql {
            from_caller: Framer::default(),
            from_server: Framer::default(),
            agreed: Flags::default(),
            commands: Commands::new(catalog),
            replies: Replies::default(),
            expected: None,
            sequence: 0,
            unit: None,
            steps: Vec::new(),
            showing: Showing::All,
            kept_back: Vec::new(),
            shown: None,
        }
    }
}

impl Codec for Mysql {
    const NAME: &'static str = "MySQL";
    const CAPABILITIES: &'static Capabilities = &crate::protocols::sql::CAPABILITIES;

    fn read_request(&mut self, bytes: &[u8]) -> Result<(usize, Request), Unspoken> {
        if self.expected.is_none() {
            self.expected = Some(Next::Result);
            return Ok((0, Request::Whole(Some(Described::named("connect")))));
        }
        let (used, payload) = self.from_caller.feed(bytes);
        let Some(payload) = payload else {
            return Ok((used, Request::Partial));
        };
        self.sequence = payload.sequence.wrapping_add(1);
        self.expected = Some(self.commands.read(&payload, self.agreed));
        self.showing = Showing::All;
        self.shown = None;
        self.unit = self.commands.session.end_unit();
        // Only a CALL that comes as text, by itself, can be sent to a copy of its procedure.
        let is_text = payload.head.first() == Some(&commands::QUERY) && payload.rest.is_none();
        if let Some(unit) = self
            .unit
            .as_mut()
            .filter(|unit| !is_text || unit.statements > 1)
        {
            unit.retain_aborts(|target| !matches!(target.moment, Moment::Inside(_)));
        }
        Ok((
            used,
            Request::Whole(self.unit.as_ref().map(|unit| unit.described.clone())),
        ))
    }

    fn send(&mut self, request: &mut Queue, server: &mut Queue) -> io::Result<()> {
        self.replies.expect(self.expected.unwrap_or_default());
        self.commands.repay_types(request, server, self.agreed)?;
        request.move_all(server)
    }

    fn refuse(
        &mut self,
        why: Refusal,
        step: usize,
        request: &mut Queue,
        server: &mut Queue,
    ) -> io::Result<bool> {
        self.signal(why, step, request, server)
    }

    fn read_reply(&mut self, bytes: &[u8], caller: &mut Vec<u8>) -> Result<usize, Unspoken> {
        let (used, payload) = self.from_server.feed(bytes);
        if self.showing == Showing::All {
            caller.extend_from_slice(&bytes[..used]);
        }
        if let Showing::Reworded(error) = self.showing {
            self.kept_back.extend_from_slice(&bytes[..used]);
            match payload
                .as_ref()
                .filter(|payload| replies::error_of(payload) == Some(IN_READ_ONLY_TRANSACTION))
            {
                Some(refusal) => {
                    self.kept_back = packet::build(refusal.sequence, &[&error.payload()])
                }
                None if payload.is_none() && self.kept_back.len() < LONGEST_ERROR => {
                    return Ok(used);
                }
                None => {}
            }
            caller.append(&mut self.kept_back);
        }
        let Some(payload) = payload else {
            return Ok(used);
        };
        if let Some(news) = self.replies.server_said(&payload, self.agreed)? {
            self.commands.learn(news);
        }
        if let (Showing::Reworded(error), Some(IN_READ_ONLY_TRANSACTION)) =
            (self.showing, self.replies.error)
        {
            self.replies.error = Some(error.code);
        }
        if self.showing == Showing::Renumbered {
            caller.extend(packet::build(self.sequence, &[payload.head]));
            self.showing = Showing::All;
        }
        if self.replies.next == Next::Nothing {
            self.commands.settle();
        }
        Ok(used)
    }

    fn read_input(&mut self, bytes: &[u8]) -> Result<usize, Unspoken> {
        let (used, payload) = self.from_caller.feed(bytes);
        if let Some(payload) = payload {
            self.replies.caller_said(&payload);
        }
        Ok(used)
    }

    fn awaits(&self) -> Awaits {
        self.replies.awaits()
    }

    fn answer(&self) -> Answer {
        self.shown.clone().unwrap_or_else(|| self.replies.answer())
    }

    fn farewell(&self, error: &str) -> Vec<u8> {
        const BAD_HANDSHAKE: u16 = 1043;
        packet::build(
            self.sequence,
            &[
                &[0xFF],
                &BAD_HANDSHAKE.to_le_bytes(),
                b"#08S01",
                error.as_bytes(),
            ],
        )
    }
}
