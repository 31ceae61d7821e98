//! The link's own connection to an upstream, which is asked one thing at a time.

use std::io;

use super::command::Command;
use super::extensions::offers;
use super::message::Message;
use super::reply::{NotSmtp, Reply};
use super::table::Config;
use super::wire::Wire;
use crate::{Backend, Gate, tls};

/// Each step gives `None` once the connection has ended.
pub(super) struct Server<'a> {
    wire: Wire,
    gate: &'a Gate,
    config: &'a Config,
    is_secured: bool,
    /// Its last answer to EHLO offered a login.
    pub takes_logins: bool,
}

/// What became of a message.
pub(super) struct Sent {
    /// The server's last.
    pub reply: Option<Reply>,
    is_whole: bool,
}

impl Sent {
    /// A server that got all of it and closed with no word may well deliver it (RFC 1047).
    pub fn may_be_accepted(&self) -> bool {
        self.reply.as_ref().map_or(self.is_whole, Reply::is_success)
    }
}

impl<'a> Server<'a> {
    pub async fn connect(
        backend: &dyn Backend,
        config: &'a Config,
        gate: &'a Gate,
    ) -> Option<Server<'a>> {
        Some(Server {
            wire: Wire::new(backend.connect_or_note(gate).await?),
            gate,
            config,
            is_secured: config.upstream_has_tls,
            takes_logins: false,
        })
    }

    pub async fn hear(&mut self) -> Option<Reply> {
        Reply::read(&mut self.wire).await.unwrap_or_else(|NotSmtp| {
            self.fail("the server does not speak SMTP; check its address")
        })
    }

    /// Ends if the server speaks unasked or closes. May be dropped at any moment.
    pub async fn stirs(&mut self) {
        self.wire.peek().await;
    }

    pub async fn ask(&mut self, line: &[u8]) -> Option<Reply> {
        self.wire.write(line).await;
        self.hear().await
    }

    /// Passes on a HELO or an EHLO. For a client that is inside TLS, the link then starts TLS too.
    pub async fn hello(&mut self, command: &Command, wants_tls: bool) -> Option<Reply> {
        let mut reply = self.ask(&command.line).await?;
        if wants_tls && !self.is_secured {
            if offers(&reply, "STARTTLS") && self.ask(b"STARTTLS\r\n").await?.is_success() {
                self.secure().await?;
                reply = self.ask(&command.line).await?;
            } else if let Some(host) = &self.config.remote_host {
                return self.fail(&format!(
                    "the client uses TLS and {host} does not offer STARTTLS, so its mail and its \
                     login would leave this machine unencrypted; use an smtps:// upstream"
                ));
            }
        }
        self.takes_logins = offers(&reply, "AUTH");
        Some(reply)
    }

    async fn secure(&mut self) -> Option<()> {
        let plain = Box::new(self.wire.take()?);
        let secured = match &self.config.remote_host {
            Some(host) => tls::connect(plain, host, &[]).await,
            None => tls::connect_unverified(plain).await,
        };
        match secured {
            Ok(stream) => self.wire = Wire::new(stream),
            Err(error) => return self.fail(&format!("STARTTLS with the server failed: {error}")),
        }
        self.is_secured = true;
        Some(())
    }

    /// Sends DATA and the message. The error is the link's own.
    pub async fn send(&mut self, data: &Command, message: &Message) -> io::Result<Sent> {
        let unsent = |reply| Sent {
            reply,
            is_whole: false,
        };
        match self.ask(&data.line).await {
            Some(Reply { status: 354, .. }) => {}
            // It has not seen the message, whatever it says.
            Some(reply) if reply.status < 400 => {
                let why = "the server answered DATA with neither 354 nor an error";
                return Ok(unsent(self.fail(why)));
            }
            refusal => {
                self.reset().await;
                return Ok(unsent(refusal));
            }
        }
        let all = 0..message.sent.len();
        match message.sent.write_part(all, self.wire.stream()?).await {
            Err(error) if !is_departure(&error) => Err(error),
            // A server that closes in the middle has often said why.
            written => Ok(Sent {
                reply: self.hear().await,
                is_whole: written.is_ok(),
            }),
        }
    }

    /// Ends a transaction that the client takes to be over.
    pub async fn reset(&mut self) {
        self.ask(b"RSET\r\n").await;
    }

    fn fail<T>(&mut self, why: &str) -> Option<T> {
        self.gate.refuse(why);
        self.wire.take();
        None
    }
}

fn is_departure(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};
    matches!(
        error.kind(),
        BrokenPipe | ConnectionAborted | ConnectionReset
    )
}
