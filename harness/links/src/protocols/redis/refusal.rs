//! Refuses a write as a replica does.
//!
//! The server is sent something that leaves it as a refusal would, and its reply is reworded.

pub(super) const READ_ONLY: &[u8] = b"-READONLY You can't write against a read only replica.\r\n";
pub(super) const EXEC_ABORTED: &[u8] =
    b"-EXECABORT Transaction discarded because of: READONLY You can't write against a read only \
        replica.\r\n";
/// Inside MULTI, an unknown command dooms the transaction, as a refused write does.
pub(super) const UNKNOWN: &[u8] = b"*1\r\n$10\r\nATMOSTONCE\r\n";
pub(super) const DISCARD: &[u8] = b"*1\r\n$7\r\nDISCARD\r\n";
/// More than any of the server's errors needs to be recognised.
const LONGEST_ERROR: usize = 4096;

/// What becomes of the next reply.
pub(super) enum Rewording {
    Always(&'static [u8]),
    /// Only if a script has tried to write. This much of the reply has been kept back to see.
    IfItWrote(Vec<u8>),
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
