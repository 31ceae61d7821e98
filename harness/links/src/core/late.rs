//! Requests that are still on their way, and when each is due. This is only the record of them: the
//! injector calls for those that are due, and `carry` lands them.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Capabilities, Fault, Point};

/// A caller that asks the same thing this often is waiting for the late request. The number is high
/// so that one which looks a few times and then sends again is caught doing so.
const POLLS: u32 = 100;

/// Fewer are enough once a whole stall has gone by.
const SLOW_POLLS: u32 = 3;

/// For a poll that a service was making already, which says nothing of who waits. This only keeps a
/// fast one from filling the trial with points.
const ROUTINE_POLLS: u32 = 5000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    Held,
    Called,
    /// It has finished, or is blocked.
    Landed,
}

pub(crate) struct LateRequest {
    pub sender: String,
    pub link: String,
    pub since: Duration,
    pub progress: Cell<Progress>,
    capabilities: &'static Capabilities,
    until: Option<Point>,
    polls: RefCell<HashMap<u64, u32>>,
    /// What services had asked before it was sent.
    routine: HashSet<u64>,
}

#[derive(Default)]
pub(crate) struct LateRequests(RefCell<Vec<Rc<LateRequest>>>);

impl LateRequests {
    /// Notes a request that is held from now on. `routine` is what services asked before it was sent.
    pub fn hold(
        &self,
        fault: &Fault,
        sender: &str,
        capabilities: &'static Capabilities,
        routine: HashSet<u64>,
        now: Duration,
    ) -> Rc<LateRequest> {
        let late = Rc::new(LateRequest {
            sender: sender.to_owned(),
            link: fault.at.link.clone(),
            since: now,
            progress: Cell::new(Progress::Held),
            capabilities,
            until: fault.until.clone(),
            polls: RefCell::default(),
            routine,
        });
        self.0.borrow_mut().push(late.clone());
        late
    }

    /// Those that have not landed, in the order in which they were sent.
    pub fn pending(&self) -> Vec<Rc<LateRequest>> {
        let mut all = self.0.borrow().clone();
        all.retain(|late| late.progress.get() != Progress::Landed);
        all
    }
}

impl LateRequest {
    /// Counts an operation as a poll for this request, and says whether the request must land
    /// before it: by its plan, or because the caller is waiting for it. It is `slow` once a whole
    /// stall has gone by.
    pub fn is_due(
        &self,
        process: &str,
        is_service: bool,
        point: &Point,
        content: u64,
        slow: bool,
    ) -> bool {
        let is_landing = self.progress.get() == Progress::Called;
        // A service may be at work on the request, which cannot finish while that waits for it.
        let may_serve = is_service && self.capabilities.call_an_application();
        if is_landing && may_serve && self.sender != process {
            return false;
        }
        let mut polls = self.polls.borrow_mut();
        let polls = polls.entry(content).or_default();
        *polls += 1;
        let enough = match slow {
            _ if is_service && self.routine.contains(&content) => ROUTINE_POLLS,
            true => SLOW_POLLS,
            false => POLLS,
        };
        is_landing || self.until.as_ref() == Some(point) || *polls >= enough
    }
}
