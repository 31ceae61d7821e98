//! A trial's private ports. Each port that a program binds stands for a real one, which is reserved
//! until the trial ends. So the kernel itself says when a port is in use or closed, a restarted
//! program gets the same one, and no stranger can come to listen on it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use crate::port::Port;
use crate::routing::{Interface, Transport};

#[derive(Default)]
pub(super) struct Ports(HashMap<u16, Mapping>);

#[derive(Default)]
struct Mapping {
    /// `None` for a port that is passed through.
    real: Option<Port>,
    /// Where programs have bound it, the latest last.
    bound: Vec<(Transport, Interface)>,
    /// A program has asked for this very number, for TCP.
    is_fixed: bool,
}

impl Ports {
    pub fn pass_through(&mut self, port: u16) {
        self.0.entry(port).or_default();
    }

    /// The real address for a program to bind.
    pub fn bind(&mut self, transport: Transport, address: SocketAddr) -> io::Result<SocketAddr> {
        let port = match address.port() {
            0 => self.choose()?,
            port => port,
        };
        let interface = Interface::of(address.ip());
        let mapping = self.map(port)?;
        mapping.bound.retain(|old| *old != (transport, interface));
        mapping.bound.push((transport, interface));
        mapping.is_fixed |=
            transport == Transport::Tcp && address.port() != 0 && mapping.real.is_some();
        Ok(mapping.address(port, interface))
    }

    pub fn is_private(&self, port: u16) -> bool {
        self.0.get(&port).is_some_and(|it| it.real.is_some())
    }

    pub fn fixed(&self) -> Vec<u16> {
        let fixed = self.0.iter().filter(|(_, mapping)| mapping.is_fixed);
        fixed.map(|(port, _)| *port).collect()
    }

    /// Where a program would bind this port, though none has.
    pub fn future_address(&mut self, port: u16) -> io::Result<SocketAddr> {
        Ok(self.map(port)?.address(port, Interface::MAIN))
    }

    /// The real address to connect to, if the port is the trial's. Which of `localhost`'s addresses
    /// a client tries differs between machines, so any will do.
    pub fn find(&self, transport: Transport, address: SocketAddr) -> Option<SocketAddr> {
        let mapping = self.0.get(&address.port())?;
        let bound = mapping.bound.iter().filter(|(by, _)| *by == transport);
        let wanted = Interface::of(address.ip());
        let best = bound.map(|(_, on)| *on).max_by_key(|on| *on == wanted);
        let is_passed_through = mapping.real.is_none() && transport == Transport::Tcp;
        let interface = best.or(is_passed_through.then_some(Interface::MAIN))?;
        Some(mapping.address(address.port(), interface))
    }

    fn map(&mut self, port: u16) -> io::Result<&mut Mapping> {
        Ok(match self.0.entry(port) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Mapping::to(Port::reserve()?)),
        })
    }

    /// For a program that takes any port. It gets a real one's own number.
    fn choose(&mut self) -> io::Result<u16> {
        // Those that will not do stay reserved meanwhile, so the free ports bound this loop.
        let mut unfit = Vec::new();
        loop {
            let real = Port::reserve()?;
            let port = real.number();
            match self.0.entry(port) {
                Entry::Occupied(_) => unfit.push(real),
                Entry::Vacant(new) => {
                    new.insert(Mapping::to(real));
                    return Ok(port);
                }
            }
        }
    }
}

impl Mapping {
    fn to(real: Port) -> Mapping {
        Mapping {
            real: Some(real),
            ..Mapping::default()
        }
    }

    fn address(&self, port: u16, interface: Interface) -> SocketAddr {
        match &self.real {
            None if interface == Interface::MAIN => (Ipv4Addr::LOCALHOST, port).into(),
            real => interface.private_address(port, real.as_ref().map_or(port, Port::number)),
        }
    }
}
