//! Programs that are links. When a traced command starts one, this executable is started in its
//! place, as a go-between.
//!
//! `names` says which programs a command line starts. The tracer's handler, in
//! `supervisor/trace/programs`, changes the call, and leaves a `handover` in the environment. A
//! `stand_in` is then what the go-between needs of Linux, and `mark` keeps the real program from
//! being matched again.

pub(crate) mod handover;
pub(crate) mod mark;
pub(crate) mod names;
mod stand_in;
mod standard;

use serde::{Deserialize, Serialize};

pub use self::mark::MOST_PROGRAMS;
pub use self::stand_in::StandIn;
pub use self::standard::StandardStream;

/// A program in whose place a go-between is started.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InterceptedProgram {
    /// The name of what is started or of its script, or the last parts of its path.
    pub name: String,
    /// Where its link listens, on loopback.
    pub port: u16,
    /// It is never run, so it need not exist.
    pub is_stub: bool,
    /// Its link answers some of its runs, and so must see those that it starts itself too.
    pub is_partly_stubbed: bool,
}
