//! Where datagrams for the outside go. Each destination has a socket that is never read, and a
//! datagram waiting in it shows that one was sent. Programs also connect UDP sockets only to learn
//! their own address, which is not worth a report.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use super::destination::Host;

/// Further destinations share a socket with an earlier one, and go by its name.
const MOST_SINKS: usize = 64;

#[derive(Default)]
pub(super) struct Sinks(BTreeMap<(Host, u16), UdpSocket>);

impl Sinks {
    /// `place` says where a new sink must be, if that matters.
    pub fn address_for(
        &mut self,
        destination: (Host, u16),
        place: impl FnOnce() -> io::Result<Option<SocketAddr>>,
    ) -> io::Result<SocketAddr> {
        let shared = self.0.values().nth(MOST_SINKS - 1);
        if let Some(sink) = self.0.get(&destination).or(shared) {
            return sink.local_addr();
        }
        let sink = UdpSocket::bind(place()?.unwrap_or((Ipv4Addr::LOCALHOST, 0).into()))?;
        sink.set_nonblocking(true)?;
        self.0.entry(destination).or_insert(sink).local_addr()
    }

    pub fn remove(&mut self, destination: &(Host, u16)) {
        self.0.remove(destination);
    }

    pub fn used(&self) -> Vec<(Host, u16)> {
        let used = self
            .0
            .iter()
            .filter(|(_, sink)| sink.peek(&mut [0]).is_ok());
        used.map(|(destination, _)| destination.clone()).collect()
    }
}
