//! What a native server and a container both offer.

use crate::error::Result;

/// Dropping one stops the server and removes its data.
pub(super) trait Process: Send + Sync {
    fn port(&self) -> u16;
    fn has_ended(&self) -> bool;
    /// The end of the log, at least.
    fn log(&self) -> String;
    /// Returns when SIGKILL has ended the old server. The new one has the same data and port.
    fn kill_and_start(&self) -> Result<()>;
}
