//! The ways in which a relayed connection cannot go on, and what the user is told of them.

use std::io;

use super::codec::Unspoken;
use crate::tls::TlsError;

/// Why a link cannot go on. A peer that closes is not among the reasons.
#[derive(Debug)]
pub(crate) enum Broken {
    Caller(Unspoken),
    Server(Unspoken),
    Tls(TlsError),
    /// The link cannot do what the server asks of it at login.
    Login(String),
    Queue(io::Error),
}

/// Why a step of a login did not end.
pub(crate) enum Interrupted {
    /// One of the peers has left.
    Closed,
    Broken(Broken),
}

impl Broken {
    pub fn explain(&self, protocol: &str) -> String {
        match self {
            Broken::Caller(Unspoken(why)) => format!(
                "the client does not speak {protocol} as this link does: {why}; check the kind of \
                 link and the client's options"
            ),
            Broken::Server(Unspoken(why)) => {
                format!("the server does not speak {protocol}: {why}; check its address")
            }
            Broken::Tls(error) => error.to_string(),
            Broken::Login(why) => format!(
                "cannot log in to the server: {why}; have the server take a password from this \
                 machine"
            ),
            Broken::Queue(error) => {
                format!("cannot hold data in a temporary file: {error}; check TMPDIR")
            }
        }
    }
}

impl From<io::Error> for Broken {
    fn from(error: io::Error) -> Self {
        Broken::Queue(error)
    }
}

impl<E: Into<Broken>> From<E> for Interrupted {
    fn from(error: E) -> Self {
        Interrupted::Broken(error.into())
    }
}
