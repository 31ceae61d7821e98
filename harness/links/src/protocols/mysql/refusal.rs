//! Has the server raise an error in place of a statement, or decide what a replica would refuse.
//!
//! After a deadlock InnoDB has rolled back the whole transaction, so the link rolls it back, and
//! signals. Each refusal is a short series of commands, of which the caller sees the reply to one.

use std::io;

use super::commands::{DEADLOCK, QUERY, RESET};
use super::dialect::redirect;
use super::packet::HEADER;
use super::parameters::query_text;
use super::replies::Next;
use super::{Mysql, Showing, packet};
use crate::core::relay::{Codec, Queue, Refusal};
use crate::protocols::sql::{Moment, Procedure, Replica, Target, Unit};

/// Spelled out, since `completion_type` changes what the bare words do.
const ROLLBACK: &str = "ROLLBACK AND NO CHAIN NO RELEASE";
const COMMIT: &str = "COMMIT AND NO CHAIN NO RELEASE";
/// It leaves an open transaction as it is.
const READ_ONLY: &str = "SET SESSION TRANSACTION READ ONLY";
const WRITABLE_ONCE: &str = "SET TRANSACTION READ WRITE";
const WRITABLE: &str = "SET SESSION TRANSACTION READ WRITE";
/// It has no table, and its error says whether the open transaction is read-only.
const PROBE: &str = "DELETE FROM `atmostonce: no such table`";
const COPY: &str = "`atmostonce: copy`";
const DROP_COPY: &str = "DROP PROCEDURE IF EXISTS `atmostonce: copy`";

const IN_XA: usize = 1399;
pub(super) const IN_READ_ONLY_TRANSACTION: usize = 1792;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Error {
    pub code: usize,
    state: &'static str,
    message: &'static str,
}

const CONFLICT: Error = Error {
    code: DEADLOCK,
    state: "40001",
    message: "Deadlock found when trying to get lock; try restarting transaction",
};
const REPLICA: Error = Error {
    code: 1290,
    state: "HY000",
    message: "The MySQL server is running with the --read-only option so it cannot execute this \
        statement",
};

impl Error {
    fn signal(self) -> String {
        let Error {
            code,
            state,
            message,
        } = self;
        format!("SIGNAL SQLSTATE '{state}' SET MYSQL_ERRNO = {code}, MESSAGE_TEXT = '{message}'")
    }

    pub fn payload(self) -> Vec<u8> {
        let code = (self.code as u16).to_le_bytes();
        [
            &[0xFF][..],
            &code,
            b"#",
            self.state.as_bytes(),
            self.message.as_bytes(),
        ]
        .concat()
    }
}

#[derive(Clone)]
pub(super) enum Step {
    /// An execution uses up the data that was sent ahead for it, even if it fails.
    Withhold,
    Hidden(&'static str),
    /// Hidden too, and sent only if the last command ended with this error.
    After(usize, &'static str),
    /// In place of the caller's command, or of all but this many of its bytes.
    Signal(Error, usize),
    /// The caller's command. A write that its transaction does not allow gets this error.
    Request(Error),
    /// Makes a copy of a procedure, with this text.
    MakeCopy(String),
    /// The caller's CALL, of the copy if that was made.
    CallCopy,
    /// Not if a transaction is open, which it would commit.
    DropCopy,
}

/// ROLLBACK is refused inside XA. Ending the session is the only other way to abort.
const END_XA: Step = Step::After(IN_XA, "KILL CONNECTION_ID()");
/// A read-only transaction that the link has caused must not outlast the command.
const WRITABLE_AGAIN: [Step; 3] = [
    Step::Hidden(PROBE),
    Step::After(IN_READ_ONLY_TRANSACTION, COMMIT),
    Step::Hidden(WRITABLE),
];

impl Mysql {
    pub(super) fn signal(
        &mut self,
        why: Refusal,
        number: usize,
        request: &mut Queue,
        server: &mut Queue,
    ) -> io::Result<bool> {
        if number == 0 {
            self.steps = self
                .unit
                .take()
                .map(|unit| self.plan(why, &unit))
                .unwrap_or_default();
        }
        let Some(step) = self.steps.get(number).cloned() else {
            return self.send(request, server).map(|()| false);
        };
        if number > 0
            && matches!(
                self.steps[number - 1],
                Step::Signal(..) | Step::Request(_) | Step::CallCopy
            )
        {
            self.shown = Some(self.replies.answer());
        }
        self.showing = Showing::Nothing;
        let command = match step {
            Step::Withhold => self
                .commands
                .withhold(request, self.agreed)
                .map(|id| packet::build(0, &[&[RESET], &id.to_le_bytes()])),
            Step::Hidden(text) => Some(self.query(text)),
            Step::After(error, text) => {
                (self.replies.error == Some(error)).then(|| self.query(text))
            }
            Step::Signal(error, 0) => {
                self.showing = Showing::Renumbered;
                Some(self.query(&error.signal()))
            }
            Step::Signal(error, kept) => {
                self.showing = Showing::All;
                let before = request
                    .front()
                    .get(HEADER..HEADER + kept)
                    .unwrap_or(&[QUERY]);
                Some(packet::build(0, &[before, error.signal().as_bytes()]))
            }
            Step::MakeCopy(text) => Some(self.query(&text)),
            Step::CallCopy => {
                self.showing = Showing::All;
                match self
                    .call_of_copy(request)
                    .filter(|_| self.replies.error.is_none())
                {
                    None => return self.send(request, server).map(|()| true),
                    call => call,
                }
            }
            Step::DropCopy => (!self.commands.is_in_transaction()).then(|| self.query(DROP_COPY)),
            Step::Request(error) => {
                self.showing = Showing::Reworded(error);
                return self.send(request, server).map(|()| true);
            }
        };
        self.replies.expect(if command.is_some() {
            Next::Result
        } else {
            Next::Nothing
        });
        server.push(&command.unwrap_or_default())?;
        Ok(number + 1 < self.steps.len())
    }

    /// No steps if nothing is refused.
    fn plan(&mut self, why: Refusal, unit: &Unit<usize>) -> Vec<Step> {
        let number = match why {
            Refusal::Abort(number) => number,
            Refusal::ReadOnly => return self.plan_as_replica(unit),
        };
        let Some(&target) = unit.aborts.get(number) else {
            return Vec::new();
        };
        match target.moment {
            Moment::Statement | Moment::Commit => self.failing(target, CONFLICT, Some(ROLLBACK)),
            Moment::AfterImplicitCommit => self.failing(target, CONFLICT, Some(COMMIT)),
            // Only the first transaction may write. The next write fails, and has nothing to roll
            // back.
            Moment::Midway => {
                let steps = [
                    Step::Hidden(READ_ONLY),
                    Step::Hidden(WRITABLE_ONCE),
                    Step::Request(CONFLICT),
                ];
                [&steps[..], &WRITABLE_AGAIN].concat()
            }
            Moment::Inside(write) => unit
                .procedure
                .as_ref()
                .map(|it| failing_inside(it, write))
                .unwrap_or_default(),
        }
    }

    fn plan_as_replica(&mut self, unit: &Unit<usize>) -> Vec<Step> {
        self.commands.session.went_to_replica();
        // An open transaction cannot be made read-only, so there the definitions of what is called
        // must decide.
        let server_decides = unit.statements == 1 && !self.commands.is_in_transaction();
        let mut failures = unit.on_replica.iter();
        match failures.find(|failure| failure.replica == Replica::Refuses || failure.stores) {
            None => Vec::new(),
            Some(failure) if failure.replica == Replica::Decides && server_decides => [
                &[Step::Hidden(READ_ONLY), Step::Request(REPLICA)][..],
                &WRITABLE_AGAIN,
            ]
            .concat(),
            // A replica refuses a write and leaves its transaction open, but a COMMIT that it
            // refuses is over.
            Some(failure) => self.failing(
                failure.target,
                REPLICA,
                (failure.target.moment == Moment::Commit).then_some(ROLLBACK),
            ),
        }
    }

    /// Signals in place of the target, and ends its transaction with `end`.
    fn failing(&self, target: Target<usize>, error: Error, end: Option<&'static str>) -> Vec<Step> {
        // The replies to a shortened command would be numbered wrongly after one of several
        // packets.
        let kept = if self.sequence == 1 { target.place } else { 0 };
        match (kept, end) {
            (_, None) => vec![Step::Withhold, Step::Signal(error, kept)],
            (0, Some(end)) => vec![
                Step::Withhold,
                Step::Hidden(end),
                END_XA,
                Step::Signal(error, 0),
            ],
            (_, Some(end)) => vec![
                Step::Signal(error, kept),
                Step::After(error.code, end),
                END_XA,
            ],
        }
    }

    fn call_of_copy(&self, request: &Queue) -> Option<Vec<u8>> {
        let payload = request.front().get(HEADER..)?;
        let text = query_text(payload, self.agreed)?;
        Some(packet::build(
            0,
            &[
                &payload[..payload.len() - text.len()],
                &redirect(text, COPY)?,
            ],
        ))
    }

    fn query(&self, text: &str) -> Vec<u8> {
        let no_attributes: &[u8] = if self.agreed.query_attributes() {
            &[0, 1]
        } else {
            &[]
        };
        packet::build(0, &[&[QUERY], no_attributes, text.as_bytes()])
    }
}

/// Making the copy commits an open transaction, as the procedure itself does before it comes to
/// that write.
fn failing_inside(procedure: &Procedure, write: usize) -> Vec<Step> {
    let end = if procedure.commits_before(write) {
        COMMIT
    } else {
        ROLLBACK
    };
    let copy = procedure.copy_with(
        COPY,
        write,
        &format!("BEGIN {end}; {}; END", CONFLICT.signal()),
    );
    vec![
        Step::Hidden(DROP_COPY),
        Step::MakeCopy(format!("CREATE PROCEDURE {copy}")),
        Step::CallCopy,
        Step::DropCopy,
    ]
}
