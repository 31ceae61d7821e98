//! Has the server raise an error in place of a command.
//!
//! After a deadlock InnoDB has rolled back the whole transaction, so the link rolls it back, and then signals.

use std::io;

use super::commands::{QUERY, RESET};
use super::replies::Next;
use super::{Mysql, Showing, packet};
use crate::relay::{Queue, Refusal};

/// Spelled out, since `completion_type` changes what a bare ROLLBACK does.
const ROLLBACK: &str = "ROLLBACK AND NO CHAIN NO RELEASE";
const DEADLOCK: &str = "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213, \
    MESSAGE_TEXT = 'Deadlock found when trying to get lock; try restarting transaction'";
const READ_ONLY: &str = "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1290, \
    MESSAGE_TEXT = 'The MySQL server is running with the --read-only option so it cannot execute this statement'";

impl Mysql {
    pub(super) fn signal(
        &mut self,
        why: Refusal,
        step: usize,
        request: &mut Queue,
        server: &mut Queue,
    ) -> io::Result<bool> {
        self.showing = Showing::Nothing;
        let command = match step {
            // An execution uses up the data that was sent ahead for it, even if it fails.
            0 => {
                self.commands.withhold(request, self.agreed).map(|id| packet::build(0, &[&[RESET], &id.to_le_bytes()]))
            }
            // A replica refuses a write and leaves its transaction open, but a COMMIT that it refuses is over.
            1 => (why == Refusal::Abort || self.commits).then(|| self.query(ROLLBACK)),
            // ROLLBACK is refused inside XA. Ending the session is the only other way to abort.
            _ if self.replies.error.is_some() => Some(self.query("KILL CONNECTION_ID()")),
            _ => {
                self.showing = Showing::Renumbered;
                Some(self.query(if why == Refusal::Abort { DEADLOCK } else { READ_ONLY }))
            }
        };
        self.replies.expect(if command.is_some() { Next::Result } else { Next::Nothing });
        server.push(&command.unwrap_or_default())?;
        Ok(step < 2)
    }

    fn query(&self, text: &str) -> Vec<u8> {
        let no_attributes: &[u8] = if self.agreed.query_attributes() { &[0, 1] } else { &[] };
        packet::build(0, &[&[QUERY], no_attributes, text.as_bytes()])
    }
}
