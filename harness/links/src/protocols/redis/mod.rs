//! The Redis link: RESP2 and RESP3.

mod command;
mod login;
mod protocol;
mod refusal;
mod replies;
mod resp;
mod scripts;
#[cfg(test)]
mod tests;

use std::io;

use atmostonce_model::Answer;

use self::command::Transaction;
use self::login::{RedisLogin, Users};
pub(crate) use self::protocol::RedisProtocol;
use self::refusal::Rewording;
use self::replies::Replies;
use self::resp::{Reader, Value};
pub use self::scripts::Scripts;
use crate::Stream;
use crate::core::relay::{
    self, Awaits, Codec, Described, LinkContext, Queue, Refusal, Request, Unspoken, hash,
};
use atmostonce_model::{Capabilities, Capability};

const CAPABILITIES: Capabilities = Capabilities {
    commits: &["EXEC"],
    waits: &["BL", "BR", "BZ", "XREAD"],
    goodbyes: &[
        "DISCARD",
        "UNWATCH",
        "UNSUBSCRIBE",
        "PUNSUBSCRIBE",
        "SUNSUBSCRIBE",
    ],
    same_changes: &[
        &["INCRBY", "INCR", "DECR", "DECRBY", "INCRBYFLOAT"],
        &["HINCRBY", "HINCRBYFLOAT"],
        &["RPUSH", "RPUSHX", "LPUSH", "LPUSHX"],
    ],
    ..Capabilities::new(&[
        Capability::Loss,
        Capability::Server,
        Capability::Connection,
        Capability::Replicas,
        Capability::Store,
        Capability::Capitals,
    ])
};

/// Serves one connection, until either side closes it.
pub(crate) async fn serve(
    context: LinkContext<'_>,
    client: Box<dyn Stream>,
    scripts: Scripts,
    users: Users,
) {
    let login = RedisLogin::new(context.clone(), users);
    relay::serve(Redis::new(scripts), login, &context, client).await;
}

struct Redis {
    from_caller: Reader,
    from_server: Reader,
    /// The command that was read last, and its name.
    command: Value,
    name: String,
    /// The number that SELECT gave last.
    database: Vec<u8>,
    scripts: Scripts,
    transaction: Transaction,
    replies: Replies,
    rewording: Option<Rewording>,
    /// The server's current value is the reply to be reworded, and not a push that came before it.
    is_reworded: bool,
}

impl Redis {
    fn new(scripts: Scripts) -> Self {
        Redis {
            from_caller: Reader::of_commands(),
            from_server: Reader::default(),
            command: Value::default(),
            name: String::new(),
            database: b"0".to_vec(),
            scripts,
            transaction: Transaction::default(),
            replies: Replies::default(),
            rewording: None,
            is_reworded: false,
        }
    }
}

impl Codec for Redis {
    const NAME: &'static str = "Redis";
    const CAPABILITIES: &'static Capabilities = &CAPABILITIES;

    fn read_request(&mut self, bytes: &[u8]) -> Result<(usize, Request), Unspoken> {
        let (used, command) = self.from_caller.feed(bytes)?;
        let Some(command) = command else {
            return Ok((used, Request::Partial));
        };
        (self.name, self.command) = (command::name(&command), command);
        if matches!(&*self.name, "SYNC" | "PSYNC") {
            return Err(Unspoken("it asks for replication"));
        }
        if self.name == "SELECT" {
            self.database = self.command.word(1).to_vec();
        }
        let subcommand = self.scripts.subcommand(&self.name, &self.command);
        let point = self
            .transaction
            .describe(&self.name, &self.command, subcommand);
        let point = point.map(|point| Described {
            shape: hash((point.shape, &self.database)),
            ..point
        });
        Ok((used, Request::Whole(point)))
    }

    fn send(&mut self, request: &mut Queue, server: &mut Queue) -> io::Result<()> {
        self.replies.expect(&self.name, &self.command);
        request.move_all(server)
    }

    fn refuse(
        &mut self,
        _: Refusal,
        _: usize,
        request: &mut Queue,
        server: &mut Queue,
    ) -> io::Result<bool> {
        self.refuse_write(request, server).map(|()| false)
    }

    fn read_reply(&mut self, bytes: &[u8], caller: &mut Vec<u8>) -> Result<usize, Unspoken> {
        if self.from_server.is_between_values() {
            self.is_reworded = self.rewording.is_some() && bytes.first() != Some(&b'>');
        }
        let (used, value) = self.from_server.feed(bytes)?;
        let shown = caller.len();
        match self.rewording.as_mut().filter(|_| self.is_reworded) {
            Some(rewording) => {
                if !rewording.take(&bytes[..used], value.is_some(), caller) {
                    self.rewording = None;
                }
            }
            None => caller.extend_from_slice(&bytes[..used]),
        }
        if let Some(value) = value
            && self.replies.server_said(&value, &self.name)
        {
            self.transaction.replied(&self.name, value.kind != b'-');
            if self.is_reworded
                && let [b'-', error @ ..] = &caller[shown..]
            {
                self.replies.fail(error);
            }
        }
        Ok(used)
    }

    /// Never called: the server asks the caller for nothing.
    fn read_input(&mut self, bytes: &[u8]) -> Result<usize, Unspoken> {
        Ok(bytes.len())
    }

    fn awaits(&self) -> Awaits {
        if self.replies.left > 0 {
            Awaits::Server
        } else {
            Awaits::Nobody
        }
    }

    fn blocks(&self) -> bool {
        command::BLOCKING.contains(&&*self.name)
    }

    fn greets(&self) -> bool {
        self.name != "QUIT"
    }

    fn answer(&self) -> Answer {
        self.replies.answer()
    }

    fn farewell(&self, error: &str) -> Vec<u8> {
        format!("-ERR {error}\r\n").into_bytes()
    }
}
