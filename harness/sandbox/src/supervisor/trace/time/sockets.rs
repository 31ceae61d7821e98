//! Sockets: their time limits, and Nagle's algorithm, which would make a trial look idle with a
//! request in flight.
//!
//! Few programs set a limit, and Go never does. So reads and writes are stopped only from then on,
//! by one more filter.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::SeqCst;

use libc::{IPPROTO_TCP, SO_RCVTIMEO, SO_SNDTIMEO, SOL_SOCKET, TCP_NODELAY};

use super::Calls;
use super::injection::{add_filter, lend, substitute};
use super::trial_clock::{Layout, TrialClock};
use super::wait_calls::Ending;
use super::waits::Waits;
use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::filter::When::{Always, Equals};
use crate::supervisor::trace::handler::{Leave, Step};
use crate::supervisor::trace::tracee::Tracee;
use crate::{sockets, tree};

const ON: [u8; 4] = 1_i32.to_ne_bytes();

pub(super) const CALLS: Calls = &[
    (libc::SYS_connect, Always),
    (libc::SYS_listen, Always),
    (libc::SYS_setsockopt, Equals(2, TCP_NODELAY as u32)),
    (libc::SYS_setsockopt, Equals(2, SO_RCVTIMEO as u32)),
    (libc::SYS_setsockopt, Equals(2, SO_SNDTIMEO as u32)),
];

/// The calls that a socket's limits apply to.
pub(super) const LIMITED: Calls = &[
    (libc::SYS_accept, Always),
    (libc::SYS_accept4, Always),
    (libc::SYS_read, Always),
    (libc::SYS_readv, Always),
    (libc::SYS_recvfrom, Always),
    (libc::SYS_recvmsg, Always),
    (libc::SYS_write, Always),
    (libc::SYS_writev, Always),
    (libc::SYS_sendto, Always),
    (libc::SYS_sendmsg, Always),
];

/// Zero means none.
#[derive(Clone, Copy, Default)]
struct Limits {
    receive: i64,
    send: i64,
}

pub(super) struct Sockets {
    clock: TrialClock,
    /// By inode, so that they follow a socket through `dup` and `fork`.
    limits: HashMap<u64, Limits>,
    /// The processes that have been given the filter for [`LIMITED`].
    filtered: HashSet<i32>,
    /// The threads that are making a call in place of their own.
    substituting: HashSet<Tracee>,
    /// Those that have turned off Nagle's algorithm, and have yet to connect or listen.
    without_delay: HashSet<Tracee>,
}

impl Sockets {
    pub fn new(clock: TrialClock) -> Sockets {
        Sockets {
            clock,
            limits: HashMap::new(),
            filtered: HashSet::new(),
            substituting: HashSet::new(),
            without_delay: HashSet::new(),
        }
    }

    pub fn enter(&mut self, call: &mut Call, waits: &mut Waits) -> Step {
        let step = match call.number {
            libc::SYS_connect | libc::SYS_listen => self.send_at_once(call),
            libc::SYS_setsockopt => self.set_option(call),
            _ => self.transfer(call, waits),
        };
        if matches!(step, Step::Substitute) {
            self.substituting.insert(call.tracee);
        }
        step
    }

    pub fn leave(&mut self, call: &mut Call, waits: &mut Waits) -> Leave {
        if self.substituting.remove(&call.tracee) {
            if call.number == libc::SYS_seccomp {
                self.filtered.insert(tree::process_of(call.tracee.0));
            }
            return Leave::CallAgain;
        }
        waits.leave(call);
        let _ = match call.original.number {
            _ if call.result < 0 => None,
            libc::SYS_setsockopt => self.note_limit(call),
            libc::SYS_accept | libc::SYS_accept4 => self.inherit_limits(call),
            _ => None,
        };
        Leave::Continue
    }

    pub fn ended(&mut self, tracee: Tracee) {
        self.filtered.remove(&tracee.0);
        self.substituting.remove(&tracee);
        self.without_delay.remove(&tracee);
    }

    /// On any other socket than TCP's it fails, which does no harm.
    fn send_at_once(&mut self, call: &mut Call) -> Step {
        if self.without_delay.remove(&call.tracee) {
            return Step::Continue;
        }
        self.without_delay.insert(call.tracee);
        let fd = call.arguments[0];
        let arguments = [
            fd,
            IPPROTO_TCP as u64,
            TCP_NODELAY as u64,
            lend(call, &ON),
            4,
        ];
        substitute(call, libc::SYS_setsockopt, &arguments)
    }

    fn set_option(&mut self, call: &mut Call) -> Step {
        let [_, level, name, value, ..] = call.arguments;
        match (level as i32, name as i32) {
            (IPPROTO_TCP, TCP_NODELAY) if call.tracee.read(value, 4) == Ok(vec![0; 4]) => {
                call.arguments[3] = lend(call, &ON);
                Step::Continue
            }
            (SOL_SOCKET, SO_RCVTIMEO | SO_SNDTIMEO) => {
                if self.filtered.contains(&tree::process_of(call.tracee.0)) {
                    Step::AwaitResult
                } else {
                    add_filter(call, LIMITED)
                }
            }
            _ => Step::Continue,
        }
    }

    fn transfer(&mut self, call: &Call, waits: &mut Waits) -> Step {
        let Some(limits) = self.limits_of(call) else {
            return Step::Continue;
        };
        let length = match call.number {
            libc::SYS_write | libc::SYS_writev | libc::SYS_sendto | libc::SYS_sendmsg => {
                limits.send
            }
            _ => limits.receive,
        };
        let step = waits.begin(call, length, Ending::error(libc::EAGAIN));
        match call.number {
            libc::SYS_accept | libc::SYS_accept4 => Step::AwaitResult,
            _ => step,
        }
    }

    fn limits_of(&self, call: &Call) -> Option<Limits> {
        if self.limits.is_empty() {
            return None;
        }
        let socket = inode(call.tracee, call.original.arguments[0])?;
        self.limits.get(&socket).copied()
    }

    fn note_limit(&mut self, call: &Call) -> Option<()> {
        let [fd, _, name, value, ..] = call.original.arguments;
        let length = Layout::Timeval.read(call.tracee, value).unwrap_or(0);
        let limits = self.limits.entry(inode(call.tracee, fd)?).or_default();
        match name as i32 {
            SO_RCVTIMEO => limits.receive = length,
            _ => limits.send = length,
        }
        // A program under the shim may inherit the socket.
        self.clock.page.has_socket_limits.store(true, SeqCst);
        Some(())
    }

    fn inherit_limits(&mut self, call: &Call) -> Option<()> {
        let limits = self.limits_of(call)?;
        let accepted = inode(call.tracee, call.result as u64)?;
        self.limits.insert(accepted, limits);
        Some(())
    }
}

fn inode(tracee: Tracee, fd: u64) -> Option<u64> {
    sockets::inode_in(&tree::descriptor(tracee.0, fd as i32)?)
}
