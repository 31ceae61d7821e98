//! Names commands, and follows MULTI.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::resp::Value;
use crate::relay::{Described, hash};

/// Commands that are known to change no data.
static READS: LazyLock<HashSet<&str>> = LazyLock::new(|| include_str!("reads.txt").split_ascii_whitespace().collect());

/// What drivers send by themselves, on connecting, on closing or to check a connection.
const SETUP: [&str; 9] = ["HELLO", "AUTH", "SELECT", "CLIENT", "PING", "INFO", "COMMAND", "RESET", "QUIT"];

pub(super) const BLOCKING: [&str; 12] = [
    "BLPOP",
    "BRPOP",
    "BRPOPLPUSH",
    "BLMOVE",
    "BLMPOP",
    "BZPOPMIN",
    "BZPOPMAX",
    "BZMPOP",
    "XREAD",
    "XREADGROUP",
    "WAIT",
    "WAITAOF",
];

pub(super) fn name(command: &Value) -> String {
    let plain = |&byte: &u8| if byte.is_ascii_graphic() && !b"#;".contains(&byte) { char::from(byte) } else { '_' };
    let name = command.word(0).iter().take(32).map(plain).collect::<String>().to_ascii_uppercase();
    if name.is_empty() { "_".to_owned() } else { name }
}

#[derive(Default)]
pub(super) struct Transaction {
    pub open: bool,
    /// The first queued write, with a hash of all of them as its content.
    written: Option<Described>,
}

impl Transaction {
    /// `None` if the command is not a point.
    pub fn describe(&mut self, name: &str, command: &Value) -> Option<Described> {
        if command.count == 0 || SETUP.contains(&name) {
            return None;
        }
        // The first argument is nearly always a key or a script. Digits in it are ids.
        let subject: Vec<u8> = command.word(1).iter().copied().filter(|byte| !byte.is_ascii_digit()).collect();
        let mut described = Described {
            write: !READS.contains(name) && name != "EXEC",
            shape: hash((name, subject)),
            content: command.hash,
            ..Described::named(name)
        };
        match &mut self.written {
            Some(first) if name == "EXEC" => described = Described { name: format!("EXEC ({})", first.name), ..*first },
            Some(first) if described.write => first.content = hash((first.content, described.content)),
            None if described.write && self.open => self.written = Some(described.clone()),
            _ => {}
        }
        Some(described)
    }

    /// Takes note of the server's reply to a command.
    pub fn replied(&mut self, name: &str, success: bool) {
        match name {
            "MULTI" => self.open |= success,
            "EXEC" | "DISCARD" | "RESET" => *self = Transaction::default(),
            _ => {}
        }
    }
}
