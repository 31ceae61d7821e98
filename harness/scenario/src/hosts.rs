//! What `host`, `ignore` and `allow` say: the places that a program may connect to.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use atmostonce_model::Unreadable;
use wildmatch::WildMatch;

/// What every name and address of this machine is called.
pub const THIS_MACHINE: &str = "localhost";

/// A name or a glob with an optional port, or the path of a Unix socket.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostPattern {
    /// In lower case, unless it is a path.
    pub host: String,
    pub port: Option<u16>,
}

impl HostPattern {
    /// Just this place. A socket's path has the port 0.
    pub fn exactly(host: &str, port: u16) -> HostPattern {
        HostPattern {
            host: host.to_owned(),
            port: (port != 0).then_some(port),
        }
    }

    pub fn matches(&self, host: &str, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
            && self.is_path() == is_path(host)
            && WildMatch::new(&self.host).matches(host)
    }

    pub fn is_path(&self) -> bool {
        is_path(&self.host)
    }

    pub fn is_on_this_machine(&self) -> bool {
        self.is_path() || self.host == THIS_MACHINE
    }
}

/// `@` starts the name of an abstract socket.
fn is_path(host: &str) -> bool {
    host.starts_with(['/', '@'])
}

impl FromStr for HostPattern {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let text = text.trim();
        if is_path(text) {
            return Ok(HostPattern::exactly(text, 0));
        }
        let wrong = |why: &str| {
            Unreadable(format!(
                "{text:?} is not a host: {why}, as in \"api.example.com\", \"*.example.com\", \
                 \"localhost:8000\" or \"/run/app.sock\""
            ))
        };
        if text.contains('/') {
            return Err(wrong(
                "leave out the scheme and the path, or start a path with `/`",
            ));
        }
        let is_bare_address = text.parse::<IpAddr>().is_ok() || text.ends_with(']');
        let (host, port) = match text.rsplit_once(':').filter(|_| !is_bare_address) {
            Some((host, "*")) => (host, None),
            Some((host, port)) => {
                let port = port.parse().ok().filter(|port| *port > 0);
                (
                    host,
                    Some(port.ok_or_else(|| wrong("a port is from 1 to 65535"))?),
                )
            }
            None => (text, None),
        };
        let host = host
            .trim_matches(['[', ']'])
            .trim_end_matches('.')
            .to_lowercase();
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-_.*?".contains(c);
        let host = match host.parse::<IpAddr>() {
            Ok(address) if address.is_loopback() || address.is_unspecified() => {
                THIS_MACHINE.to_owned()
            }
            Ok(address) => address.to_string(),
            Err(_) if !host.is_empty() && host.chars().all(is_name) => host,
            Err(_) => return Err(wrong("write a name in ASCII, or an address")),
        };
        Ok(HostPattern { host, port })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) if self.host.contains(':') => write!(f, "[{}]:{port}", self.host),
            Some(port) => write!(f, "{}:{port}", self.host),
            None => f.write_str(&self.host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_just_its_hosts_and_ports() {
        for (pattern, host, port, matches) in [
            ("API.example.com.", "api.example.com", 443, true),
            ("*.example.com", "a.b.example.com", 80, true),
            ("*.example.com", "example.com", 80, false),
            ("*.example.com", "a.example.com.evil.test", 80, false),
            ("127.0.0.1:8000", "localhost", 8000, true),
            ("[::1]:8000", "localhost", 8001, false),
            ("2001:DB8::1", "2001:db8::1", 5, true),
            ("*", "/run/docker.sock", 0, false),
            ("/run/*.sock", "/run/docker.sock", 0, true),
        ] {
            let parsed: HostPattern = pattern.parse().unwrap();
            assert_eq!(parsed.matches(host, port), matches, "{pattern} {host}");
            assert_eq!(parsed.to_string().parse::<HostPattern>().unwrap(), parsed);
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for text in [
            "",
            "https://example.com",
            "example.com:0",
            "a b",
            "a:b",
            "run/a.sock",
        ] {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
    }
}
