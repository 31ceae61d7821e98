//! Which services can take requests. The trial keeps this up to date, and links wait on it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use tokio::sync::Notify;

use crate::changes::Changes;

#[derive(Default)]
pub struct Readiness {
    ready: RefCell<BTreeSet<String>>,
    started: Cell<bool>,
    early_call: Notify,
    changes: Changes,
}

impl Readiness {
    /// A caller that retries after a crash then always finds the service back, however long it took
    /// to start on this machine.
    pub async fn until_ready(&self, service: &str) {
        if !self.started.get() {
            self.early_call.notify_waiters();
        }
        let is_ready = || self.ready.borrow().contains(service);
        self.changes.until(is_ready).await;
    }

    /// Ends when a request is waiting for services that nobody has started.
    pub(crate) async fn called_too_soon(&self) {
        self.early_call.notified().await;
    }

    /// Says that the services are being started, and whether they were already.
    pub(crate) fn mark_started(&self) -> bool {
        self.started.replace(true)
    }

    pub(crate) fn mark_up(&self, service: &str) {
        self.ready.borrow_mut().insert(service.to_owned());
        self.changes.announce();
    }

    pub(crate) fn mark_down(&self, service: &str) {
        self.ready.borrow_mut().remove(service);
    }
}
