//! The made-up address of each name that a trial looks up, by which a connection shows the name.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::{IpAddr, Ipv4Addr};

use super::destination::Host;
use crate::machine;

/// Guards against forged requests refuse every private or reserved block. This one is assigned, so
/// they pass it, but its owner keeps it off the Internet.
const BLOCK: u8 = 25;
/// Far fewer than the block holds, so that the search for a free address is short.
const MOST_NAMES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Names(HashMap<Ipv4Addr, String>);

impl Names {
    /// It depends on the name alone, unless two collide, so it is the same in every trial.
    pub fn address_of(&mut self, name: &str) -> Option<Ipv4Addr> {
        if machine::is_called(name) {
            return Some(Ipv4Addr::LOCALHOST);
        }
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let mut candidates = (0_u32..).map(|attempt| {
            let [second, third, last, ..] = hasher.hash_one((name, attempt)).to_le_bytes();
            Ipv4Addr::new(BLOCK, second, third, 1 + last % 254)
        });
        let address = candidates.find(|ip| self.0.get(ip).is_none_or(|known| known == name))?;
        if self.0.len() < MOST_NAMES {
            self.0.insert(address, name.to_owned());
        }
        self.0.contains_key(&address).then_some(address)
    }

    pub fn host_at(&self, ip: IpAddr) -> Host {
        match ip.to_canonical() {
            IpAddr::V4(ip) if self.0.contains_key(&ip) => Host::Name(self.0[&ip].clone()),
            ip if machine::has_address(ip) => Host::ThisMachine,
            ip => Host::Address(ip),
        }
    }
}
