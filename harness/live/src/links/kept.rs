//! The variables of services that are copies of one process, which stay true from trial to trial.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::sync::{Mutex, PoisonError};

use atmostonce_sandbox::Port;

use super::Variables;

#[derive(Default)]
pub(crate) struct KeptVariables {
    /// By service and link.
    ports: Mutex<HashMap<(String, String), Port>>,
    first: Mutex<HashMap<String, Variables>>,
}

impl KeptVariables {
    pub(super) fn port(&self, service: &str, link: &str) -> io::Result<u16> {
        let mut ports = self.ports.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(match ports.entry((service.to_owned(), link.to_owned())) {
            Entry::Occupied(known) => known.get().number(),
            Entry::Vacant(new) => new.insert(Port::reserve()?).number(),
        })
    }

    /// Those that the service was first given. They may name an earlier trial's database, but a link
    /// takes any login to this one's.
    pub(super) fn first(&self, service: &str, now: Variables) -> Variables {
        let mut first = self.first.lock().unwrap_or_else(PoisonError::into_inner);
        first.entry(service.to_owned()).or_insert(now).clone()
    }
}
