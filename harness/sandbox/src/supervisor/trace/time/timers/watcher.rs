//! Starts the thread that watches a process's timers. Only a thread of the process can set them,
//! and all of the program's own may be in waits that the tracer never sees.
//!
//! The watcher runs the stub and nothing else, with every signal blocked. So it needs no stack, and
//! the program's runtime never meets it.

use libc::{CLONE_FILES, CLONE_FS, CLONE_SIGHAND, CLONE_SYSVSEM, CLONE_THREAD, CLONE_VM};

use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::handler::Step;
use crate::supervisor::trace::time::code;
use crate::supervisor::trace::time::injection::substitute;
use crate::supervisor::trace::tracee::{INTERRUPTED, Pointers};

const THREAD: i32 =
    CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
/// The new thread is traced, but its parent makes no stop to say so.
const QUIETLY_TRACED: i32 = libc::CLONE_PTRACE | libc::CLONE_UNTRACED;

#[derive(Clone, Copy, Default)]
pub(super) enum Watcher {
    #[default]
    Absent,
    /// The stub is at this address.
    Mapped(u64),
    /// The new thread inherits its parent's place and signal mask. These are the parent's own.
    Cloning {
        stub: u64,
        pointers: Pointers,
        mask: u64,
    },
    Running,
    Failed,
}

impl Watcher {
    /// The next call towards a running watcher, if there is any to make.
    pub fn next(&mut self, call: &mut Call) -> Option<Step> {
        match *self {
            Watcher::Absent => {
                let access = (libc::PROT_READ | libc::PROT_EXEC) as u64;
                let kind = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
                let arguments = [0, code::stub().len() as u64, access, kind, u64::MAX, 0];
                Some(substitute(call, libc::SYS_mmap, &arguments))
            }
            Watcher::Mapped(stub) => {
                let pointers = call.tracee.pointers().ok()?;
                let mask = call.tracee.swap_signal_mask(u64::MAX).ok()?;
                call.tracee.set_pointers(Pointers {
                    instruction: stub,
                    ..pointers
                });
                *self = Watcher::Cloning {
                    stub,
                    pointers,
                    mask,
                };
                let flags = (THREAD | QUIETLY_TRACED) as u64;
                Some(substitute(call, libc::SYS_clone, &[flags]))
            }
            Watcher::Cloning { .. } | Watcher::Running | Watcher::Failed => None,
        }
    }

    /// Takes the result of the call from [`Watcher::next`].
    pub fn advance(&mut self, call: &Call) {
        let tracee = call.tracee;
        *self = match *self {
            Watcher::Absent => match u64::try_from(call.result) {
                Ok(stub) if tracee.patch(stub, code::stub()).is_ok() => Watcher::Mapped(stub),
                _ => Watcher::Failed,
            },
            Watcher::Cloning {
                stub,
                pointers,
                mask,
            } => {
                tracee.set_pointers(pointers);
                let _ = tracee.swap_signal_mask(mask);
                match call.result {
                    1.. => Watcher::Running,
                    error if INTERRUPTED.contains(&error) => Watcher::Mapped(stub),
                    _ => Watcher::Failed,
                }
            }
            other => other,
        };
    }
}
