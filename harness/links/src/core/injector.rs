//! The state that all the links of one trial share: its plan, its events, and the faults under way.
//! The trial makes one injector and steers it; links reach it through their gates.

use std::cell::{Cell, Ref, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Event, Fault, FaultKind, Plan, Point, Role, Visit};
use tokio::sync::Notify;

use crate::core::lasting::LastingFaults;
use crate::core::late::{LateRequest, LateRequests, Progress};
use crate::{Operation, ProcessFault, Redactor, TrialControl};

const MOST_POINTS: usize = 100_000;

pub struct Injector {
    pub(crate) control: Rc<dyn TrialControl>,
    /// Points name their process only when the scenario has several.
    several_processes: bool,
    events: RefCell<Vec<Event>>,
    unfired: RefCell<Vec<Fault>>,
    occurrences: RefCell<HashMap<(String, String, String), u32>>,
    points: Cell<usize>,
    /// Before the jobs start and after the trial is over, operations pass and are not points.
    watching: Cell<bool>,
    broken: Cell<bool>,
    pub(crate) lasting: LastingFaults,
    pub(crate) late: LateRequests,
    services: RefCell<HashSet<String>>,
    #[cfg(feature = "live")]
    pub(crate) empty_polls: crate::core::relay::EmptyPolls,
    /// For each process, the operations that a link is still working on.
    under_way: RefCell<HashMap<String, usize>>,
    pub(crate) redactor: RefCell<Redactor>,
    changed: Notify,
    faults_under_way: Cell<usize>,
    fault_began: Notify,
    fault_ended: Notify,
}

impl Injector {
    pub fn new(
        plan: &Plan,
        control: Rc<dyn TrialControl>,
        several_processes: bool,
        redactor: Redactor,
    ) -> Rc<Injector> {
        Rc::new(Injector {
            control,
            several_processes,
            events: RefCell::default(),
            unfired: RefCell::new(plan.faults().cloned().collect()),
            occurrences: RefCell::default(),
            points: Cell::new(0),
            watching: Cell::new(false),
            broken: Cell::new(false),
            lasting: LastingFaults::default(),
            late: LateRequests::default(),
            services: RefCell::default(),
            #[cfg(feature = "live")]
            empty_polls: Default::default(),
            under_way: RefCell::default(),
            redactor: RefCell::new(redactor),
            changed: Notify::new(),
            faults_under_way: Cell::new(0),
            fault_began: Notify::new(),
            fault_ended: Notify::new(),
        })
    }

    /// Turns points and faults on, as the jobs start, or off, as the trial ends.
    pub fn watch(&self, watching: bool) {
        self.watching.set(watching);
    }

    pub(crate) fn is_watching(&self) -> bool {
        self.watching.get() && !self.broken.get()
    }

    pub(crate) fn is_service(&self, process: &str) -> bool {
        self.services.borrow().contains(process)
    }

    /// The content of all that services had asked before this event.
    pub(crate) fn asked_by_services(&self, before: usize) -> HashSet<u64> {
        let events = self.events();
        let visits = events.iter().take(before).filter_map(Event::visit);
        let of_services = visits.filter(|visit| self.is_service(&visit.process));
        of_services.map(|visit| visit.content).collect()
    }

    /// Adds an event to the trace, and returns its index.
    pub fn record(&self, event: Event) -> usize {
        match &event {
            Event::Error(_) => self.broken.set(true),
            Event::Started {
                process,
                role: Role::Service,
            } => _ = self.services.borrow_mut().insert(process.clone()),
            Event::Ended { process, role, .. } if *role != Role::Copy => {
                self.lasting.end_outages_of(process)
            }
            _ => {}
        }
        let mut events = self.events.borrow_mut();
        events.push(event);
        self.wake();
        events.len() - 1
    }

    /// Records a note, unless the trial has it already.
    pub fn note(&self, note: String) {
        // Each retry repeats its notes, and to find one costs less than to redact it.
        if !self.has_lately(|event| matches!(event, Event::Note(earlier) if *earlier == note)) {
            self.record_once(Event::Note(self.redactor().text(&note)));
        }
    }

    pub(crate) fn record_once(&self, event: Event) {
        if !self.has_lately(|earlier| *earlier == event) {
            self.record(event);
        }
    }

    /// Looking back a short way is enough to keep a loop from filling the trace.
    fn has_lately(&self, is_it: impl FnMut(&Event) -> bool) -> bool {
        self.events.borrow().iter().rev().take(100).any(is_it)
    }

    pub fn events(&self) -> Ref<'_, Vec<Event>> {
        self.events.borrow()
    }

    pub fn take_events(&self) -> Vec<Event> {
        self.watch(false);
        self.events.take()
    }

    pub fn redactor(&self) -> Ref<'_, Redactor> {
        self.redactor.borrow()
    }

    /// The number of the plan's faults that have yet to fire.
    pub fn unfired(&self) -> usize {
        self.unfired.borrow().len()
    }

    /// Ends once the trial has an error, after which running on is pointless.
    pub async fn broken(&self) {
        self.until(|| self.broken.get()).await;
    }

    /// Ends once the links are done with every write and fault of this process, or of all. Late
    /// requests don't count.
    pub async fn drained(&self, process: Option<&str>) {
        let of_interest = |name: &str| process.is_none_or(|process| process == name);
        self.until(|| {
            self.under_way
                .borrow()
                .iter()
                .all(|(name, count)| *count == 0 || !of_interest(name))
        })
        .await;
    }

    /// Ends once no operation is in the hands of a fault. An outage may still last.
    pub async fn until_no_fault(&self) {
        while self.faults_under_way.get() > 0 {
            self.fault_ended.notified().await;
        }
    }

    /// Ends when a fault next hits an operation.
    pub async fn next_fault(&self) {
        self.fault_began.notified().await;
    }

    /// Counts a fault as under way, for as long as the value lives.
    pub(crate) fn begin_fault(&self) -> FaultUnderWay<'_> {
        self.faults_under_way.update(|count| count + 1);
        self.fault_began.notify_waiters();
        FaultUnderWay(self)
    }

    /// How long the outages and lasting faults that are under way have left to run.
    pub fn lasting_faults_left(&self) -> Duration {
        self.lasting.left(self.control.now())
    }

    /// Ends the stalls, outages and lasting faults that are under way.
    pub fn lift_lasting_faults(&self) {
        self.lasting.lift();
        self.wake();
    }

    pub fn has_late_requests(&self) -> bool {
        !self.late.pending().is_empty()
    }

    /// Lands every late request, in the order in which they were sent, and ends once each has
    /// finished or is blocked.
    pub async fn land_late_requests(&self) {
        for late in self.late.pending() {
            self.call(&late).await;
        }
    }

    /// Lands the late requests that are due before this point.
    pub(crate) async fn land_before(&self, process: &str, point: &Point, content: u64) {
        for late in self.late.pending() {
            let slow = self.control.now().saturating_sub(late.since) >= self.control.stall();
            if late.is_due(process, self.is_service(process), point, content, slow) {
                self.call(&late).await;
            }
        }
    }

    /// Runs beside a request to a server that has locks, and lands what that request turns out to
    /// be waiting for.
    pub(crate) async fn land_when_blocking(&self, link: &str) -> ! {
        let lock_holder = || {
            let mut pending = self.late.pending().into_iter();
            pending.find(|late| late.link == link && late.progress.get() == Progress::Held)
        };
        loop {
            self.until(|| lock_holder().is_some()).await;
            self.control.blocked(link).await;
            if let Some(late) = lock_holder() {
                self.call(&late).await;
            }
        }
    }

    async fn call(&self, late: &LateRequest) {
        late.progress.set(late.progress.get().max(Progress::Called));
        self.wake();
        self.until(|| late.progress.get() == Progress::Landed).await;
    }

    pub(crate) fn wake(&self) {
        self.changed.notify_waiters();
    }

    /// Ends once the condition holds. It is asked again after each event.
    pub async fn until(&self, condition: impl Fn() -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition() {
                return;
            }
            changed.await;
        }
    }

    /// Counts an operation of this process as under way, for as long as the value lives.
    pub(crate) fn begin<'a>(&'a self, process: &'a str) -> UnderWay<'a> {
        *self
            .under_way
            .borrow_mut()
            .entry(process.to_owned())
            .or_default() += 1;
        UnderWay {
            injector: self,
            process,
        }
    }

    pub(crate) fn next_point(&self, process: &str, link: &str, operation: &str) -> Point {
        if self.points.replace(self.points.get() + 1) == MOST_POINTS {
            let message = format!(
                "the trial has more than {MOST_POINTS} points; give the program less work to do"
            );
            self.record(Event::Error(message));
        }
        let mut occurrences = self.occurrences.borrow_mut();
        let count = occurrences
            .entry((process.to_owned(), link.to_owned(), operation.to_owned()))
            .or_default();
        *count += 1;
        let process = self.several_processes.then(|| process.to_owned());
        Point {
            process,
            link: link.to_owned(),
            operation: operation.to_owned(),
            occurrence: *count,
        }
    }

    /// What a race does at this point. Its fault fires only once the rivals have had their turn.
    pub(crate) fn turn_at(&self, point: &Point) -> Option<ProcessFault> {
        let unfired = self.unfired.borrow();
        let mut races = unfired.iter().filter(|it| it.kind == FaultKind::Race);
        races.find_map(|race| {
            let gives_way = (race.until.as_ref() == Some(point)).then_some(ProcessFault::GiveWay);
            (race.at == *point)
                .then_some(ProcessFault::Race)
                .or(gives_way)
        })
    }

    /// Describes a visit, with the faults that fire there: any number of actions, then one other.
    pub(crate) fn visit(&self, process: &str, point: Point, operation: &Operation) -> Visit {
        let mut visit = Visit {
            process: process.to_owned(),
            point,
            capabilities: operation.capabilities,
            write: operation.write,
            footprint: operation.footprint,
            sent_with: None,
            declines: operation.declines,
            shape: operation.shape,
            values: operation.values.clone(),
            content: operation.content,
            key: operation.key,
            unjudged: Vec::new(),
            remnant: false,
            fired: Vec::new(),
            also_hit: None,
            answer: None,
        };
        let is_action = |fault: &Fault| matches!(fault.kind, FaultKind::Action(_));
        self.unfired.borrow_mut().retain(|fault| {
            let has_room = is_action(fault) || visit.fired.iter().all(is_action);
            let fires = fault.at == visit.point && visit.admits(&fault.kind) && has_room;
            visit.fired.extend(fires.then(|| fault.clone()));
            !fires
        });
        visit.fired.sort_by_key(|fault| !is_action(fault));
        if visit.fired.iter().all(is_action) {
            visit.also_hit = self.lasting.repeating(&visit.point, self.control.now());
        }
        visit
    }

    pub(crate) fn amend(&self, at: usize, change: impl FnOnce(&mut Visit)) {
        if let Some(Event::Reached(visit)) = self.events.borrow_mut().get_mut(at) {
            change(visit);
        }
    }
}

pub(crate) struct FaultUnderWay<'a>(&'a Injector);

impl Drop for FaultUnderWay<'_> {
    fn drop(&mut self) {
        self.0.faults_under_way.update(|count| count - 1);
        self.0.fault_ended.notify_waiters();
    }
}

pub(crate) struct UnderWay<'a> {
    injector: &'a Injector,
    process: &'a str,
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        if let Some(count) = self.injector.under_way.borrow_mut().get_mut(self.process) {
            *count -= 1;
        }
        self.injector.wake();
    }
}
