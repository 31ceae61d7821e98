//! Requests that are still on their way, and when they land.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Capabilities, Event, Fault, Point};

use crate::Injector;

/// A caller that asks the same thing this often is waiting for the late request. The number is high
/// so that one which looks a few times and then sends again is caught doing so.
const POLLS: u32 = 100;

/// Fewer are enough once a whole stall has gone by.
const SLOW_POLLS: u32 = 3;

/// For a poll that a service was making already, which says nothing of who waits. This only keeps a
/// fast one from filling the trial with points.
const ROUTINE_POLLS: u32 = 5000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    LateRequest,
    Called,
    /// It has finished, or is blocked.
    Landed,
}

struct Late {
    sender: String,
    capabilities: &'static Capabilities,
    link: String,
    until: Option<Point>,
    since: Duration,
    progress: Cell<Progress>,
    polls: RefCell<HashMap<u64, u32>>,
    /// What services had asked before it was sent.
    routine: HashSet<u64>,
}

#[derive(Default)]
pub(crate) struct Lates {
    all: RefCell<Vec<Rc<Late>>>,
    services: RefCell<HashSet<String>>,
}

impl Lates {
    pub fn add_service(&self, process: &str) {
        self.services.borrow_mut().insert(process.to_owned());
    }

    fn held(&self) -> Vec<Rc<Late>> {
        self.all
            .borrow()
            .iter()
            .filter(|late| late.progress.get() != Progress::Landed)
            .cloned()
            .collect()
    }

    /// Whether this process may be at work on the request, which then cannot finish while the
    /// process waits for it.
    fn may_be_serving(&self, process: &str, late: &Late) -> bool {
        let is_landing = late.progress.get() == Progress::Called;
        is_landing
            && late.capabilities.call_an_application()
            && late.sender != process
            && self.services.borrow().contains(process)
    }
}

/// A late request in the hands of its link. Dropping it says that it has landed.
pub(crate) struct LateRequest<'a> {
    injector: &'a Injector,
    late: Rc<Late>,
    visit: usize,
}

impl Injector {
    /// Lands every late request, in the order in which they were sent, and ends once each has
    /// finished or is blocked.
    pub async fn land_late_requests(&self) {
        for late in self.lates.held() {
            self.call(&late).await;
        }
    }

    pub fn has_late_requests(&self) -> bool {
        !self.lates.held().is_empty()
    }

    pub(crate) fn hold(
        &self,
        fault: &Fault,
        visit: usize,
        sender: &str,
        capabilities: &'static Capabilities,
    ) -> LateRequest<'_> {
        let routine = |event: &Event| match event {
            Event::Reached(visit) if self.lates.services.borrow().contains(&visit.process) => {
                Some(visit.content)
            }
            _ => None,
        };
        let late = Rc::new(Late {
            sender: sender.to_owned(),
            capabilities,
            link: fault.at.link.clone(),
            until: fault.until.clone(),
            since: self.control.now(),
            progress: Cell::new(Progress::LateRequest),
            polls: RefCell::default(),
            routine: self
                .events()
                .iter()
                .take(visit)
                .filter_map(routine)
                .collect(),
        });
        self.lates.all.borrow_mut().push(late.clone());
        LateRequest {
            injector: self,
            late,
            visit,
        }
    }

    /// Lands the requests that are due before this point: by their plan, or because the caller is
    /// polling for them.
    pub(crate) async fn land_before(&self, process: &str, point: &Point, content: u64) {
        for late in self
            .lates
            .held()
            .into_iter()
            .filter(|late| !self.lates.may_be_serving(process, late))
        {
            let polls = *late
                .polls
                .borrow_mut()
                .entry(content)
                .and_modify(|polls| *polls += 1)
                .or_insert(1);
            let slow = self.control.now().saturating_sub(late.since) >= self.control.stall();
            let enough = match slow {
                _ if late.routine.contains(&content)
                    && self.lates.services.borrow().contains(process) =>
                {
                    ROUTINE_POLLS
                }
                true => SLOW_POLLS,
                false => POLLS,
            };
            if late.until.as_ref() == Some(point)
                || polls >= enough
                || late.progress.get() == Progress::Called
            {
                self.call(&late).await;
            }
        }
    }

    /// Runs beside a request to a server that has locks, and lands what that request turns out to
    /// be waiting for.
    pub(crate) async fn land_when_blocking(&self, link: &str) -> ! {
        loop {
            let holds_locks =
                |late: &Rc<Late>| late.link == link && late.progress.get() == Progress::LateRequest;
            self.until(|| self.lates.held().iter().any(holds_locks))
                .await;
            self.control.blocked(link).await;
            if let Some(late) = self.lates.held().iter().find(|late| holds_locks(late)) {
                self.call(late).await;
            }
        }
    }

    async fn call(&self, late: &Late) {
        late.progress.set(late.progress.get().max(Progress::Called));
        self.wake();
        self.until(|| late.progress.get() == Progress::Landed).await;
    }
}

impl LateRequest<'_> {
    /// Waits until the request is due, and then lets `deliver` run.
    pub async fn land<T>(self, deliver: impl Future<Output = T>) -> T {
        let (injector, control) = (self.injector, &self.injector.control);
        tokio::select! {
            biased;
            () = injector.until(|| self.late.progress.get() == Progress::Called) => {}
            () = control.sleep(control.patience()) => self.late.progress.set(Progress::Called),
        }
        control.observe_effects().await;
        injector.record(Event::Landing { visit: self.visit });
        let mut deliver = std::pin::pin!(deliver);
        let finished = tokio::select! {
            biased;
            result = &mut deliver => Some(result),
            () = control.blocked(&self.late.link) => None,
        };
        control.observe_effects().await;
        injector.record(Event::Landed);
        let late = self.late.clone();
        // One that is blocked is like any other write that is still with its server.
        let _under_way = injector.begin(&late.sender);
        drop(self);
        match finished {
            Some(result) => result,
            None => deliver.await,
        }
    }
}

impl Drop for LateRequest<'_> {
    fn drop(&mut self) {
        self.late.progress.set(Progress::Landed);
        self.injector.wake();
    }
}
