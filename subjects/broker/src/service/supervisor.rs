//! One task for each started execution. It renews the lease, kills a stuck worker and records the
//! ending, whether or not any client is asking.

use std::convert::Infallible;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio::time::sleep;

use super::Broker;
use super::leases::{Execution, Stage};
use crate::problem::persist;
use crate::receipt::FORMAT;
use crate::{Digest, Machine, Problem, Receipt};

/// What the requests about one execution share.
#[derive(Default)]
pub(super) struct Slot {
    /// Locked from before a start's transaction until after its launch. A supervisor that began in
    /// between would find no worker, and record that the command never ran.
    pub supervision: Mutex<Supervision>,
    pub receipt: watch::Sender<Option<Receipt>>,
}

#[derive(Default)]
pub(super) struct Supervision {
    running: bool,
    /// Tells the supervisor not to leave the spool until the next sweep.
    pub abandoned: bool,
}

impl<M: Machine> Broker<M> {
    /// Takes over the executions that an earlier broker on this root, or a commit with no reply,
    /// left started, and discards the spools of abandoned turns. Never returns.
    pub async fn sweep(self: Arc<Self>) {
        loop {
            match persist(self.limits.lease, || self.leases.started()).await {
                Ok(executions) => {
                    for execution in executions {
                        if let Err(problem) = self.adopt_if_own(execution).await {
                            eprintln!(
                                "broker: cannot watch a started execution: {problem}; see `broker \
                                 status`"
                            );
                        }
                    }
                }
                Err(problem) => eprintln!("broker: cannot list the started executions: {problem}"),
            }
            if let Err(problem) = self.clean_up().await {
                eprintln!("broker: cannot clean up the spool: {problem}");
            }
            sleep(self.limits.lease).await;
        }
    }

    async fn adopt_if_own(
        self: &Arc<Self>,
        read: Result<Execution, subject_store::Error>,
    ) -> Result<(), Problem> {
        let execution = read?;
        if self.owns(&execution).await? {
            self.adopt(execution).await;
        }
        Ok(())
    }

    pub(super) fn slot(&self, id: &Digest) -> Arc<Slot> {
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        slots.retain(|_, slot| slot.strong_count() > 0);
        let slot = slots
            .get(id)
            .and_then(|slot| slot.upgrade())
            .unwrap_or_default();
        slots.insert(id.clone(), Arc::downgrade(&slot));
        slot
    }

    pub(super) async fn adopt(self: &Arc<Self>, execution: Execution) {
        let slot = self.slot(&execution.request.identity.execution());
        self.supervise(&slot, &mut *slot.supervision.lock().await, execution);
    }

    pub(super) fn supervise(
        self: &Arc<Self>,
        slot: &Arc<Slot>,
        supervision: &mut Supervision,
        execution: Execution,
    ) {
        if supervision.running || execution.stage != Stage::Started {
            return;
        }
        supervision.running = true;
        let broker = Arc::clone(self);
        let slot = Arc::clone(slot);
        tokio::spawn(async move {
            let id = execution.request.identity.execution();
            match persist(broker.limits.lease, || broker.settle(&id, &execution)).await {
                Ok(receipt) => drop(slot.receipt.send_replace(Some(receipt))),
                Err(problem) => eprintln!("broker: cannot settle {id} yet: {problem}"),
            }
            let ended = std::mem::take(&mut *slot.supervision.lock().await);
            if ended.abandoned {
                // The next sweep tries again, and reports.
                let _ = broker.discard_if_unwanted(&id).await;
            }
        });
    }

    async fn settle(&self, id: &Digest, execution: &Execution) -> Result<Receipt, Problem> {
        let ending = tokio::select! {
            biased;
            ending = self.machine.wait(id) => ending?,
            never = self.keep_renewing(execution) => match never {},
            never = self.kill_when_overdue(id, execution.due_at) => match never {},
        };
        let identity = execution.request.identity.clone();
        let receipt = Receipt {
            format: FORMAT,
            execution: id.clone(),
            identity,
            ending,
        };
        self.leases.settle(receipt, self.machine.now()).await
    }

    async fn keep_renewing(&self, execution: &Execution) -> Infallible {
        loop {
            sleep(self.limits.lease / 3).await;
            // A started lease that lapses is not lost, so the next renewal will do.
            let _ = self
                .leases
                .renew(&execution.request, self.machine.now())
                .await;
        }
    }

    async fn kill_when_overdue(&self, id: &Digest, due_at: i64) -> Infallible {
        let left = u64::try_from(due_at.saturating_sub(self.machine.now())).unwrap_or(0);
        sleep(Duration::from_millis(left)).await;
        loop {
            if let Err(error) = self.machine.kill(id).await {
                eprintln!("broker: cannot kill the overdue worker of {id}: {error}");
            }
            sleep(self.limits.lease).await;
        }
    }
}
