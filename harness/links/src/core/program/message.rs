//! What a go-between and its link say to each other, one line of JSON at a time. Both are the same
//! executable, so there is no version.

use serde::{Deserialize, Serialize};

/// The first line of each connection that a go-between makes.
#[derive(Debug, Serialize, Deserialize)]
pub enum Greeting {
    /// [`Order`]s come back on this connection, and an [`Ended`] may follow.
    Started(Invocation),
    /// The rest of this connection is that stream's bytes.
    Channel { pid: u32, channel: Channel },
}

/// One start of the program.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Invocation {
    /// The go-between's.
    pub pid: u32,
    /// The process that started it.
    pub caller: u32,
    /// What follows the name of the program or the script.
    pub arguments: Vec<String>,
    pub dir: String,
    /// A run of the same program has led to it.
    pub is_nested: bool,
    /// Its standard input is not its caller's, so it was set up for this program.
    pub has_own_input: bool,
    /// Its standard input is a pipe or a socket, on which more may come.
    pub has_live_input: bool,
}

/// One of the standard streams on either side of a go-between.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Channel {
    FromCaller,
    ToCaller,
    FromProgram,
    ToProgram,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Start the real program.
    Run(Wiring),
    /// Make a connection for this stream. One of the program's must have been piped.
    Open(Channel),
    /// Finish writing to the caller, and end. A program that still runs is killed.
    End(Ending),
}

/// Where the real program's standard streams lead.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wiring {
    /// It has the caller's own.
    Direct,
    /// It has the caller's input. Its output is piped, and its errors go nowhere.
    Muted,
    /// Its input and output are piped. Its errors are the caller's.
    Piped,
}

/// What the caller sees of the program's end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub stdout: String,
    pub stderr: String,
    pub status: Status,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Code(i32),
    Signal(i32),
}

/// The real program has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ended {
    pub status: Status,
    /// The go-between was sent a signal while it ran.
    pub was_signalled: bool,
}

impl Ending {
    /// With nothing more printed.
    pub(crate) fn of(status: Status) -> Ending {
        Ending {
            stdout: String::new(),
            stderr: String::new(),
            status,
        }
    }

    /// A failure that says nothing of what happened. Its code is not 1, which for many programs is
    /// an answer: "no" or "not found".
    pub(crate) fn failure(why: &str) -> Ending {
        Ending {
            stderr: format!("atmostonce: {why}\n"),
            ..Ending::of(Status::Code(255))
        }
    }

    pub(crate) fn injected() -> Ending {
        Ending::failure("an injected fault")
    }
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages hold only plain data");
    line.push(b'\n');
    line
}

pub fn decode<T: for<'a> Deserialize<'a>>(line: &[u8]) -> Option<T> {
    serde_json::from_slice(line).ok()
}
