//! Refuses a write as a replica does.
//!
//! The server is sent something that leaves it as a refusal would, and its reply is reworded.

use std::io;

use super::Redis;
use crate::core::relay::{Codec, Queue};

const READ_ONLY: &[u8] = b"-READONLY You can't write against a read only replica.\r\n";
const EXEC_ABORTED: &[u8] =
    b"-EXECABORT Transaction discarded because of: READONLY You can't write against a read only \
        replica.\r\n";
/// Inside MULTI, an unknown command dooms the transaction, as a refused write does.
const UNKNOWN: &[u8] = b"*1\r\n$10\r\nATMOSTONCE\r\n";
const DISCARD: &[u8] = b"*1\r\n$7\r\nDISCARD\r\n";
/// More than any of the server's errors needs to be recognised.
const LONGEST_ERROR: usize = 4096;

/// What becomes of the next reply.
pub(super) enum Rewording {
    Always(&'static [u8]),
    /// Only if a script has tried to write. This much of the reply has been kept back to see.
    IfItWrote(Vec<u8>),
}

impl Redis {
    pub(super) fn refuse_write(
        &mut self,
        request: &mut Queue,
        server: &mut Queue,
    ) -> io::Result<()> {
        let rewording = match &*self.name {
            name if !self.transaction.is_refused_by_replica(name, &self.command) => {
                return self.send(request, server);
            }
            "EXEC" => {
                server.push(DISCARD)?;
                Rewording::Always(EXEC_ABORTED)
            }
            // A replica runs a script up to its first write, and so do the read-only forms of
            // these.
            "EVAL" | "EVALSHA" | "FCALL" if !self.transaction.open && self.command.kind == b'*' => {
                let count = self.command.count;
                let name = format!("{}_RO", self.name);
                server.push(format!("*{count}\r\n${}\r\n{name}\r\n", name.len()).as_bytes())?;
                request.move_some(self.command.first_end, &mut Queue::default())?;
                request.move_all(server)?;
                Rewording::IfItWrote(Vec::new())
            }
            _ => {
                server.push(UNKNOWN)?;
                Rewording::Always(READ_ONLY)
            }
        };
        self.replies.expect(&self.name, &self.command);
        self.rewording = Some(rewording).filter(|_| self.replies.left > 0);
        Ok(())
    }
}

impl Rewording {
    /// Takes the next part of the reply, and says whether it wants the part after that.
    pub fn take(&mut self, part: &[u8], is_last: bool, caller: &mut Vec<u8>) -> bool {
        let kept = match self {
            Rewording::Always(reply) => {
                caller.extend_from_slice(if is_last { reply } else { &[] });
                return !is_last;
            }
            Rewording::IfItWrote(kept) => kept,
        };
        kept.extend_from_slice(part);
        let is_error = kept.starts_with(b"-") && kept.len() <= LONGEST_ERROR;
        if is_error && !is_last {
            return true;
        }
        // Before Redis 7 there are no read-only forms, and every script is refused.
        let signs = [
            "not allowed from read-only scripts",
            "with write flag using",
            "ERR unknown command",
        ];
        let wrote = is_error
            && signs
                .iter()
                .any(|sign| String::from_utf8_lossy(kept).contains(sign));
        caller.extend_from_slice(if wrote { READ_ONLY } else { kept });
        false
    }
}
