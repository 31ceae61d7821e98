//! What differs between the worlds: how time passes, and how to start, signal, watch and read.

use std::any::Any;
use std::collections::BTreeMap;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_links::{Injector, Peer};
use atmostonce_model::{Claim, Collection, Exit, Role};

use crate::elapsed::{Elapsed, ExactPolls};
use crate::readiness::Readiness;
use crate::timeout::Timeout;

/// Why a trial cannot be judged.
pub type Broken = String;

/// By effect. An error is a stored state that stands for no claim.
pub type StoredClaims = BTreeMap<String, Result<Claim, String>>;

/// What a trial shares with its runtime.
pub struct Context {
    pub injector: Rc<Injector>,
    pub readiness: Rc<Readiness>,
    pub timeout: Rc<Timeout>,
}

/// A world, for the length of one trial. The provided methods suit one that is virtual: it has no
/// outside, no real time, and nothing to set up or wait for.
pub trait Runtime: Sized + 'static {
    type Run: RunHandle;

    /// The time since the trial began, on the programs' clock.
    fn now(&self) -> Duration;
    async fn sleep(&self, length: Duration);
    /// A long sleep, which programs that poll must not make dear.
    async fn sleep_past_polls(&self, length: Duration, _exact: ExactPolls) {
        self.sleep(length).await;
    }
    /// The same time, with what it has cost.
    fn elapsed(&self) -> Elapsed;
    /// How late the programs' timers may have fired so far, through no fault of theirs.
    fn lateness(&self) -> Duration {
        Duration::ZERO
    }
    /// Whether the trial's timeout goes by a real clock, and not by the programs'.
    fn has_real_time(&self) -> bool {
        false
    }
    /// The clock that the trial's timeout goes by.
    fn timeout_now(&self) -> Duration {
        self.now()
    }
    async fn timeout_sleep(&self, length: Duration) {
        self.sleep(length).await;
    }
    fn spawn(&self, task: impl Future<Output = ()> + 'static);

    async fn set_up(&self) -> Result<(), Broken> {
        Ok(())
    }
    async fn start(self: &Rc<Self>, process: &str, role: Role) -> Result<Rc<Self::Run>, Broken>;
    /// Ends once this run of a service can take requests.
    async fn until_ready(&self, _service: &str, _run: &Rc<Self::Run>) -> Result<(), Broken> {
        Ok(())
    }
    /// Asks a run to end. Ends once it has done all that it does about that while its call is held.
    async fn cancel(&self, run: &Self::Run, grace: Duration);
    async fn act(&self, action: &str) -> Result<(), Broken>;
    async fn restart_server(&self, link: &str) -> Result<(), Broken> {
        Err(format!("the server of `{link}` cannot be restarted"))
    }

    /// Every run so far, with those of set-up and actions.
    fn runs(&self) -> Vec<Rc<Self::Run>>;
    /// Ends once these runs have slept for that long in all, so it means the same under any load.
    async fn rest(&self, _runs: &[Rc<Self::Run>], length: Duration) {
        self.sleep(length).await;
    }
    /// Ends once they are asleep, and not because a server outside has yet to answer them.
    async fn until_asleep(&self, _runs: &[Rc<Self::Run>]) {}
    /// Ends once the links have taken in all that the programs have sent so far.
    async fn catch_up(&self);
    /// Ends once this link's server says that a request is blocked, or at once with `false` if it
    /// cannot say.
    async fn until_server_blocks(&self, _link: &str) -> bool {
        false
    }
    /// See [`atmostonce_links::TrialControl::in_flight`].
    fn in_flight(&self, _link: &str, _blocks_for: Duration) -> Option<Box<dyn Any>> {
        None
    }

    async fn read_claims(&self) -> Result<StoredClaims, Broken>;
    /// One name for each time that an effect has happened.
    async fn read_effects(&self) -> Result<Vec<String>, Broken>;
    async fn read_contents(&self) -> Result<Vec<Collection>, Broken> {
        Ok(Vec::new())
    }
    /// Ends if a reading turns out to wait for a lock that a late request holds.
    async fn until_locked_out(&self) {
        pending().await
    }
    /// Runs the user's own checks, and records what they reject.
    async fn check(&self) -> Result<(), Broken>;
}

/// One run of a program: its first process, that one's group, and whatever has left the group. The
/// provided methods suit a run that lives and ends as one.
pub trait RunHandle: 'static {
    /// How the first process ended, if it has.
    fn exit(&self) -> Option<Exit>;
    async fn exited(&self) -> Exit;
    async fn group_gone(&self) {
        self.exited().await;
    }
    async fn gone(&self) {
        self.exited().await;
    }
    fn is_gone(&self) -> bool {
        self.exit().is_some()
    }
    /// The id and the name of each process that lives.
    fn processes(&self) -> Vec<(u32, String)>;
    /// The process that made a call, if it is one of this run's.
    fn caller(&self, peer: Peer) -> Option<u32>;
    fn is_first(&self, _process: u32) -> bool {
        true
    }

    fn kill_all(&self);
    fn kill_group(&self) {
        self.kill_all();
    }
    fn kill_one(&self, _process: u32) {
        self.kill_all();
    }
    fn pause(&self);
    async fn resume(&self);

    fn is_asleep(&self) -> bool;
    /// Whether it is at work or may have a timer. If not, only another can move it.
    fn may_wake_by_itself(&self) -> bool {
        true
    }
    /// Each call tells how the run sleeps just now, or `None` if it is at work.
    fn sampler(&self) -> impl FnMut() -> Option<Sleeping>;
}

/// Two samples that are equal show that nothing ran in between.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Sleeping {
    pub wakes: u64,
    /// Whether it may wake by itself.
    pub has_timer: bool,
}
