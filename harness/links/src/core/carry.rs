//! What each fault does to an operation, whatever the protocol. A protocol reads an operation and
//! hands it to [`carry`] as an [`Exchange`], whose few steps are enough to make every fault.

use std::io;
use std::time::Duration;

use atmostonce_model::{Capability, Event, Fault, FaultKind, RequestFate, words};

use crate::core::late::{LateRequest, Progress};
use crate::{Gate, Injector, Operation, ProcessFault, StallEnd, Ticket};

/// What a caller sends this soon after a request was sent along with it, and does not show that it
/// has given up.
const PIPELINING: Duration = Duration::from_millis(20);

/// One operation in the hands of a protocol: read from the caller, and not yet sent to the server.
pub trait Exchange {
    /// Lets the request and its reply through, as they come.
    async fn pass(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        self.deliver(ticket).await?;
        self.release(ticket).await
    }

    /// Reads what is left of the request, so that it no longer depends on the caller. Called before
    /// any fault.
    async fn retain(&mut self, _ticket: &Ticket<'_>) -> io::Result<()> {
        Ok(())
    }

    /// Sends the request, waits until it has wholly taken effect, and holds the reply back. The
    /// caller's side may have been closed.
    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()>;

    /// Hands the held reply to the caller.
    async fn release(&mut self, ticket: &Ticket<'_>) -> io::Result<()>;

    /// Ends when the caller has closed its side. May be dropped at any moment.
    async fn hung_up(&mut self);

    /// Ends when the caller has closed its side or has sent more. May be dropped at any moment.
    async fn moved_on(&mut self) {
        self.hung_up().await;
    }

    /// Closes the caller's side. The server's side stays open until the connection's task ends.
    async fn close(&mut self, how: Close);

    /// Holds back the next reply until the caller's side is closed. See
    /// [`Stream::cork`](crate::Stream::cork).
    fn cork(&mut self) {}

    /// The faults that only a protocol can make. Each is asked only of a link with the capability
    /// that it needs.
    async fn forge(&mut self, forgery: Forgery, _ticket: &Ticket<'_>) -> io::Result<Flow> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            format!("{forgery:?} on this link"),
        ))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Close {
    Clean,
    Reset,
}

/// Whether the connection can carry another operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Open,
    Closed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Forgery {
    /// Answer with this status, whether or not the request was delivered.
    Status(u16),
    /// After `deliver`: hand over half of the held reply.
    Cut,
    /// After `deliver`: hand over a reply that is well framed and invalid inside.
    Garble,
    /// After `deliver`: deliver again, then hand over the first reply.
    Duplicate,
    /// In place of `deliver`: have the server abort the transaction.
    Abort,
    /// In place of `deliver`: refuse a write as a replica does.
    ReadOnly,
    /// In place of `deliver`: fail for lack of space.
    IoError,
}

/// Takes an operation through its point. After `Flow::Closed` or an error, drop both sides of the
/// connection.
pub async fn carry(
    gate: &Gate,
    operation: Operation,
    exchange: &mut impl Exchange,
) -> io::Result<Flow> {
    let ticket = gate.arrive(&operation).await;
    let under_way = gate
        .watched()
        .filter(|_| operation.write || ticket.is_faulted())
        .map(|who| gate.injector.begin(who));
    let is_disturbed = ticket.is_faulted() || !ticket.actions.is_empty();
    let _fault = is_disturbed.then(|| gate.injector.begin_fault());
    let mut carrier = Carrier {
        gate,
        ticket: &ticket,
        operation: &operation,
        exchange,
    };
    for action in &ticket.actions {
        carrier.strike(ProcessFault::Action(action.clone())).await;
    }
    let Some(kind) = &ticket.kind else {
        return carrier.pass().await;
    };
    carrier.exchange.retain(&ticket).await?;
    if let Some((fault, visit)) = ticket.fault.as_ref().zip(ticket.visit) {
        tracing::debug!(%kind, link = &*gate.link, visit, "injecting a fault");
        if *kind == FaultKind::Late {
            drop(under_way);
            return carrier.deliver_late(fault, visit).await;
        }
    }
    carrier.inject(kind).await
}

struct Carrier<'a, E> {
    gate: &'a Gate,
    ticket: &'a Ticket<'a>,
    operation: &'a Operation,
    exchange: &'a mut E,
}

impl<E: Exchange> Carrier<'_, E> {
    async fn inject(&mut self, kind: &FaultKind) -> io::Result<Flow> {
        use FaultKind::*;
        if kind.describe().request == RequestFate::DeliveredFirst {
            self.deliver().await?;
        }
        match kind {
            DropRequest | DropReply | Outage | OutageAfter | InFlight | Late => self.close().await,
            Reset => {
                self.exchange.close(Close::Reset).await;
                Ok(Flow::Closed)
            }
            DropIdle => {
                self.exchange.cork();
                self.pass().await?;
                self.close().await
            }
            StallRequest | StallReply => {
                if let Some(end) = self.stall(self.ticket.lasting(), E::hung_up).await {
                    self.record_patient_caller(end);
                }
                self.close().await
            }
            Delay => {
                let usual = self.gate.injector.control.stall();
                let length = self.ticket.lasting().unwrap_or(usual);
                self.stall(Some(length), E::hung_up).await;
                self.release().await
            }
            SlowReply => {
                let control = &self.gate.injector.control;
                let given_up = async |exchange: &mut E| {
                    tokio::select! {
                        biased;
                        () = exchange.hung_up() => return,
                        () = control.sleep(PIPELINING) => {}
                    }
                    exchange.moved_on().await;
                };
                self.stall(self.ticket.lasting(), given_up).await;
                self.release().await
            }
            Status(status) | StatusAfter(status) => self.forge(Forgery::Status(*status)).await,
            CutReply => {
                self.forge(Forgery::Cut).await?;
                self.close().await
            }
            GarbleReply => self.forge(Forgery::Garble).await,
            Duplicate => self.forge(Forgery::Duplicate).await,
            Abort => self.forge(Forgery::Abort).await,
            ReadOnly if self.operation.write => self.forge(Forgery::ReadOnly).await,
            IoError => self.forge(Forgery::IoError).await,
            Crash | CrashAfter => self.strike_and_close(ProcessFault::Crash).await,
            CrashOne => self.strike_and_close(ProcessFault::CrashOne).await,
            Restart | RestartAfter => self.strike_and_close(ProcessFault::Restart).await,
            Cancel | CancelAfter if !self.strike(ProcessFault::Cancel).await => self.close().await,
            CancelAfter => self.release().await,
            Overlap => self.strike_and_go_on(ProcessFault::Overlap).await,
            Pause => {
                let pause = ProcessFault::Pause(self.ticket.lasting());
                self.strike_and_go_on(pause).await
            }
            // The gate has held a race's operation already.
            Cancel | ReadOnly | Race | Action(_) => self.pass().await,
        }
    }

    /// Closes the caller's side, and delivers the request once it is due.
    async fn deliver_late(&mut self, fault: &Fault, visit: usize) -> io::Result<Flow> {
        let injector = &*self.gate.injector;
        let control = &injector.control;
        let late = injector.late.hold(
            fault,
            self.gate.caller.process.as_deref().unwrap_or_default(),
            self.operation.capabilities,
            injector.asked_by_services(visit),
            control.now(),
        );
        let landing = Landing {
            injector,
            late: &late,
        };
        self.close().await?;
        tokio::select! {
            biased;
            () = injector.until(|| late.progress.get() == Progress::Called) => {}
            () = control.sleep(control.patience()) => late.progress.set(Progress::Called),
        }
        control.observe_effects().await;
        injector.record(Event::Landing { visit });
        let mut deliver = std::pin::pin!(self.deliver());
        let finished = tokio::select! {
            biased;
            result = &mut deliver => Some(result),
            () = control.blocked(&late.link) => None,
        };
        control.observe_effects().await;
        injector.record(Event::Landed);
        // One that is blocked is like any other write that is still with its server.
        let _under_way = injector.begin(&late.sender);
        drop(landing);
        match finished {
            Some(result) => result?,
            None => deliver.await?,
        }
        Ok(Flow::Closed)
    }

    async fn pass(&mut self) -> io::Result<Flow> {
        with_server(self.gate, self.operation, self.exchange.pass(self.ticket))
            .await
            .map(|()| Flow::Open)
    }

    async fn deliver(&mut self) -> io::Result<()> {
        let work = self.exchange.deliver(self.ticket);
        with_server(self.gate, self.operation, work).await
    }

    async fn forge(&mut self, forgery: Forgery) -> io::Result<Flow> {
        let work = self.exchange.forge(forgery, self.ticket);
        with_server(self.gate, self.operation, work).await
    }

    async fn release(&mut self) -> io::Result<Flow> {
        self.exchange
            .release(self.ticket)
            .await
            .map(|()| Flow::Open)
    }

    async fn close(&mut self) -> io::Result<Flow> {
        self.exchange.close(Close::Clean).await;
        Ok(Flow::Closed)
    }

    async fn strike(&self, fault: ProcessFault) -> bool {
        self.gate
            .injector
            .control
            .strike(fault, &self.gate.caller, &self.gate.link)
            .await
    }

    async fn strike_and_close(&mut self, fault: ProcessFault) -> io::Result<Flow> {
        self.strike(fault).await;
        self.close().await
    }

    /// The request was sent, so it lands even if its caller has given up meanwhile.
    async fn strike_and_go_on(&mut self, fault: ProcessFault) -> io::Result<Flow> {
        self.strike(fault).await;
        self.deliver().await?;
        self.release().await
    }

    /// Says nothing until the caller has given up. Returns why it ended, if it could not wait.
    async fn stall(
        &mut self,
        length: Option<Duration>,
        given_up: impl AsyncFnOnce(&mut E),
    ) -> Option<StallEnd> {
        let injector = &self.gate.injector;
        let lifts = injector.lasting.lifts();
        tokio::select! {
            biased;
            () = given_up(self.exchange) => None,
            () = injector.until(|| injector.lasting.lifts() != lifts) => None,
            end = injector.control.outwait(length) => Some(end),
        }
    }

    fn record_patient_caller(&self, end: StallEnd) {
        let injector = &self.gate.injector;
        match end {
            StallEnd::AsPlanned => {}
            StallEnd::NoTimeout(length) => injector.note(format!(
                "Nobody hung up on a stall of `{}` within {}, so no timeout of the program's was \
                 tested there. A longer `stall` (--stall) waits for one; a job's `deadline` \
                 demands one.",
                self.gate.link,
                words::duration(length)
            )),
            StallEnd::TooSoon {
                after,
                was_shortened,
            } => {
                injector.record(Event::StallEndedFirst {
                    after,
                    was_shortened,
                });
            }
        }
    }
}

/// Dropping it says that the request has landed, so nobody waits for one whose task was ended.
struct Landing<'a> {
    injector: &'a Injector,
    late: &'a LateRequest,
}

impl Drop for Landing<'_> {
    fn drop(&mut self) {
        self.late.progress.set(Progress::Landed);
        self.injector.wake();
    }
}

/// Runs work that waits for the link's server.
pub(crate) async fn with_server<T>(
    gate: &Gate,
    operation: &Operation,
    work: impl Future<Output = T>,
) -> T {
    let _in_flight = gate
        .injector
        .control
        .in_flight(&gate.link, operation.blocks_for);
    let has_locks = operation.capabilities.have(Capability::Store) && gate.caller.process.is_some();
    tokio::select! {
        biased;
        result = work => result,
        never = gate.injector.land_when_blocking(&gate.link), if has_locks => never,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use atmostonce_model::Capabilities;
    use tokio::task::spawn_local;
    use tokio::time::{sleep, timeout};

    use crate::core::testing::gate;

    const SECOND: Duration = Duration::from_secs(1);
    const APPLICATION: Capabilities = Capabilities::new(&[Capability::Server]);
    const STORE: Capabilities = Capabilities::new(&[Capability::Server, Capability::Store]);

    /// Its server takes ten seconds, and its caller never leaves.
    struct Slow;

    impl Exchange for Slow {
        async fn deliver(&mut self, _: &Ticket<'_>) -> io::Result<()> {
            sleep(10 * SECOND).await;
            Ok(())
        }

        async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
            Ok(())
        }

        async fn hung_up(&mut self) {
            std::future::pending().await
        }

        async fn close(&mut self, _: Close) {}
    }

    /// Returns a second after the operation has begun.
    async fn start(gate: &Gate, capabilities: &'static Capabilities, name: &str, write: bool) {
        let (gate, operation) = (
            gate.clone(),
            Operation::new(capabilities, name.into(), write),
        );
        spawn_local(async move { carry(&gate, operation, &mut Slow).await });
        sleep(SECOND).await;
    }

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn a_write_or_a_fault_is_waited_for_and_a_plain_read_is_not() {
        for (plan, write, is_under_way) in [
            ("", false, false),
            ("", true, true),
            ("stall-request at link a #1", false, true),
        ] {
            let gate = gate("link", plan);
            start(&gate, &APPLICATION, "a", write).await;
            let drained = timeout(SECOND, gate.injector.drained(None)).await;
            assert_eq!(drained.is_err(), is_under_way, "{plan} {write}");
            let is_calm = timeout(SECOND, gate.injector.until_no_fault())
                .await
                .is_ok();
            assert_eq!(is_calm, plan.is_empty());
        }
    }

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn a_slow_request_lands_a_late_one_only_where_that_may_hold_a_lock() {
        for (capabilities, is_still_late) in [(&APPLICATION, true), (&STORE, false)] {
            let gate = gate("link", "late at link a #1");
            start(&gate, capabilities, "a", true).await;
            start(&gate, capabilities, "b", true).await;
            assert_eq!(gate.injector.has_late_requests(), is_still_late);
        }
    }
}
