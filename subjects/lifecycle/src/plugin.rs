//! What a plugin can hook into.

use std::pin::Pin;

use crate::{Context, Ending, Retry};

/// A hook or an attempt did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it did not succeed")]
pub struct Failed;

/// The work of one hook. It runs as a task of its own and is dropped at its timeout, so it must not
/// block its thread.
pub type Hook<T = ()> = Pin<Box<dyn Future<Output = Result<T, Failed>> + Send>>;

/// Every hook is optional. The same hook of all plugins runs at the same time.
pub trait Plugin: Send + Sync + 'static {
    /// An attempt has given its output. Nothing waits for this hook, so it may find that its run
    /// has ended.
    fn attempted(&self, _context: Context, _output: String) -> Hook {
        Box::pin(async { Ok(()) })
    }

    /// The run is about to end with this output, unless a plugin asks for another attempt.
    fn finalize(&self, _context: Context, _output: String) -> Hook<Option<Retry>> {
        Box::pin(async { Ok(None) })
    }

    /// The run has ended. Its context lasts until this hook has settled in every plugin.
    fn ended(&self, _context: Context, _ending: Ending) -> Hook {
        Box::pin(async { Ok(()) })
    }

    /// The run's context is gone. Release whatever was held for it.
    fn cleanup(&self, _run: String) -> Hook {
        Box::pin(async { Ok(()) })
    }
}
