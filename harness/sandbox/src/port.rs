//! Ports for programs that must be told where to listen.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use socket2::{Domain, Socket, Type};

use crate::tree;

/// Above the usual ports of servers, and above the last one that `fetch` refuses to connect to
/// (10080).
const LOWEST: u16 = 10_100;
const TRIES: u32 = 1000;

/// A free loopback port. The kernel gives it to no outgoing connection, and no other harness takes
/// it while this lives.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: UnixDatagram,
}

impl Port {
    pub fn reserve() -> io::Result<Port> {
        let (low, high) = ephemeral_range().unwrap_or((32768, 60999));
        let below = low.saturating_sub(LOWEST);
        let count = below + (u16::MAX - high.max(LOWEST));
        let random = RandomState::new();
        for attempt in 0..TRIES {
            let draw = random.hash_one(attempt);
            let number = match draw.checked_rem(count.into()).map(|index| index as u16) {
                Some(index) if index < below => LOWEST + index,
                Some(index) => u16::MAX - (index - below),
                // The ephemeral range covers everything, so any port is as good as another.
                None => LOWEST + draw as u16 % (u16::MAX - LOWEST),
            };
            match Port::claim(number) {
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                result => return result,
            }
        }
        let message = format!("found no free loopback port in {TRIES} tries");
        Err(io::Error::new(ErrorKind::AddrInUse, message))
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    /// Whether a server that has listened here could do so again. Its closed connections hold the
    /// port for a minute, unless it had set `SO_REUSEADDR`.
    pub fn can_be_listened_on_again(&self) -> bool {
        let address = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, self.number);
        let bind = |socket: Socket| {
            socket.set_reuse_address(true)?;
            socket.bind(&address.into())
        };
        Socket::new(Domain::IPV4, Type::STREAM, None)
            .and_then(bind)
            .is_ok()
    }

    fn claim(number: u16) -> io::Result<Port> {
        let name = SocketAddr::from_abstract_name(format!("atmostonce-port-{number}"))?;
        let _lock = UnixDatagram::bind_addr(&name)?;
        // Without SO_REUSEADDR, unlike `TcpListener`: the program may not set it either. On every
        // address, since a private port is not on 127.0.0.1.
        for kind in [Type::STREAM, Type::DGRAM] {
            let address = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, number);
            Socket::new(Domain::IPV4, kind, None)?.bind(&address.into())?;
        }
        Ok(Port { number, _lock })
    }
}

fn ephemeral_range() -> Option<(u16, u16)> {
    let text = tree::read("/proc/sys/net/ipv4/ip_local_port_range")?;
    let mut ends = text.split_ascii_whitespace().map(str::parse);
    Some((ends.next()?.ok()?, ends.next()?.ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_can_be_listened_on_and_not_reserved_again() {
        let port = Port::reserve().unwrap();
        let error = Port::claim(port.number()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AddrInUse);
        std::net::TcpListener::bind(("127.0.0.1", port.number())).unwrap();
    }

    #[test]
    fn a_port_in_use_is_not_reserved() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let error = Port::claim(listener.local_addr().unwrap().port()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AddrInUse);
    }
}
