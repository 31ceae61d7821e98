//! Internal to atmostonce: everything that is specific to Linux, and all `unsafe` code.
//!
//! ```text
//! harness ─┬─ nursery                      this executable, started again, once; it forks the keepers
//!          ├─ keeper ── command ── ...     one for each command; it adopts orphans, so it knows every descendant
//!          └─ keeper                       a janitor: no command until the harness is gone
//! ```
//!
//! Each keeper holds one end of a socket. When the harness's end closes, as it does however the harness dies, the
//! keeper kills what it keeps.
#![allow(unsafe_code)]

mod clock;
mod daemon;
mod event_loop;
mod files;
mod janitor;
mod keeper;
mod leash;
mod limits;
mod message;
mod nursery;
mod port;
mod probe;
mod run;
mod script_port;
mod sockets;
mod stat;
mod tree;
mod undo;

// `build.rs` compiles it. It is named here so that rustfmt finds it.
#[cfg(any())]
#[path = "../shim/lib.rs"]
mod shim;

pub use clock::{Clock, Quiet, Skip, Sleep, SleepSampler};
pub use daemon::Daemon;
pub use event_loop::deaf_loop_wait;
pub use files::{FileCall, tracing_works};
pub use janitor::Janitor;
pub use limits::raise_file_limit;
pub use message::{Exit, FileOperation, Launch};
pub use nursery::serve_if_keeper;
pub use port::Port;
pub use probe::{OwnThread, Probe, are_asleep};
pub use run::{Output, Run, Signal};
pub use script_port::{SCRIPT_VARIABLE, script_address};
pub use sockets::cork;
pub use tree::Process;
pub use undo::UndoLog;
