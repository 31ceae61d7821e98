//! Has the server raise an error in place of a statement, or decide what a replica would refuse.
//!
//! After a deadlock InnoDB has rolled back the whole transaction, so the link rolls it back, and
//! signals. Each refusal is a short series of commands, of which the caller sees the reply to one.

use super::commands::DEADLOCK;
use crate::protocols::sql::Procedure;

/// Spelled out, since `completion_type` changes what the bare words do.
pub(super) const ROLLBACK: &str = "ROLLBACK AND NO CHAIN NO RELEASE";
pub(super) const COMMIT: &str = "COMMIT AND NO CHAIN NO RELEASE";
/// It leaves an open transaction as it is.
pub(super) const READ_ONLY: &str = "SET SESSION TRANSACTION READ ONLY";
pub(super) const WRITABLE_ONCE: &str = "SET TRANSACTION READ WRITE";
const WRITABLE: &str = "SET SESSION TRANSACTION READ WRITE";
/// It has no table, and its error says whether the open transaction is read-only.
const PROBE: &str = "DELETE FROM `atmostonce: no such table`";
pub(super) const COPY: &str = "`atmostonce: copy`";
pub(super) const DROP_COPY: &str = "DROP PROCEDURE IF EXISTS `atmostonce: copy`";

const IN_XA: usize = 1399;
pub(super) const IN_READ_ONLY_TRANSACTION: usize = 1792;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Error {
    pub code: usize,
    state: &'static str,
    message: &'static str,
}

pub(super) const CONFLICT: Error = Error {
    code: DEADLOCK,
    state: "40001",
    message: "Deadlock found when trying to get lock; try restarting transaction",
};
pub(super) const REPLICA: Error = Error {
    code: 1290,
    state: "HY000",
    message: "The MySQL server is running with the --read-only option so it cannot execute this \
        statement",
};

impl Error {
    pub fn signal(self) -> String {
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
pub(super) const END_XA: Step = Step::After(IN_XA, "KILL CONNECTION_ID()");
/// A read-only transaction that the link has caused must not outlast the command.
pub(super) const WRITABLE_AGAIN: [Step; 3] = [
    Step::Hidden(PROBE),
    Step::After(IN_READ_ONLY_TRANSACTION, COMMIT),
    Step::Hidden(WRITABLE),
];

/// Making the copy commits an open transaction, as the procedure itself does before it comes to
/// that write.
pub(super) fn failing_inside(procedure: &Procedure, write: usize) -> Vec<Step> {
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
