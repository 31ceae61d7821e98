//! What all the hosts of one trial share: the clock, the network, the seed, and the harness's own
//! tasks.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use atmostonce_links::LocalFuture;
use atmostonce_trial::Changes;

use crate::clock::Clock;
use crate::network::{Network, Node};

pub(super) struct Cluster {
    pub clock: Clock,
    pub random: RefCell<fastrand::Rng>,
    /// The harness's tasks that the driver has yet to take.
    pub spawned: RefCell<Vec<LocalFuture<'static>>>,
    /// The sum of how late the hosts' timers may have fired.
    pub slack: Cell<Duration>,
    /// The number of instants at which a host's task has run.
    pub busy_instants: Cell<u32>,
    /// Nothing was on the network when the clock last moved.
    pub was_quiet: Cell<bool>,
    /// A host's task has run, or a run has ended.
    pub changes: Changes,
    /// Last, since whatever holds a socket must be dropped before it.
    pub network: RefCell<Network>,
}

impl Cluster {
    pub fn new(random: fastrand::Rng, network: Network) -> Cluster {
        Cluster {
            clock: Clock::default(),
            random: RefCell::new(random),
            spawned: RefCell::default(),
            slack: Cell::default(),
            busy_instants: Cell::new(0),
            was_quiet: Cell::new(false),
            changes: Changes::default(),
            network: RefCell::new(network),
        }
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.spawned.borrow_mut().push(Box::pin(task));
    }

    /// Makes the code that runs next run on this node.
    pub fn enter(&self, node: Node) {
        self.network.borrow().enter(node);
    }

    /// Runs `work` on a node, from a task of the harness.
    pub fn on<T>(&self, node: Node, work: impl FnOnce() -> T) -> T {
        self.enter(node);
        let done = work();
        self.enter(Node::LINKS);
        done
    }
}
