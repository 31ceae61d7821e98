//! How a protocol tells the trial about its operations. Each connection has a gate, and each
//! operation that arrives there gets a ticket, which names its fault and records what became of it.

use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{
    Answer, Counting, Effect, Event, Fault, FaultKind, ReplyFate, RequestFate, Visit,
};

use crate::core::lasting::Downtime;
use crate::{Caller, Injector, Operation};

/// How long a client that should speak first may take.
pub(crate) const SILENCE: Duration = Duration::from_secs(10);

/// One caller's way into one link.
#[derive(Clone)]
pub struct Gate {
    pub(crate) injector: Rc<Injector>,
    pub(crate) link: Rc<str>,
    pub(crate) caller: Caller,
}

/// An operation on its way through a gate.
pub struct Ticket<'a> {
    pub(crate) gate: &'a Gate,
    /// The index of its visit. `None` if it is not a point.
    pub(crate) visit: Option<usize>,
    pub(crate) actions: Vec<String>,
    pub(crate) kind: Option<FaultKind>,
    /// The fault of the plan behind `kind`, if this is its own point.
    pub(crate) fault: Option<Fault>,
}

impl Gate {
    pub fn new(injector: &Rc<Injector>, link: &str, caller: Caller) -> Gate {
        Gate {
            injector: injector.clone(),
            link: link.into(),
            caller,
        }
    }

    pub fn link(&self) -> &str {
        &self.link
    }

    pub fn injector(&self) -> &Rc<Injector> {
        &self.injector
    }

    /// Ends the trial with an error, as when a caller speaks another protocol.
    pub fn refuse(&self, why: &str) {
        self.injector
            .record_once(Event::Error(format!("link `{}`: {why}", self.link)));
    }

    /// Notes what a client did, unless the link has served one: a process that is killed or stopped
    /// can look the same.
    pub(crate) fn hint(&self, conduct: &str) {
        let served = |event: &Event| match event {
            Event::Reached(visit) if visit.point.link == self.link() => {
                visit.answer.iter().any(|answer| answer.success)
            }
            _ => false,
        };
        if !self.injector.events().iter().any(served) {
            self.injector
                .note(format!("A client of `{}` {conduct}.", self.link));
        }
    }

    /// Runs beside the wait for a client that should speak first, and ends if that is overdue.
    pub(crate) async fn hint_at_silence(&self, protocol: &str) {
        self.injector.control.sleep(SILENCE).await;
        self.note_silence(protocol);
    }

    pub(crate) fn note_silence(&self, protocol: &str) {
        self.hint(&format!(
            "said nothing, as some protocols' clients do at first; this link speaks {protocol}"
        ));
    }

    /// The process whose operations are points just now.
    pub(crate) fn watched(&self) -> Option<&str> {
        self.caller
            .process
            .as_deref()
            .filter(|_| self.injector.is_watching())
    }

    pub(crate) async fn arrive(&self, operation: &Operation) -> Ticket<'_> {
        let Gate { injector, link, .. } = self;
        let mut ticket = Ticket {
            gate: self,
            visit: None,
            actions: Vec::new(),
            kind: None,
            fault: None,
        };
        let Some(process) = self.watched() else {
            return ticket;
        };
        let name = self.printable(&operation.name);

        if let Some(downtime) = self.try_while_down(process, &name, operation) {
            if let Downtime::Refuse { read_only, .. } = downtime {
                ticket.kind = Some(if read_only {
                    FaultKind::ReadOnly
                } else {
                    FaultKind::Outage
                });
            }
            return ticket;
        }

        let point = injector.next_point(process, link, &name);
        // Held before it is recorded, so that the trace has the order in which servers saw things.
        if let Some(turn) = injector.turn_at(&point) {
            let _held = (injector.begin(process), injector.begin_fault());
            injector.control.strike(turn, &self.caller, link).await;
        }
        injector
            .land_before(process, &point, operation.content)
            .await;
        let visit = injector.visit(process, point, operation);
        ticket.kind = visit.also_hit.clone();
        for fault in &visit.fired {
            if let FaultKind::Action(name) = &fault.kind {
                ticket.actions.push(name.clone());
            } else {
                injector.lasting.begin(
                    fault,
                    process,
                    injector.control.now(),
                    injector.control.stall(),
                );
                ticket.kind = Some(fault.kind.clone());
                ticket.fault = Some(fault.clone());
            }
        }
        ticket.visit = Some(injector.record(Event::Reached(Box::new(visit))));
        ticket
    }

    /// What becomes of this operation if the link is down for the process. A refusal is recorded.
    pub(crate) fn try_while_down(
        &self,
        process: &str,
        name: &str,
        operation: &Operation,
    ) -> Option<Downtime> {
        let Gate { injector, link, .. } = self;
        let downtime =
            injector
                .lasting
                .downtime(process, link, operation.write, injector.control.now())?;
        if let Downtime::Refuse { record: true, .. } = downtime {
            injector.record(Event::Refused {
                process: process.to_owned(),
                link: link.to_string(),
                operation: name.to_owned(),
                content: operation.content,
            });
        }
        Some(downtime)
    }

    /// A name on one line, with no secret in it, that reads back as it was written.
    pub(crate) fn printable(&self, name: &str) -> String {
        const LONGEST: usize = 300;
        let name = self.injector.redactor().name(name);
        let words: Vec<&str> = name
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|word| !word.is_empty())
            .collect();
        words
            .join(" ")
            .chars()
            .take(LONGEST)
            .collect::<String>()
            .trim_end()
            .to_owned()
    }
}

impl Ticket<'_> {
    /// Records what the server said, in a few words.
    pub fn answer(&self, text: impl Into<String>, success: bool) {
        self.amend(|visit| {
            visit.answer = visit.answer.take().or(Some(Answer {
                text: text.into(),
                success,
            }))
        });
    }

    /// Counts an effect of this operation, if it is a point.
    pub fn effect(&self, name: &str, counting: Counting) {
        if let Some(visit) = self.visit {
            let name = self.gate.injector.redactor().name(name);
            self.gate.injector.record(Event::Effect(Effect {
                name,
                visit,
                counting,
            }));
        }
    }

    /// Adds what was learnt only as the request streamed through.
    pub(crate) fn amend(&self, change: impl FnOnce(&mut Visit)) {
        if let Some(at) = self.visit {
            self.gate.injector.amend(at, change);
        }
    }

    pub fn is_faulted(&self) -> bool {
        self.kind.is_some()
    }

    /// Whether the request may be delivered after [`Exchange::retain`](crate::Exchange::retain), or
    /// only dropped.
    pub(crate) fn needs_request(&self) -> bool {
        self.kind
            .iter()
            .all(|kind| kind.describe().request != RequestFate::Lost)
    }

    /// Whether any of the reply may reach the caller after
    /// [`Exchange::deliver`](crate::Exchange::deliver).
    pub(crate) fn needs_reply(&self) -> bool {
        self.kind
            .iter()
            .all(|kind| kind.describe().reply != ReplyFate::Lost)
    }

    /// The length that the plan gives the fault, if this is its own point.
    pub(crate) fn lasting(&self) -> Option<Duration> {
        self.fault.as_ref()?.lasting
    }
}
