//! The broker service: leases workspaces, starts each execution once and sees it settled.

mod cleanup;
mod leases;
mod pump;
mod routes;
mod supervisor;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use subject_http::Client;
use subject_store::Store;

use leases::{Execution, Lease, Leases, Stage};
use supervisor::Slot;

use crate::schema::UNRECORDED;
use crate::{Arguments, Digest, Endpoint, Identity, Machine, Name, Order, Problem, Receipt};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes of output for one call.
    pub call_quota: u64,
    /// Bytes of output for all the calls of a session.
    pub session_quota: u64,
    /// How long a lease lasts. It is renewed after a third of that.
    pub lease: Duration,
    /// How long a command's pipes may stay open after its shell has exited.
    pub drain: Duration,
    /// How long a worker may outlast its command's timeout and the drain time before it is killed.
    pub slack: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            call_quota: 1 << 30,
            session_quota: 8 << 30,
            lease: seconds(30),
            drain: seconds(2),
            slack: seconds(30),
        }
    }
}

/// The body of `prepare`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub identity: Identity,
    pub workspace: Name,
    pub arguments: Arguments,
}

/// The body of `poll`. The broker remembers none of it, so either side can restart between two
/// polls.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Poll {
    pub publisher: Endpoint,
    /// How far stdout and stderr are thought to be published. The publisher corrects a wrong guess.
    pub published: [u64; 2],
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Pending { published: [u64; 2] },
    Sealed(Box<Receipt>),
}

/// One broker serves one machine.
pub struct Broker<M> {
    leases: Leases,
    machine: M,
    http: Client,
    limits: Limits,
    slots: Mutex<BTreeMap<Digest, Weak<Slot>>>,
}

impl<M: Machine> Broker<M> {
    /// `http` reaches the clients' publishers. Serve [`router`](Self::router), and run
    /// [`sweep`](Self::sweep) too.
    pub fn new(store: Store, machine: M, http: Client, limits: Limits) -> Arc<Self> {
        let leases = Leases::new(store, limits, machine.root_id().to_owned());
        Arc::new(Self {
            leases,
            machine,
            http,
            limits,
            slots: Mutex::default(),
        })
    }

    /// Makes the executions of a root that is gone for good this broker's own, and returns their
    /// number. Those that were running and have no spool here end as unknown.
    pub async fn take_over(&self, root_id: &Name) -> Result<u64, Problem> {
        self.leases.take_over(root_id, self.machine.now()).await
    }

    /// Any other broker would find no worker, and settle a running command as lost.
    async fn owns(&self, execution: &Execution) -> Result<bool, Problem> {
        if execution.root != UNRECORDED {
            return Ok(execution.root == self.machine.root_id());
        }
        let needs_spool = matches!(execution.stage, Stage::Started | Stage::Settled(_));
        Ok(!needs_spool
            || self
                .machine
                .reserved()
                .await?
                .contains(&execution.request.identity.execution()))
    }

    async fn own_execution(&self, id: &Digest) -> Result<Execution, Problem> {
        let execution = self.leases.execution(id).await?;
        if self.owns(&execution).await? {
            Ok(execution)
        } else {
            Err(execution.foreign())
        }
    }

    async fn prepare(&self, id: &Digest, request: Request) -> Result<(), Problem> {
        request.arguments.check()?;
        if request.identity.execution() != *id {
            return Err(Problem::invalid(
                "the execution's id is the SHA-256 of SESSION/TURN/CALL",
            ));
        }
        let workspace = request.workspace.clone();
        // Room made anew for a started execution whose files were lost would say that it never
        // began.
        if self.leases.prepare(request, self.machine.now()).await? == Stage::Prepared {
            self.machine.reserve(id, &workspace).await?;
        }
        Ok(())
    }

    /// Only the caller whose transaction moved the execution on from `prepared`, and knows it,
    /// launches the worker.
    async fn start(self: Arc<Self>, id: Digest) -> Result<(), Problem> {
        let slot = self.slot(&id);
        let mut supervision = slot.supervision.lock().await;
        let (execution, first) = self.leases.start(&id, self.machine.now()).await?;
        if !self.owns(&execution).await? {
            return Err(execution.foreign());
        }
        if first {
            let Request {
                workspace,
                arguments,
                ..
            } = execution.request.clone();
            let order = Order {
                workspace,
                arguments,
                quota: execution.quota,
                drain: self.limits.drain,
            };
            // The supervisor finds out whether anything began.
            if let Err(error) = self.machine.launch(&id, &order).await {
                eprintln!("broker: cannot launch a worker for {id}: {error}");
            }
        }
        self.supervise(&slot, &mut supervision, execution);
        Ok(())
    }

    async fn cancel(&self, id: &Digest) -> Result<(), Problem> {
        match self.own_execution(id).await?.stage {
            Stage::Prepared => Err(unstarted()),
            _ => Ok(self.machine.cancel(id).await?),
        }
    }

    async fn acknowledge(&self, id: &Digest, receipt: Receipt) -> Result<(), Problem> {
        self.leases.acknowledge(id, receipt).await?;
        Ok(self.machine.discard(id).await?)
    }

    async fn recover(&self, workspace: &Name) -> Result<(), Problem> {
        let Some(lease) = self.leases.lease(workspace).await? else {
            return Ok(());
        };
        if lease.state != leases::BLOCKED {
            return Err(Problem::conflict("the workspace is in use, not blocked"));
        }
        // Only its own broker can see its processes.
        self.own_execution(&lease.execution).await?;
        let survivors = self.machine.survivors(&lease.execution, workspace).await?;
        if !survivors.is_empty() {
            return Err(Problem::blocked(format!(
                "end these processes first: {survivors:?}"
            )));
        }
        self.leases.unblock(workspace, &lease.execution).await
    }
}

fn unstarted() -> Problem {
    Problem::conflict("this execution has not been started")
}
