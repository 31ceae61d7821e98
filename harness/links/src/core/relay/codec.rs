//! What the relay needs to know of a protocol. Nothing here does I/O on a connection.

use std::io;
use std::time::Duration;

use atmostonce_model::{Answer, Capabilities, Footprint};

use super::{Queue, Values};

/// How much of one message is looked at. The rest only passes through.
pub(crate) const HEAD: usize = 256 << 10;

/// A request that is a point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Described {
    pub name: String,
    pub write: bool,
    pub footprint: Footprint,
    /// Whether a conflict with another transaction could fail it.
    pub abortable: bool,
    /// The further places where one could, after a part of the request has committed.
    pub later_aborts: Vec<String>,
    /// Whether the server will ask the caller for rows.
    pub takes_input: bool,
    pub shape: u64,
    pub values: Values,
}

impl Described {
    pub fn named(name: impl Into<String>) -> Self {
        Described {
            name: name.into(),
            ..Described::default()
        }
    }

    /// A connection's login.
    pub fn connect() -> Self {
        Described {
            footprint: Footprint::Session,
            ..Described::named("connect")
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    /// More of it is to come.
    Partial,
    /// It is whole, and is a point if it is described.
    Whole(Option<Described>),
    /// The link answers it, and the server never sees it.
    Declined(&'static [u8]),
    /// The same, and a TLS handshake follows the answer.
    StartsTls(&'static [u8]),
}

/// Who must speak before the request that was sent is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaits {
    Nobody,
    Server,
    /// The server has asked for a password or for rows.
    Caller,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// At the first place where a conflict could fail the request, or at that one of the later
    /// ones, from 1.
    Abort(usize),
    /// Only what a replica would refuse.
    ReadOnly,
}

/// What is wrong with bytes that the link cannot follow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Unspoken(pub &'static str);

/// The decoders take any part of a stream, and say how many bytes they used: at least one if there
/// were any, and never more than to the end of a message.
pub(crate) trait Codec {
    const NAME: &'static str;
    const CAPABILITIES: &'static Capabilities;
    /// Its names in a TLS handshake.
    const ALPN: &'static [&'static str] = &[];
    /// Whether a client speaks as soon as it has connected.
    const CLIENT_BEGINS: bool = false;

    /// Also called with no bytes, since a server that speaks first needs none.
    fn read_request(&mut self, bytes: &[u8]) -> Result<(usize, Request), Unspoken>;

    /// Moves the request that was read to the server, and expects its reply.
    fn send(&mut self, request: &mut Queue, server: &mut Queue) -> io::Result<()>;

    /// In place of `send`, has the server fail the request. It is called with step 0, 1 and so on,
    /// each after the reply to the one before, for as long as it returns true.
    fn refuse(
        &mut self,
        why: Refusal,
        step: usize,
        request: &mut Queue,
        server: &mut Queue,
    ) -> io::Result<bool>;

    /// Reads what the server says, asked or not, and adds to `caller` what the caller is to see of
    /// it.
    fn read_reply(&mut self, bytes: &[u8], caller: &mut Vec<u8>) -> Result<usize, Unspoken>;

    /// Reads what the caller says while it is awaited.
    fn read_input(&mut self, bytes: &[u8]) -> Result<usize, Unspoken>;

    fn awaits(&self) -> Awaits;

    /// Whether the server holds the request that was sent for as long as its caller stays.
    fn blocks(&self) -> bool {
        false
    }

    /// See [`Operation::blocks_for`](crate::Operation). It is of the request that was read last.
    fn blocks_for(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether the request that was read is set-up that a client may open a connection with.
    fn greets(&self) -> bool {
        false
    }

    /// The last reply, in words that hold none of the user's data.
    fn answer(&self) -> Answer;

    /// What the request that was read last asks about, if its shape does not say.
    fn subject(&self) -> &[u8] {
        &[]
    }

    /// Whether the last reply had no value and no row, and changed none.
    fn found_nothing(&self) -> bool;

    /// A last message that makes a client show this error.
    fn farewell(&self, error: &str) -> Vec<u8>;
}
