//! What the pool and a running trial know of each other: how busy it is, and whether to stop.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use atmostonce_sandbox::{OwnThread, Probe};
use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct TrialMonitor {
    pub abandon: Notify,
    probes: Mutex<Vec<Probe>>,
    /// It works while the programs sleep: it carries their requests, and makes time jump.
    thread: OnceLock<OwnThread>,
    in_flight: AtomicUsize,
}

/// Work that a server outside the trial is doing for it, which no probe sees.
pub(crate) struct InFlight(Arc<TrialMonitor>);

impl TrialMonitor {
    /// Called on the trial's thread.
    pub fn watch(&self, probe: Probe) {
        self.thread.get_or_init(OwnThread::current);
        self.probes().push(probe);
    }

    pub fn in_flight(self: &Arc<Self>) -> InFlight {
        self.in_flight.fetch_add(1, Relaxed);
        InFlight(self.clone())
    }

    pub fn waits_for_a_server(&self) -> bool {
        self.in_flight.load(Relaxed) > 0
    }

    pub fn is_asleep(&self) -> bool {
        let probes = self.probes().clone();
        !self.waits_for_a_server()
            && self.thread.get().is_some_and(|own| own.is_asleep())
            && atmostonce_sandbox::are_asleep(&probes)
    }

    fn probes(&self) -> MutexGuard<'_, Vec<Probe>> {
        self.probes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, Relaxed);
    }
}
