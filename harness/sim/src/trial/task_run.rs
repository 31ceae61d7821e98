//! One run of a job or a service: a machine of its own, whose tasks end together.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;

use atmostonce_links::{Caller, Peer};
use atmostonce_model::{Exit, Role};
use atmostonce_trial::{Changes, RunHandle, Sleeping};
use tokio::task::AbortHandle;

use super::cluster::Cluster;
use crate::clock::TICK;
use crate::machine::Machine;
use crate::network::Node;

pub(super) struct TaskRun {
    /// Its index among the trial's runs.
    pub id: usize,
    pub process: String,
    pub role: Role,
    pub node: Node,
    /// Where it listens, if it is a service.
    pub address: SocketAddr,
    /// The program's own future.
    pub root: AbortHandle,
    /// `None` once the run has ended.
    pub machine: RefCell<Option<Machine>>,
    pub exit: Cell<Option<Exit>>,
    pub ended: Changes,
    pub paused: Cell<bool>,
    /// How often its tasks have been polled.
    pub polls: Cell<u64>,
    pub cluster: Rc<Cluster>,
}

impl TaskRun {
    pub fn has(&self, property: impl FnOnce(&Machine) -> bool) -> bool {
        self.machine.borrow().as_ref().is_some_and(property)
    }

    pub fn as_caller(&self) -> Caller {
        Caller {
            process: Some(self.process.clone()),
            copy: self.role == Role::Copy,
            peer: Peer::Pid(self.id as u32),
        }
    }

    /// Drops every task, unless the run has ended already.
    pub fn end(&self, exit: Exit) {
        if let Some(machine) = self.machine.take() {
            self.cluster.on(self.node, || machine.halt());
            self.exit.set(Some(exit));
            self.ended.announce();
            self.cluster.changes.announce();
        }
    }
}

impl RunHandle for TaskRun {
    fn exit(&self) -> Option<Exit> {
        self.exit.get()
    }

    async fn exited(&self) -> Exit {
        self.ended.until(|| self.is_gone()).await;
        self.exit.get().expect("the run has ended")
    }

    fn processes(&self) -> Vec<(u32, String)> {
        let itself = || (self.id as u32, self.process.clone());
        Vec::from_iter((!self.is_gone()).then(itself))
    }

    fn caller(&self, peer: Peer) -> Option<u32> {
        Some(self.id as u32).filter(|id| peer == Peer::Pid(*id))
    }

    fn kill_all(&self) {
        self.end(Exit::Signal(9));
    }

    fn pause(&self) {
        self.paused.set(true);
    }

    /// Its clock catches up at the next tick, before it can hear the reply.
    async fn resume(&self) {
        self.paused.set(false);
        self.cluster.clock.sleep(TICK).await;
    }

    /// The harness's tasks run only while the hosts' do not.
    fn is_asleep(&self) -> bool {
        true
    }

    /// tokio does not say whether a timer is set.
    fn sampler(&self) -> impl FnMut() -> Option<Sleeping> {
        || {
            Some(Sleeping {
                wakes: self.polls.get(),
                has_timer: true,
            })
        }
    }
}
