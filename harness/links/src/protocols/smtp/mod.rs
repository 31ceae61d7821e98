//! SMTP (RFC 5321), with STARTTLS (RFC 3207) and logins (RFC 4954).
//!
//! ```text
//!   session: one command at a time ─┬─▶ connect, MAIL, DATA, QUIT ─▶ exchange ─▶ carry
//!                                   ╰─▶ the rest is no point, and is answered at once
//!   answers come from ─▶ server (an upstream) or stub;  delivery counts a message's effects
//! ```
//!
//! The point `DATA` is the end of a message, since only there does a server take it on.

mod command;
mod delivery;
mod exchange;
mod extensions;
mod login;
mod message;
mod pattern;
mod protocol;
mod reply;
mod server;
mod session;
mod stub;
mod table;
#[cfg(test)]
mod tests;
mod wire;

use atmostonce_model::{Capabilities, Capability};

pub(crate) use self::protocol::SmtpProtocol;

const CAPABILITIES: Capabilities = Capabilities {
    goodbyes: &["QUIT"],
    ..Capabilities::new(&[
        Capability::Loss,
        Capability::Server,
        Capability::Connection,
        Capability::ErrorReplies,
        Capability::DamagedReplies,
        Capability::Redelivery,
        Capability::PromptAnswers,
        Capability::Capitals,
    ])
};
