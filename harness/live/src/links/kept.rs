//! The ports in the variables of services that are copies of one process. Each trial's links listen
//! on them in turn.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::sync::{Mutex, PoisonError};

use atmostonce_sandbox::Port;

/// By service and link.
#[derive(Default)]
pub(crate) struct KeptPorts(Mutex<HashMap<(String, String), Port>>);

impl KeptPorts {
    pub(super) fn port(&self, service: &str, link: &str) -> io::Result<u16> {
        let mut ports = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(match ports.entry((service.to_owned(), link.to_owned())) {
            Entry::Occupied(known) => known.get().number(),
            Entry::Vacant(new) => new.insert(Port::reserve()?).number(),
        })
    }
}
