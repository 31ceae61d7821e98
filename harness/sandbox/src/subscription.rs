//! A supervisor's news, for tasks of an async runtime. A `Run` and its held calls all wait on this.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::watch;

use crate::network::Network;
use crate::supervisor_handle::{State, SupervisorHandle};

#[derive(Clone)]
pub(crate) struct Subscription {
    pub handle: Arc<SupervisorHandle>,
    changes: watch::Sender<()>,
}

impl Subscription {
    pub fn new(handle: Arc<SupervisorHandle>) -> Subscription {
        let changes = watch::Sender::new(());
        Subscription { handle, changes }
    }

    /// Starts the task that reads the news, and passes questions on to the network.
    pub fn start(&self, network: Option<Network>) -> io::Result<()> {
        let socket = Socket(self.handle.clone());
        // SAFETY: `Socket` shares the handle, which never closes or replaces its descriptor.
        let socket = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?;
        tokio::spawn(listen(socket, self.changes.clone(), network));
        Ok(())
    }

    pub async fn until<T>(&self, wanted: impl Fn(&mut State) -> Option<T>) -> T {
        let mut changes = self.changes.subscribe();
        loop {
            if let Some(found) = wanted(&mut self.handle.state()) {
                return found;
            }
            // This cannot fail: `self` holds a sender.
            let _ = changes.changed().await;
        }
    }
}

struct Socket(Arc<SupervisorHandle>);

impl AsRawFd for Socket {
    fn as_raw_fd(&self) -> RawFd {
        self.0.socket.as_raw_fd()
    }
}

async fn listen(socket: AsyncFd<Socket>, changes: watch::Sender<()>, network: Option<Network>) {
    let handle = &socket.get_ref().0;
    while !handle.state().closed
        && let Ok(mut ready) = socket.readable().await
    {
        handle.catch_up();
        ready.clear_ready();
        if let Some(network) = &network {
            network.take_questions(handle);
        }
        changes.send_replace(());
    }
}
