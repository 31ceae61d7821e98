//! Decides where an address leads, as far as that needs no policy: to the trial's own programs, its
//! name server or a sink. The rest is left for the harness to say.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;

use super::destination::{Destination, Host};
use super::dns::{self, NameServer};
use super::names::Names;
use super::ports::Ports;
use super::sinks::Sinks;
use super::unix::UnixSockets;
use crate::machine;
use crate::routing::{Address, Answer, Question, Transport};

pub(super) enum Routed {
    Inside(Answer),
    Outside(Destination),
}

#[derive(Default)]
pub(super) struct Router {
    pub names: Names,
    pub ports: Ports,
    pub sinks: Sinks,
    pub intercepted: HashSet<u16>,
    /// So is every port that a program binds.
    pub intercepts_own: bool,
    unix: UnixSockets,
}

impl Router {
    pub fn route(&mut self, question: Question, server: &NameServer) -> io::Result<Routed> {
        match question {
            Question::Bind(transport, address) => self.bind(transport, address).map(Routed::Inside),
            Question::Listens(_) => Ok(Routed::Inside(Answer::Unchanged)),
            Question::Reach(transport, address) => {
                if let Some(answer) = self.unix.find(&address) {
                    return Ok(Routed::Inside(answer));
                }
                match address {
                    Address::Inet(address) => self.reach(transport, address, server),
                    Address::Path(path) => Ok(Routed::Outside(Destination::Unix(path.into()))),
                    Address::Abstract(name) => Ok(Routed::Outside(Destination::Abstract(name))),
                }
            }
        }
    }

    fn bind(&mut self, transport: Transport, address: Address) -> io::Result<Answer> {
        Ok(match address {
            Address::Path(path) => self.unix.bind_path(path),
            Address::Abstract(name) => self.unix.bind_name(name),
            Address::Inet(address) => {
                if transport == Transport::Udp {
                    self.sinks.remove(&(Host::ThisMachine, address.port()));
                }
                Answer::Use(Address::Inet(self.ports.bind(transport, address)?))
            }
        })
    }

    fn reach(
        &mut self,
        transport: Transport,
        address: SocketAddr,
        server: &NameServer,
    ) -> io::Result<Routed> {
        let port = address.port();
        let host = self.names.host_at(address.ip());
        let is_here = match &host {
            Host::ThisMachine => true,
            Host::Name(name) => machine::has_alias(name),
            Host::Address(_) => false,
        };
        let is_own = host == Host::ThisMachine && self.ports.is_private(port);
        let is_intercepted = transport == Transport::Tcp
            && (self.intercepted.contains(&port) || (self.intercepts_own && is_own));
        let real = match self.ports.find(transport, address) {
            Some(own) if is_here && !is_intercepted => own,
            _ if port == dns::PORT => server.address(transport)?,
            _ if transport == Transport::Udp => self.sink(host, port)?,
            _ => return Ok(Routed::Outside(Destination::Tcp { host, port })),
        };
        Ok(Routed::Inside(Answer::Use(Address::Inet(real))))
    }

    /// A client may connect its socket before the trial's own server has started. So a sink for
    /// this machine is where that server would be, and makes way for it.
    fn sink(&mut self, host: Host, port: u16) -> io::Result<SocketAddr> {
        let may_be_bound = host == Host::ThisMachine && port != 0;
        let place = || {
            may_be_bound
                .then(|| self.ports.future_address(port))
                .transpose()
        };
        self.sinks.address_for((host, port), place)
    }
}
