//! Follows one connection's transactions, and adds each statement to the unit that carries it.

use atmostonce_model::Footprint;

use super::catalog::Catalog;
use super::context::Context;
use super::dialect::Dialect;
use super::kinds::{Commits, Replica, StatementKind};
use super::parser::Parser;
use super::statement::Statement;
use super::unit::{Draft, Failure, Moment, Rank, Ranked, Target, Unit};
use crate::core::relay::Values;

/// Whether the open transaction has stored anything, which would make a replica refuse its commit.
#[derive(Clone, Copy, Default)]
struct Stored {
    by_earlier_units: bool,
    /// By the last unit, or the one being read. That is not so if it goes to a replica.
    by_this_unit: bool,
}

pub(crate) struct Session<P> {
    dialect: &'static Dialect,
    pub parser: Parser,
    context: Context,
    /// The server's last word on whether a transaction is open, carried forward through the unit
    /// being read.
    open: bool,
    /// The same for `autocommit`.
    pub autocommit: bool,
    /// LOCK TABLES is in force.
    locked: bool,
    /// The writes of the open transaction, under the name of the first.
    written: Option<Ranked>,
    stored: Stored,
    draft: Draft<P>,
}

impl<P: Copy> Session<P> {
    pub fn new(dialect: &'static Dialect, catalog: Catalog) -> Self {
        Session {
            dialect,
            parser: Parser::new(dialect, catalog),
            context: Context::default(),
            open: false,
            autocommit: false,
            locked: false,
            written: None,
            stored: Stored::default(),
            draft: Draft::new(),
        }
    }

    /// Adds a statement to the unit being read.
    pub fn execute(&mut self, statement: &Statement, parameters: &Values, place: P) {
        self.begin_unit();
        self.draft.statements += 1;
        self.run(statement, parameters, place);
    }

    /// Commits what was written outside a transaction block, even by an earlier unit.
    pub fn commit_implicit(&mut self, place: P) {
        self.begin_unit();
        if !self.open && self.written.is_some() {
            let mut commit = Statement::named(StatementKind::Commit, "COMMIT");
            commit.may_conflict = self.stored.by_earlier_units;
            self.run(&commit, &Values::default(), place);
        }
    }

    fn begin_unit(&mut self) {
        if self.draft.statements == 0 {
            self.stored.by_earlier_units |= std::mem::take(&mut self.stored.by_this_unit);
        }
    }

    fn run(&mut self, statement: &Statement, parameters: &Values, place: P) {
        let mut values = statement.values.clone();
        values.extend(parameters);
        if statement.kind == StatementKind::Setup {
            self.context.set(&statement.context, &values);
        }
        self.context.add_to(&mut values, &statement.context);

        let commits = self.is_committed_by(statement);
        self.draft.leave(self.footprint(statement));
        let committed = self.written.take_if(|_| commits);
        let rank = if committed.is_some() {
            Some(Rank::Write)
        } else {
            self.rank(statement)
        };
        if let Some(rank) = rank {
            let mut step = Ranked {
                name: statement.name.clone(),
                rank,
                shape: statement.shape,
                values,
            };
            if let Some(written) = &committed {
                step.name = name_of_commit(statement, &written.name);
                step.join(written);
            }
            self.draft.add(&step, statement.takes_input);
            self.find_failures(statement, &step, commits, place);
            if statement.kind == StatementKind::Write && !commits {
                self.write(step, statement.stores);
            }
        }
        if committed.is_some() || (commits && statement.kind == StatementKind::Write) {
            self.draft.commit();
        }
        self.follow(statement, commits);
    }

    /// What the statement leaves on the server, if nothing follows it.
    fn footprint(&self, statement: &Statement) -> Footprint {
        // Without `autocommit`, MySQL opens a transaction at any statement.
        let has_transaction = self.open
            || self.locked
            || self.written.is_some()
            || (self.dialect.implicit_transactions && !self.autocommit);
        let verb = statement.name.split(' ').next().unwrap_or_default();
        // A function or a procedure may do anything, such as ending another session.
        let is_undone = self.open
            && self.dialect.always_rolls_back
            && ["INSERT", "UPDATE", "DELETE", "MERGE"].contains(&verb);
        let is_plain = !statement.locks_rows && statement.replica == Replica::Runs;
        match statement.kind {
            StatementKind::Begin if self.is_committed_by(statement) && self.open => {
                Footprint::Lasting
            }
            StatementKind::Begin | StatementKind::Read if is_plain && !has_transaction => {
                Footprint::Nothing
            }
            StatementKind::Begin | StatementKind::Read => Footprint::Locks,
            // Only going back to a savepoint frees a lock.
            StatementKind::Savepoint if verb != "ROLLBACK" => Footprint::Nothing,
            StatementKind::Rollback | StatementKind::Savepoint => Footprint::Locks,
            StatementKind::Write if is_undone => Footprint::Session,
            StatementKind::Write | StatementKind::Commit => Footprint::Lasting,
            StatementKind::Setup | StatementKind::Autocommit => Footprint::Lasting,
        }
    }

    /// Whether the statement commits the open transaction.
    fn is_committed_by(&self, statement: &Statement) -> bool {
        match (statement.kind, statement.commits) {
            (StatementKind::Commit, _) | (_, Commits::First | Commits::Locking) => true,
            (StatementKind::Autocommit, _) => !self.autocommit,
            (StatementKind::Begin, _) => self.dialect.implicit_transactions,
            (_, commits) => commits == Commits::Unlocking && self.locked,
        }
    }

    /// Of a statement that commits no writes. `None` if it is not a point.
    fn rank(&self, statement: &Statement) -> Option<Rank> {
        match statement.kind {
            StatementKind::Write => Some(Rank::Write),
            StatementKind::Read => Some(Rank::Read),
            StatementKind::Commit if self.open => Some(Rank::EmptyCommit),
            // With no transaction, as under autocommit, no server would abort it.
            StatementKind::Commit => Some(Rank::Control),
            // Pools roll back each connection that is returned to them.
            StatementKind::Rollback if !self.open && self.written.is_none() => None,
            StatementKind::Begin | StatementKind::Rollback | StatementKind::Savepoint => {
                Some(Rank::Control)
            }
            StatementKind::Setup | StatementKind::Autocommit => None,
        }
    }

    fn find_failures(&mut self, statement: &Statement, step: &Ranked, commits: bool, place: P) {
        let moment = match statement.commits {
            Commits::First | Commits::Locking => Moment::AfterImplicitCommit,
            _ if commits => Moment::Commit,
            _ => Moment::Statement,
        };
        if moment == Moment::AfterImplicitCommit && self.stored.by_this_unit {
            self.draft.commit();
        }
        if step.rank > Rank::Control && statement.may_conflict {
            let locks = statement.stores || statement.locks_rows;
            self.draft.may_abort(step, locks, Target { place, moment });
        }
        if statement.commits == Commits::Midway
            && (self.dialect.implicit_transactions || !self.open)
        {
            self.draft.may_abort_midway(place);
        }
        if let Some(procedure) = &statement.procedure {
            let writes = procedure.later_writes(self.dialect, self.open, self.autocommit);
            self.draft.may_abort_inside(procedure, writes, place);
        }
        let (replica, moment) = match statement.replica {
            Replica::Runs if commits && self.stored.by_earlier_units => {
                (Replica::Refuses, Moment::Commit)
            }
            Replica::Runs => return,
            replica => (replica, Moment::Statement),
        };
        let target = Target { place, moment };
        self.draft.on_replica.push(Failure {
            target,
            replica,
            stores: statement.stores,
            name: step.name.clone(),
        });
    }

    fn write(&mut self, step: Ranked, stores: bool) {
        if self.autocommit && !self.open {
            return self.draft.commit();
        }
        self.open |= self.dialect.implicit_transactions;
        self.stored.by_this_unit |= stores;
        match &mut self.written {
            Some(written) => written.join(&step),
            None => self.written = Some(step),
        }
    }

    fn follow(&mut self, statement: &Statement, commits: bool) {
        if commits || statement.kind == StatementKind::Rollback {
            self.set_open(false);
        }
        self.open |= statement.kind == StatementKind::Begin;
        self.autocommit = statement.autocommit.unwrap_or(self.autocommit);
        match (statement.kind, statement.commits) {
            (_, Commits::Locking) => self.locked = true,
            (StatementKind::Begin, _) | (_, Commits::Unlocking) => self.locked = false,
            _ => {}
        }
    }

    /// Ends the unit being read. `None` if it is not a point.
    pub fn end_unit(&mut self) -> Option<Unit<P>> {
        std::mem::replace(&mut self.draft, Draft::new()).finish()
    }

    /// The last unit goes to a replica, and so stores nothing.
    pub fn went_to_replica(&mut self) {
        self.stored.by_this_unit = false;
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    /// Takes the server's word on whether a transaction is open.
    pub fn set_open(&mut self, open: bool) {
        self.open = open;
        if !open {
            self.written = None;
            self.stored = Stored::default();
        }
    }
}

fn name_of_commit(statement: &Statement, first_write: &str) -> String {
    match statement.kind {
        StatementKind::Commit => format!("{} ({first_write})", statement.name),
        StatementKind::Write => format!("{} (commits {first_write})", statement.name),
        _ => format!("COMMIT ({first_write})"),
    }
}
