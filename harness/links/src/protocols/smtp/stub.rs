//! What the link says when there is no upstream, and a transaction's state as its replies show it.

use bytes::Bytes;

use super::command::{Command, Verb};
use super::reply::Reply;

pub(super) const GREETING: &str = "220 atmostonce ESMTP\r\n";

const EXTENSIONS: &str = "atmostonce\nPIPELINING\n8BITMIME\nSMTPUTF8\nDSN\nENHANCEDSTATUSCODES";

/// RFC 5321 asks for 100.
pub(super) const MOST_RECIPIENTS: usize = 10_000;

/// A transaction, from an accepted MAIL to the end of its message.
#[derive(Default)]
pub(super) struct Envelope {
    pub sender: String,
    pub recipients: Vec<String>,
    /// The MAIL and each RCPT that was accepted.
    pub commands: Vec<Bytes>,
}

/// Keeps track of the transaction, given a command and its reply.
pub(super) fn follow(envelope: &mut Option<Envelope>, command: &Command, reply: &Reply) {
    if !reply.is_success() {
        return;
    }
    let address = || command.address().unwrap_or(command.argument.clone());
    match (command.verb, &mut *envelope) {
        (Verb::Helo | Verb::Ehlo | Verb::Rset, _) => *envelope = None,
        (Verb::Mail, _) => {
            *envelope = Some(Envelope {
                sender: address(),
                recipients: Vec::new(),
                commands: vec![command.line.clone()],
            });
        }
        (Verb::Rcpt, Some(open)) => {
            open.recipients.push(address());
            open.commands.push(command.line.clone());
        }
        _ => {}
    }
}

pub(super) fn greeting() -> Reply {
    Reply {
        status: 220,
        bytes: GREETING.into(),
    }
}

pub(super) fn answer(command: &Command, envelope: Option<&Envelope>) -> Reply {
    let (status, text) = match (command.verb, envelope) {
        (Verb::Helo, _) => (250, "atmostonce"),
        (Verb::Ehlo, _) => (250, EXTENSIONS),
        (Verb::Mail, Some(_)) => (503, "5.5.1 A message has been begun already"),
        (Verb::Rcpt | Verb::Data, None) => (503, "5.5.1 MAIL comes first"),
        (Verb::Mail | Verb::Rcpt, _) if command.address().is_none() => {
            (501, "5.5.4 Write MAIL FROM:<address> and RCPT TO:<address>")
        }
        (Verb::Mail, None) => (250, "2.1.0 OK"),
        (Verb::Rcpt, Some(_)) => (250, "2.1.5 OK"),
        (Verb::Data, Some(open)) if open.recipients.is_empty() => {
            (554, "5.5.1 No valid recipients")
        }
        (Verb::Data, Some(_)) => (354, "End data with <CR><LF>.<CR><LF>"),
        (Verb::Rset | Verb::Noop, _) => (250, "2.0.0 OK"),
        (Verb::Query, _) => (252, "2.0.0 Send some mail, and it will be taken"),
        (Verb::Quit, _) => (221, "2.0.0 Bye"),
        (Verb::StartTls | Verb::Auth | Verb::Bdat | Verb::Unknown, _) => {
            (500, "5.5.2 Unknown command")
        }
    };
    Reply::new(status, text)
}
