//! Discards the spools that no client will ask for: those of abandoned turns, and any that an
//! acknowledgement left.

use super::Broker;
use super::leases::Stage;
use crate::receipt::FORMAT;
use crate::{Digest, Ending, Machine, Problem, Receipt};

impl<M: Machine> Broker<M> {
    /// Tries every spool, and then returns the first problem. One that the database does not know
    /// is left alone.
    pub(super) async fn clean_up(&self) -> Result<(), Problem> {
        let mut result = Ok(());
        for id in self.machine.reserved().await? {
            result = result.and(self.discard_if_unwanted(&id).await);
        }
        result
    }

    pub(super) async fn discard_if_unwanted(&self, id: &Digest) -> Result<(), Problem> {
        // With this lock, no start can come between the reading and the settling.
        let slot = self.slot(id);
        let mut supervision = slot.supervision.lock().await;
        let Some(execution) = self.leases.unwanted(id).await? else {
            return Ok(());
        };
        if !self.owns(&execution).await? {
            return Ok(());
        }
        let receipt = match execution.stage {
            Stage::Prepared => {
                let ending = Ending::not_started("its turn was abandoned");
                let identity = execution.request.identity;
                let receipt = Receipt {
                    format: FORMAT,
                    execution: id.clone(),
                    identity,
                    ending,
                };
                self.leases.settle(receipt, self.machine.now()).await?
            }
            // Giving up its result is no reason to cut a command off half-way.
            Stage::Started => {
                supervision.abandoned = true;
                return Ok(());
            }
            Stage::Settled(receipt) | Stage::Acknowledged(receipt) => *receipt,
        };
        self.acknowledge(id, receipt).await
    }
}
