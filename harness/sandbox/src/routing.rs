//! What the two halves of network capture agree on. The tracer asks a [`Question`] about an address
//! that a program gave, and the trial's `Network` answers with the address to use instead.
//!
//! A program's own port is really another, on a loopback address that spells out the first. So any
//! tracer can show a program the address that it expects, without asking.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::message::Listener;

/// Ends the real name of an abstract socket, but for the sixteen digits that follow it.
const PRIVATE_MARK: &[u8] = b"@atmostonce-";
const LONGEST_NAME: usize = 107;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Address {
    Inet(SocketAddr),
    Path(OsString),
    Abstract(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Transport {
    Tcp,
    Udp,
    Unix,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Question {
    Bind(Transport, Address),
    Reach(Transport, Address),
    /// Any answer will do. The program waits for one, so that it cannot announce a port that the
    /// harness has not heard of.
    Listens(Listener),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Answer {
    Unchanged,
    Use(Address),
    Fail(i32),
}

/// Which of a program's addresses a port is bound on. Two sockets on one port collide only if this
/// is the same, so a server can listen on IPv4 and on IPv6, or on 127.0.0.1 and on 127.0.0.2.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Interface(u8);

impl Interface {
    pub const MAIN: Interface = Interface(1);
    const IPV6: Interface = Interface(0);
    /// Set in the second byte of each private address.
    const MARK: u8 = 0x80;

    pub fn of(ip: IpAddr) -> Interface {
        match ip.to_canonical() {
            IpAddr::V4(ip) if ip.is_loopback() => Interface((ip.octets()[3] % Self::MARK).max(1)),
            IpAddr::V6(ip) if ip.is_loopback() => Interface::IPV6,
            _ => Interface::MAIN,
        }
    }

    /// It is always of IPv4, which works on machines that have no `::1`.
    pub fn private_address(self, port: u16, real_port: u16) -> SocketAddr {
        let [high, low] = port.to_be_bytes();
        ([127, Self::MARK | self.0, high, low], real_port).into()
    }
}

/// The address that a private one stands for.
pub(crate) fn public_address(real: SocketAddr) -> Option<SocketAddr> {
    let IpAddr::V4(ip) = real.ip().to_canonical() else {
        return None;
    };
    let [127, marked, high, low] = ip.octets() else {
        return None;
    };
    let ip = match Interface(marked.checked_sub(Interface::MARK)?) {
        Interface::IPV6 => IpAddr::from(Ipv6Addr::LOCALHOST),
        Interface(last) => IpAddr::from(Ipv4Addr::new(127, 0, 0, last)),
    };
    Some((ip, u16::from_be_bytes([high, low])).into())
}

/// Abstract names are the whole machine's, so each trial's are made different by `tag`.
pub(crate) fn private_name(name: &[u8], tag: u64) -> Vec<u8> {
    let tag = format!("{tag:016x}");
    let marked = [name, PRIVATE_MARK, tag.as_bytes()].concat();
    if marked.len() <= LONGEST_NAME {
        marked
    } else {
        tag.into_bytes()
    }
}

/// The name that a private one stands for, unless that was too long to keep.
pub(crate) fn public_name(real: &[u8]) -> Option<&[u8]> {
    real.split_last_chunk::<16>()?.0.strip_suffix(PRIVATE_MARK)
}

/// One name for a file however it is reached: links are resolved as far as it exists.
pub(crate) fn resolve_existing(path: &Path) -> PathBuf {
    let from_parent = || Some(resolve_existing(path.parent()?).join(path.file_name()?));
    let resolved = path.canonicalize().ok().or_else(from_parent);
    resolved.unwrap_or_else(|| path.to_owned())
}
