//! Names commands, and follows MULTI.

use std::collections::HashSet;
use std::sync::LazyLock;

use atmostonce_model::Footprint;

use super::blocking;
use super::resp::Value;
use crate::core::relay::{Described, hash};

/// Commands that are known to change no data.
static READS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("reads.txt").split_ascii_whitespace().collect());

/// What drivers send by themselves, on connecting, on closing or to check a connection.
const SETUP: [&str; 9] = [
    "HELLO", "AUTH", "SELECT", "CLIENT", "PING", "INFO", "COMMAND", "RESET", "QUIT",
];

/// Commands that change no data, and yet may change the server or what others get from it.
const LEAVE_A_MARK: &str = "ACL CLUSTER CONFIG FUNCTION LATENCY MEMORY MONITOR PFCOUNT \
    PSUBSCRIBE PUNSUBSCRIBE SCRIPT SLOWLOG SSUBSCRIBE SUBSCRIBE SUNSUBSCRIBE TOUCH UNSUBSCRIBE";

pub(super) fn name(command: &Value) -> String {
    let plain = |&byte: &u8| {
        if byte.is_ascii_graphic() && !b"#;".contains(&byte) {
            char::from(byte)
        } else {
            '_'
        }
    };
    let name = command
        .word(0)
        .iter()
        .take(32)
        .map(plain)
        .collect::<String>()
        .to_ascii_uppercase();
    if name.is_empty() {
        "_".to_owned()
    } else {
        name
    }
}

fn is_write(name: &str, command: &Value) -> bool {
    let lists_functions = || {
        [&b"list"[..], b"dump", b"stats"]
            .iter()
            .any(|it| command.word(1).eq_ignore_ascii_case(it))
    };
    !(READS.contains(name) || name == "EXEC" || (name == "FUNCTION" && lists_functions()))
}

#[derive(Default)]
pub(super) struct Transaction {
    pub open: bool,
    /// The first queued write, with the values of all of them.
    written: Option<Described>,
    /// A replica refuses one of them.
    stores: bool,
}

impl Transaction {
    /// `None` if the command is not a point.
    pub fn describe(
        &mut self,
        name: &str,
        command: &Value,
        subcommand: Option<String>,
    ) -> Option<Described> {
        if command.count == 0 || SETUP.contains(&name) {
            return None;
        }
        let mut described = Described {
            write: is_write(name, command),
            footprint: self.footprint(name, command),
            shape: hash((name, command.count)),
            values: command.values.clone(),
            ..Described::named(
                subcommand.map_or_else(|| name.to_owned(), |word| format!("{name} {word}")),
            )
        };
        match &mut self.written {
            Some(first) if name == "EXEC" => {
                described = Described {
                    name: format!("EXEC ({})", first.name),
                    footprint: Footprint::Lasting,
                    ..first.clone()
                };
            }
            Some(first) if described.write => first.values.extend(&described.values),
            None if described.write && self.open => self.written = Some(described.clone()),
            _ => {}
        }
        self.stores |= self.open && name != "EXEC" && self.is_refused_by_replica(name, command);
        Some(described)
    }

    fn footprint(&self, name: &str, command: &Value) -> Footprint {
        let leaves_a_mark = || LEAVE_A_MARK.split(' ').any(|other| other == name);
        match name {
            "EXEC" | "DISCARD" => Footprint::Lasting,
            _ if self.open || name == "MULTI" => Footprint::Queued,
            _ if is_write(name, command)
                || blocking::COMMANDS.contains(&name)
                || leaves_a_mark() =>
            {
                Footprint::Lasting
            }
            _ => Footprint::Nothing,
        }
    }

    pub fn is_refused_by_replica(&self, name: &str, command: &Value) -> bool {
        match name {
            "EXEC" => self.stores,
            // A replica publishes to its own subscribers.
            "PUBLISH" | "SPUBLISH" => false,
            _ => is_write(name, command),
        }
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
