//! One Redis connection, as the relay sees it: its requests, replies and refusals.

use std::io;
use std::time::Duration;

use atmostonce_model::{Answer, Capabilities, Capability};

use super::blocking;
use super::command::{self, Transaction};
use super::refusal::{DISCARD, EXEC_ABORTED, READ_ONLY, Rewording, UNKNOWN};
use super::replies::Replies;
use super::resp::{Reader, Value};
use super::scripts::Scripts;
use crate::core::relay::{Awaits, Codec, Described, Queue, Refusal, Request, Unspoken, hash};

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

pub(super) struct Redis {
    from_caller: Reader,
    from_server: Reader,
    /// The command that was read last, and its name.
    pub command: Value,
    pub name: String,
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
    pub fn new(scripts: Scripts) -> Self {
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

    fn refuse_write(&mut self, request: &mut Queue, server: &mut Queue) -> io::Result<()> {
        let rewording = match &*self.name {
            name if !self.transaction.is_refused_by_replica(name, &self.command) => {
                return self.send(request, server);
            }
            "EXEC" => {
                server.push(DISCARD)?;
                Rewording::Always(EXEC_ABORTED)
            }
            // A replica runs a script up to its first write, and so do the read-only forms of
            // these.
            "EVAL" | "EVALSHA" | "FCALL" if !self.transaction.open && self.command.kind == b'*' => {
                let count = self.command.count;
                let name = format!("{}_RO", self.name);
                server.push(format!("*{count}\r\n${}\r\n{name}\r\n", name.len()).as_bytes())?;
                request.move_some(self.command.first_end, &mut Queue::default())?;
                request.move_all(server)?;
                Rewording::IfItWrote(Vec::new())
            }
            _ => {
                server.push(UNKNOWN)?;
                Rewording::Always(READ_ONLY)
            }
        };
        self.replies.expect(&self.name, &self.command);
        self.rewording = Some(rewording).filter(|_| self.replies.left > 0);
        Ok(())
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
        blocking::COMMANDS.contains(&&*self.name)
    }

    fn blocks_for(&self) -> Duration {
        blocking::timeout(&self.name, &self.command).unwrap_or_default()
    }

    fn greets(&self) -> bool {
        self.name != "QUIT"
    }

    fn subject(&self) -> &[u8] {
        self.command.word(1)
    }

    fn found_nothing(&self) -> bool {
        self.replies.found_nothing()
    }

    fn answer(&self) -> Answer {
        self.replies.answer()
    }

    fn farewell(&self, error: &str) -> Vec<u8> {
        format!("-ERR {error}\r\n").into_bytes()
    }
}
