//! Where a client believes that it has connected. Certificates and errors go by this.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Dialled {
    /// A name in lower case, or an address with no brackets.
    pub host: String,
    pub port: u16,
}

impl Dialled {
    pub fn new(host: &str, port: u16) -> Dialled {
        let bare = host.trim_matches(['[', ']']).trim_end_matches('.');
        Dialled {
            host: bare.to_ascii_lowercase(),
            port,
        }
    }
}

impl fmt::Display for Dialled {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Dialled { host, port } = self;
        if host.contains(':') {
            write!(out, "[{host}]:{port}")
        } else {
            write!(out, "{host}:{port}")
        }
    }
}
