//! Faults that outlast their point: outages, and those that hit every repeat of an operation for a
//! while. The injector asks here about each operation that arrives.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use atmostonce_model::{Fault, FaultKind, Length, Point};

/// An outage of the default length also ends after this many tries. A caller that retries without
/// sleeping would otherwise keep a skipping clock from ever reaching its end.
const MOST_TRIES: u32 = 1000;

/// Tries beyond this many are refused without being recorded.
const MOST_RECORDED: u32 = 100_000;

struct Outage {
    process: String,
    link: String,
    read_only: bool,
    until: Duration,
    tries: u32,
    most_tries: u32,
}

/// What a link does with an operation while it is down.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Downtime {
    Refuse {
        read_only: bool,
        record: bool,
    },
    /// A read, while only writes are refused.
    Pass,
}

/// An outage at one moment.
#[cfg(feature = "live")]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Down {
    pub read_only: bool,
    tries: u32,
}

impl Outage {
    fn hits(&self, process: &str, link: &str, now: Duration) -> bool {
        self.process == process
            && self.link == link
            && now < self.until
            && self.tries < self.most_tries
    }
}

#[derive(Default)]
pub(crate) struct LastingFaults {
    outages: RefCell<Vec<Outage>>,
    repeating: RefCell<Vec<(Fault, Duration)>>,
    /// Goes up each time that they are all lifted, so that a stall can tell.
    lifts: Cell<u32>,
}

impl LastingFaults {
    /// Starts whatever part of this fault outlasts its point.
    pub fn begin(&self, fault: &Fault, process: &str, now: Duration, stall: Duration) {
        let until = now + fault.lasting.unwrap_or(stall);
        match fault.kind.describe().length {
            length @ (Length::LinkDown | Length::WritesRefused) => {
                self.outages.borrow_mut().push(Outage {
                    process: process.to_owned(),
                    link: fault.at.link.clone(),
                    read_only: length == Length::WritesRefused,
                    until,
                    tries: 0,
                    most_tries: fault.lasting.map_or(MOST_TRIES, |_| u32::MAX),
                });
            }
            Length::Repeats if fault.lasting.is_some() => {
                self.repeating.borrow_mut().push((fault.clone(), until));
            }
            Length::Repeats | Length::Holds | Length::Instant => {}
        }
    }

    /// Like `downtime`, but it counts no try.
    #[cfg(feature = "live")]
    pub fn down(&self, process: &str, link: &str, now: Duration) -> Option<Down> {
        let outages = self.outages.borrow();
        let outage = outages
            .iter()
            .find(|outage| outage.hits(process, link, now))?;
        Some(Down {
            read_only: outage.read_only,
            tries: outage.tries,
        })
    }

    pub fn downtime(
        &self,
        process: &str,
        link: &str,
        write: bool,
        now: Duration,
    ) -> Option<Downtime> {
        let mut outages = self.outages.borrow_mut();
        outages.retain(|outage| now < outage.until && outage.tries < outage.most_tries);
        let outage = outages
            .iter_mut()
            .find(|outage| outage.hits(process, link, now))?;
        if outage.read_only && !write {
            return Some(Downtime::Pass);
        }
        outage.tries += 1;
        Some(Downtime::Refuse {
            read_only: outage.read_only,
            record: outage.tries <= MOST_RECORDED,
        })
    }

    pub fn repeating(&self, point: &Point, now: Duration) -> Option<FaultKind> {
        let hits = |(fault, until): &&(Fault, Duration)| {
            now < *until && fault.at.same_operation(point) && fault.at.process == point.process
        };
        self.repeating
            .borrow()
            .iter()
            .find(hits)
            .map(|(fault, _)| fault.kind.clone())
    }

    pub fn end_outages_of(&self, process: &str) {
        self.outages
            .borrow_mut()
            .retain(|outage| outage.process != process);
    }

    pub fn left(&self, now: Duration) -> Duration {
        let outages = self.outages.borrow();
        let repeating = self.repeating.borrow();
        let ends = outages
            .iter()
            .map(|outage| outage.until)
            .chain(repeating.iter().map(|(_, until)| *until));
        ends.max().unwrap_or_default().saturating_sub(now)
    }

    pub fn lift(&self) {
        self.outages.borrow_mut().clear();
        self.repeating.borrow_mut().clear();
        self.lifts.set(self.lifts.get() + 1);
    }

    pub fn lifts(&self) -> u32 {
        self.lifts.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_that_has_refused_its_most_tries_has_no_time_left() {
        let (now, stall) = (Duration::ZERO, Duration::from_secs(9));
        let lasting = LastingFaults::default();
        lasting.begin(&"outage at db a #1".parse().unwrap(), "job", now, stall);
        assert_eq!(lasting.left(now), stall);
        let refused = std::iter::from_fn(|| lasting.downtime("job", "db", true, now));
        assert_eq!(refused.take(5000).count(), MOST_TRIES as usize);
        assert_eq!(lasting.left(now), Duration::ZERO);
    }
}
