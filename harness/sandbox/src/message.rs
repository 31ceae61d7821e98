//! What the harness and a supervisor say to each other. Both are the same executable, so there is
//! no version.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::socket::{self, MsgFlags};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::conflict::Conflict;
use crate::routing::{Answer, Question};

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// A [`crate::Launch`] in transit. Paths travel as `OsString`, because serde refuses a `PathBuf`
/// that is not UTF-8.
#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub dir: OsString,
    pub watch: Vec<OsString>,
    pub is_captured: bool,
    pub programs: Vec<crate::InterceptedProgram>,
    pub user: Option<(u32, u32)>,
    pub terminal: Option<OsString>,
    pub view: Option<crate::view::Spec>,
    pub file_limit: Option<u64>,
    /// Files that it finds open, each under this number.
    pub inherited: Vec<(i32, OsString)>,
    pub rehearsal: Option<Rehearsal>,
}

/// A run of nothing but a command's start-up. See [`crate::Template`].
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Rehearsal {
    Whole,
    /// The command is held there, and its supervisor then takes orders for copies of it.
    UpTo(Moment),
}

/// A place in a command's start-up.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Moment(pub(crate) u32);

/// From the harness to a supervisor.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    Start(Box<Start>),
    AtEnd(Chore),
    KillAll,
    SigtermSent,
    Decide(CallId, Verdict),
    Answer(CallId, Answer),
}

/// What a janitor does once the harness has hung up.
#[derive(Serialize, Deserialize)]
pub(crate) struct Chore {
    pub dirs: Vec<OsString>,
    pub command: Vec<OsString>,
}

/// From a supervisor to the harness.
#[derive(Serialize, Deserialize)]
pub(crate) enum News {
    Born {
        supervisor: i32,
    },
    Started {
        first: i32,
    },
    Failed(Failure),
    Exited(Exit),
    GroupGone,
    Gone,
    Called {
        id: CallId,
        pid: i32,
        change: Change,
    },
    Returned(CallId),
    CallerGone(CallId),
    Unreadable(String),
    Asks(CallId, Question),
    Conflict(Conflict),
    /// It has set a timer that `/proc` does not show.
    SetsTimers,
    /// With the last moment at which it could be copied, and the number of the call that it is held
    /// at.
    Rehearsed(Option<Moment>, libc::c_long),
}

/// A TCP port that a captured program has listened on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listener {
    /// As the program knows it.
    pub port: u16,
    /// Where the harness can reach it.
    pub address: SocketAddr,
}

pub(crate) type CallId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileOperation {
    /// Also an `open` that empties a file, or that would create it if it were missing.
    Create,
    Write,
    Rename,
    Link,
    Sync,
    Remove,
    /// A shared, writable `mmap`. What is then written makes no call.
    Map,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Change {
    pub operation: FileOperation,
    pub folder: usize,
    pub path: OsString,
}

/// What becomes of a held call.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Verdict {
    GoOn,
    NoSpace,
    RunAndHold,
}

/// An `io::Error` in transit.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Failure {
    Os(i32),
    Other(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        error
            .raw_os_error()
            .map_or_else(|| Failure::Other(error.to_string()), Failure::Os)
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> io::Error {
        match failure {
            Failure::Os(code) => io::Error::from_raw_os_error(code),
            Failure::Other(text) => io::Error::other(text),
        }
    }
}

pub(crate) fn send(socket: &UnixStream, message: &impl Serialize) {
    let mut outbox = Outbox::default();
    outbox.push(message);
    outbox.flush(socket, Wait::Yes);
}

/// Messages that have not been sent yet. What cannot be sent is dropped: the peer has ended, as the
/// next read shows.
#[derive(Default)]
pub(crate) struct Outbox(Vec<u8>);

impl Outbox {
    pub fn push(&mut self, message: &impl Serialize) {
        let body = postcard::to_allocvec(message).expect("messages hold only plain data");
        self.0.extend(body.len().to_ne_bytes());
        self.0.extend(body);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn flush(&mut self, socket: &UnixStream, wait: Wait) {
        while !self.is_empty() {
            match socket::send(
                socket.as_raw_fd(),
                &self.0,
                wait.flags() | MsgFlags::MSG_NOSIGNAL,
            ) {
                Ok(sent) => drop(self.0.drain(..sent)),
                Err(Errno::EINTR) => {}
                Err(Errno::EAGAIN) => return,
                Err(_) => self.0.clear(),
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wait {
    Yes,
    No,
}

impl Wait {
    fn flags(self) -> MsgFlags {
        if self == Wait::Yes {
            MsgFlags::empty()
        } else {
            MsgFlags::MSG_DONTWAIT
        }
    }
}

pub(crate) enum Received<T> {
    Message(T),
    Nothing,
    Closed,
}

/// The bytes of messages that have not been read yet.
#[derive(Default)]
pub(crate) struct Inbox(Vec<u8>);

impl Inbox {
    pub fn receive<T: DeserializeOwned>(&mut self, socket: &UnixStream, wait: Wait) -> Received<T> {
        let mut chunk = [0; 4096];
        loop {
            if let Some((length, rest)) = self.0.split_first_chunk()
                && let Some(body) = rest.get(..usize::from_ne_bytes(*length))
            {
                let message = postcard::from_bytes(body);
                self.0.drain(..length.len() + body.len());
                return message.map_or(Received::Closed, Received::Message);
            }
            match socket::recv(socket.as_raw_fd(), &mut chunk, wait.flags()) {
                Err(Errno::EINTR) => {}
                Err(Errno::EAGAIN) => return Received::Nothing,
                Ok(0) | Err(_) => return Received::Closed,
                Ok(read) => self.0.extend_from_slice(&chunk[..read]),
            }
        }
    }
}
