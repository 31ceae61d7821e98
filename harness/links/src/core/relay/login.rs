//! A program logs in with its own settings, and the server knows only the trial's account. A
//! protocol's [`Login`] stands between the two. It works inside a request's point, so a fault at
//! `connect` strikes the whole login.

use std::io;

use percent_encoding::percent_decode_str;

use super::failure::Interrupted;
use super::queue::Queue;
use super::side::Side;
use crate::tls::{Acceptor, Authority};
use crate::{Accepted, Backend, Gate, LocalFuture, Stream};

/// What one connection's link has to work with.
#[derive(Clone)]
pub(crate) struct LinkContext<'a> {
    pub gate: Gate,
    pub backend: &'a dyn Backend,
    pub authority: &'a Authority,
    /// The name or address that the client dialled.
    pub host: &'a str,
}

impl<'a> LinkContext<'a> {
    pub fn of(accepted: Accepted<'a>) -> io::Result<(LinkContext<'a>, Box<dyn Stream>)> {
        let context = LinkContext {
            gate: accepted.gate,
            backend: accepted.backend.ok_or(io::ErrorKind::Unsupported)?,
            authority: accepted.authority,
            host: &accepted.dialled.host,
        };
        Ok((context, accepted.client))
    }

    pub fn acceptor<'s>(&'s self, alpn: &'s [&'s str]) -> Acceptor<'s> {
        Acceptor {
            authority: self.authority,
            gate: &self.gate,
            host: self.host,
            alpn,
        }
    }

    /// Keeps a password that a client has sent out of all that is printed or stored.
    pub fn overhear_password(&self, password: &[u8]) {
        let mut redactor = self.gate.injector.redactor.borrow_mut();
        redactor.overhear("password", &String::from_utf8_lossy(password));
    }

    pub fn own_account(&self) -> OwnAccount {
        let Some(url) = self.backend.url() else {
            return OwnAccount::default();
        };
        let decoded = |text| percent_decode_str(text).collect();
        OwnAccount {
            user: decoded(url.username()),
            password: decoded(url.password().unwrap_or_default()),
            database: decoded(url.path().trim_start_matches('/')),
        }
    }
}

/// The trial's account and database on the server. What its URL leaves out is empty.
#[derive(Default)]
pub(crate) struct OwnAccount {
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    pub database: Vec<u8>,
}

pub(crate) trait Login<P> {
    /// Sees all that the codec has for the server, and may change it or talk to both peers in its
    /// place. What it leaves in `outgoing` is sent, and the codec reads the reply.
    fn adapt<'s>(
        &'s mut self,
        codec: &'s mut P,
        outgoing: &'s mut Queue,
        peers: Peers<'s>,
    ) -> LocalFuture<'s, Result<(), Interrupted>>;
}

pub(crate) struct Peers<'a> {
    pub caller: &'a mut Side,
    pub server: &'a mut Side,
}
