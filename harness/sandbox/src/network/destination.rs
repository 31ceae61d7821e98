//! The words in which the harness is asked about a connection, and answers.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use crate::{machine, routing};

/// Something that a program connects to, and that is not one of the trial's own programs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Destination {
    Tcp {
        host: Host,
        port: u16,
    },
    /// Absolute, with links resolved. It need not exist.
    Unix(PathBuf),
    Abstract(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Host {
    /// `localhost`, the machine's own name, or any of its addresses.
    ThisMachine,
    /// As the program looked it up, in lower case.
    Name(String),
    Address(IpAddr),
}

/// What becomes of a connection. A socket keeps its family, so the wrong kind of redirection
/// refuses it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    /// To an IPv4 loopback address.
    Redirect(SocketAddr),
    RedirectUnix(PathBuf),
    /// It reaches the real thing. A name is then really looked up.
    Allow,
    Refuse,
}

impl Destination {
    /// The destination that a program gives by connecting to this absolute path.
    pub fn unix(path: &Path) -> Destination {
        Destination::Unix(routing::resolve_existing(path))
    }
}

impl Host {
    /// What a program that gives this name or address is taken to connect to.
    pub fn called(name: &str) -> Host {
        match name.parse() {
            Ok(address) if machine::has_address(address) => Host::ThisMachine,
            Ok(address) => Host::Address(address),
            Err(_) if machine::is_called(name) => Host::ThisMachine,
            Err(_) => Host::Name(name.to_owned()),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Destination::Tcp { host, port } => write!(f, "{host}:{port}"),
            Destination::Unix(path) => path.display().fmt(f),
            Destination::Abstract(name) => write!(f, "@{}", name.escape_ascii()),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Host::ThisMachine => f.write_str("localhost"),
            Host::Name(name) => f.write_str(name),
            Host::Address(IpAddr::V6(ip)) => write!(f, "[{ip}]"),
            Host::Address(ip) => ip.fmt(f),
        }
    }
}
