//! Internal to atmostonce: everything that is specific to Linux, and all `unsafe` code.
//!
//! ```text
//! harness ─┬─ fork server                   this executable, started again; forks supervisors
//!          ├─ supervisor ── command ── ...  adopts orphans, so it knows every descendant
//!          └─ supervisor                    a janitor: no command until the harness is gone
//! ```
//!
//! Each supervisor holds one end of a socket. When the harness's end closes, as it does however the
//! harness dies, the supervisor kills its descendants.
#![allow(unsafe_code)]

mod clock;
mod conflict;
mod daemon;
mod debugger;
mod event_loop;
mod files;
mod fork_server;
mod janitor;
mod launch;
mod limits;
mod machine;
mod message;
mod network;
mod port;
mod probe;
mod programs;
mod removal;
mod routing;
mod run;
mod script_port;
mod self_test;
mod sockets;
mod stat;
mod subscription;
mod supervisor;
mod supervisor_handle;
mod template;
mod terminal;
mod test_client;
mod tree;
mod view;

// `build.rs` compiles it. It is named here so that rustfmt finds it.
#[cfg(any())]
#[path = "../shim/lib.rs"]
mod shim;

pub use clock::{
    Clock, PausedClock, Quiet, Request, ServerClock, Skip, Sleep, SleepSampler, Stride, Timeouts,
};
pub use conflict::{Conflict, ConflictKind};
pub use daemon::Daemon;
pub use debugger::{has_inspector, is_stopped_in_debugger};
pub use event_loop::deaf_loop_wait;
pub use files::FileCall;
pub use fork_server::serve_if_supervisor;
pub use janitor::Janitor;
pub use launch::Launch;
pub use limits::raise_file_limit;
pub use message::{Exit, FileOperation, Listener, Moment};
pub use network::{Access, Destination, Host, Network};
pub use port::Port;
pub use probe::{OwnThread, Probe, are_asleep};
pub use programs::{InterceptedProgram, MOST_PROGRAMS, StandIn, StandardStream};
pub use run::{Output, Run, Signal};
pub use script_port::{SCRIPT_VARIABLE, script_address};
pub use self_test::{sandbox_works, tracing_works};
pub use sockets::cork;
pub use template::Template;
pub use terminal::Terminal;
pub use tree::Process;
pub use view::{FrozenView, Layout, Mark, Substitute, View};
