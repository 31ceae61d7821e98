//! How a protocol tells the trial about its operations.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Answer, Capabilities, Counting, Effect, Event, Fault, FaultKind, Visit};

use crate::Injector;
use crate::core::trouble::Downtime;

const SILENCE: Duration = Duration::from_secs(10);

/// Who is on the other end of a connection.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Caller {
    /// The job or service. `None` for set-up, actions and observers, which have no points and see
    /// no faults.
    pub process: Option<String>,
    /// It is the second copy of a job, under `overlap`.
    pub copy: bool,
    pub peer: Peer,
}

/// What the world needs to find the very process that made a call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Peer {
    #[default]
    Unknown,
    Socket(SocketAddr),
    Pid(u32),
}

/// One operation, as a protocol describes it. The fields are those of [`Visit`].
#[derive(Debug, Clone)]
pub struct Operation {
    pub name: String,
    pub capabilities: &'static Capabilities,
    pub write: bool,
    pub declines: &'static [FaultKind],
    pub shape: u64,
    pub values: Vec<u64>,
    pub content: u64,
    pub key: Option<u64>,
}

impl Operation {
    /// An operation that has nothing to it but its name.
    pub fn new(capabilities: &'static Capabilities, name: String, write: bool) -> Operation {
        let content = crate::fingerprint(&[name.as_bytes()]);
        Operation {
            name,
            capabilities,
            write,
            declines: &[],
            shape: content,
            values: Vec::new(),
            content,
            key: None,
        }
    }
}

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
    pub(crate) fn new(injector: Rc<Injector>, link: &str, caller: Caller) -> Gate {
        Gate {
            injector,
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
        injector
            .land_before(process, &point, operation.content)
            .await;
        let visit = injector.visit(process, point, operation);
        ticket.kind = visit.also_hit.clone();
        for fault in &visit.fired {
            if let FaultKind::Action(name) = &fault.kind {
                ticket.actions.push(name.clone());
            } else {
                injector.troubles.begin(
                    fault,
                    process,
                    injector.control.now(),
                    injector.control.stall(),
                );
                (ticket.kind, ticket.fault) = (Some(fault.kind.clone()), Some(fault.clone()));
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
                .troubles
                .downtime(process, link, operation.write, injector.control.now())?;
        if let Downtime::Refuse { record: true, .. } = downtime {
            let (process, link, content) =
                (process.to_owned(), link.to_string(), operation.content);
            injector.record(Event::Refused {
                process,
                link,
                operation: name.to_owned(),
                content,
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
        use FaultKind::*;
        !matches!(
            self.kind,
            Some(DropRequest | Status(_) | StallRequest | Outage | Crash | CrashOne | Restart)
        )
    }

    /// Whether any of the reply may reach the caller after
    /// [`Exchange::deliver`](crate::Exchange::deliver).
    pub(crate) fn needs_reply(&self) -> bool {
        use FaultKind::*;
        let lost = matches!(
            self.kind,
            Some(DropReply | StatusAfter(_) | StallReply | OutageAfter | Reset | Late)
        );
        !lost && !matches!(self.kind, Some(InFlight | CrashAfter | RestartAfter))
    }
}
