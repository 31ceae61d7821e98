//! Sums up the statements that the wire carries as one, and says where they can be made to fail.

use std::rc::Rc;

use atmostonce_model::Footprint;

use super::kinds::Replica;
use super::procedure::Procedure;
use crate::core::relay::{Described, Values, hash};

/// When, at a statement, an error comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    /// In its place.
    Statement,
    /// In place of a commit, which ends its transaction all the same.
    Commit,
    /// Once the server has committed what came before it.
    AfterImplicitCommit,
    /// At the first write after a commit, inside the procedure or block that it runs.
    Midway,
    /// In place of this write of the procedure that it calls.
    Inside(usize),
}

/// Where a unit is made to fail. `P` says where the statement is, in the protocol's terms.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target<P> {
    pub place: P,
    pub moment: Moment,
}

/// A statement that a replica may refuse.
#[derive(Clone, Debug)]
pub(crate) struct Failure<P> {
    pub target: Target<P>,
    pub replica: Replica,
    /// Whether it is taken to store something, if the server cannot be left to decide.
    pub stores: bool,
    pub name: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Unit<P> {
    pub described: Described,
    /// One for each transaction that a conflict could fail.
    pub aborts: Vec<Target<P>>,
    pub on_replica: Vec<Failure<P>>,
    pub statements: usize,
    /// The last that it calls.
    pub procedure: Option<Rc<Procedure>>,
}

impl<P> Unit<P> {
    pub fn retain_aborts(&mut self, keep: impl Fn(&Target<P>) -> bool) {
        let mut later = self.aborts.iter().skip(1);
        self.described
            .later_aborts
            .retain(|_| later.next().is_some_and(&keep));
        self.aborts.retain(keep);
        self.described.abortable = !self.aborts.is_empty();
    }
}

/// A unit is named for its first statement of the highest rank, and so is each of its transactions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Control,
    EmptyCommit,
    Read,
    Write,
}

/// A statement as the session has found it.
pub(super) struct Ranked {
    pub name: String,
    pub rank: Rank,
    pub shape: u64,
    pub values: Values,
}

impl Ranked {
    /// Makes it stand for another as well.
    pub fn join(&mut self, other: &Ranked) {
        self.shape = hash((self.shape, other.shape));
        self.values.extend(&other.values);
    }
}

/// A unit that is still being read.
pub(super) struct Draft<P> {
    best: Option<Rank>,
    described: Described,
    aborts: Vec<(Rank, String, Target<P>)>,
    /// Writes have been committed since the last of `aborts`.
    committed: bool,
    pub on_replica: Vec<Failure<P>>,
    pub statements: usize,
    procedure: Option<Rc<Procedure>>,
}

impl<P: Copy> Draft<P> {
    pub fn new() -> Self {
        let described = Described {
            footprint: Footprint::Nothing,
            ..Described::default()
        };
        Draft {
            best: None,
            described,
            aborts: Vec::new(),
            committed: false,
            on_replica: Vec::new(),
            statements: 0,
            procedure: None,
        }
    }

    pub fn add(&mut self, step: &Ranked, takes_input: bool) {
        let described = &mut self.described;
        described.shape = hash((described.shape, step.shape));
        described.values.extend(&step.values);
        if Some(step.rank) > self.best {
            self.best = Some(step.rank);
            described.name.clone_from(&step.name);
            described.write = step.rank == Rank::Write;
            described.takes_input = takes_input;
        }
    }

    pub fn leave(&mut self, footprint: Footprint) {
        self.described.footprint = footprint.max(self.described.footprint);
    }

    /// A conflict could fail this step. Only one that takes locks is aborted after a commit in the
    /// same unit.
    pub fn may_abort(&mut self, step: &Ranked, locks: bool, target: Target<P>) {
        let abort = (step.rank, format!("then {}", step.name), target);
        match self.aborts.last_mut() {
            Some(_) if self.committed && !locks => return,
            Some(last) if !self.committed && step.rank > last.0 => *last = abort,
            Some(_) if !self.committed => {}
            _ => self.aborts.push(abort),
        }
        self.committed = false;
    }

    pub fn may_abort_midway(&mut self, place: P) {
        self.may_abort_at("after a commit".to_owned(), place, Moment::Midway);
    }

    fn may_abort_at(&mut self, name: String, place: P, moment: Moment) {
        self.aborts
            .push((Rank::Write, name, Target { place, moment }));
    }

    pub fn may_abort_inside(&mut self, procedure: &Rc<Procedure>, writes: Vec<usize>, place: P) {
        for write in writes {
            let name = format!("at {}", procedure.writes[write].name);
            self.may_abort_at(name, place, Moment::Inside(write));
        }
        self.procedure = Some(procedure.clone());
    }

    pub fn commit(&mut self) {
        self.committed = true;
    }

    /// `None` if it is not a point.
    pub fn finish(self) -> Option<Unit<P>> {
        self.best?;
        let (names, aborts): (Vec<_>, Vec<_>) = self
            .aborts
            .into_iter()
            .map(|(_, name, target)| (name, target))
            .unzip();
        let later_aborts = names.into_iter().skip(1).collect();
        let described = Described {
            abortable: !aborts.is_empty(),
            later_aborts,
            ..self.described
        };
        Some(Unit {
            described,
            aborts,
            on_replica: self.on_replica,
            statements: self.statements,
            procedure: self.procedure,
        })
    }
}
