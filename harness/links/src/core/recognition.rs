//! How a protocol's clients are told from others. Each protocol declares it, and the front reads
//! it.

#[derive(Debug, Clone, Copy)]
pub struct Recognition {
    /// Where its servers usually listen.
    pub ports: &'static [u16],
    pub opening: Opening,
    /// Its names in a TLS handshake. With none, what a client offers there is ignored.
    pub alpn: &'static [&'static str],
    /// Its clients may take a link for an HTTP proxy.
    pub proxies: bool,
    /// Judges what a client has sent so far, which is at least one byte.
    pub first_bytes: fn(&[u8]) -> Match,
}

/// Who speaks first.
#[derive(Debug, Clone, Copy)]
pub enum Opening {
    /// Such a protocol can only be known by its port.
    Server,
    /// The server does, with one line. On an unusual port, a client is known by its answer to that.
    Greeting(&'static Greeting),
    ClientAtOnce,
    /// A pool may open a connection long before it needs it.
    ClientWhenReady,
    /// Either may. Such a protocol is never recognised, and needs a table.
    Unknown,
}

#[derive(Debug)]
pub struct Greeting {
    pub line: &'static str,
    /// Judges what a client has sent since, which is at least one byte.
    pub is_answer: fn(&[u8]) -> Match,
    /// Words in the names of such servers. Their clients are greeted sooner.
    pub hosts: &'static [&'static str],
}

/// In the order of confidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// More bytes would tell.
    Perhaps,
    Yes,
}

impl Match {
    /// Whether `bytes` begin with `start`.
    pub fn prefix(bytes: &[u8], start: &[u8]) -> Match {
        if bytes.starts_with(start) {
            Match::Yes
        } else if start.starts_with(bytes) {
            Match::Perhaps
        } else {
            Match::No
        }
    }
}
