//! The tracer, which is part of a supervisor. A seccomp filter stops the command's threads at
//! chosen system calls, and each stopped call passes through the handlers that want it.
//!
//! ```text
//! stop ── enter, enter, ... ── the call is made, or skipped ── ..., leave, leave ── resume
//! ```
//!
//! A handler may hold the thread at either end, until the harness has answered.

mod call;
mod conflicts;
mod filter;
mod handler;
mod hidden_timers;
mod network;
mod paths;
mod points;
mod programs;
mod scratch;
mod start_up;
mod time;
mod tracee;
mod view;

use std::collections::{HashMap, HashSet};
use std::io;

use libc::c_long;
use nix::errno::Errno;
use nix::unistd::{Pid, getpgid};

use self::call::Call;
use self::filter::When;
use self::handler::{Handler, Leave, Step};
use self::scratch::Scratch;
pub(super) use self::start_up::Held;
use self::start_up::StartUp;
use self::tracee::{Syscall, Tracee};
use crate::message::{News, Order, Outbox, Start};
use crate::tree;

/// With `PTRACE_O_TRACESYSGOOD`.
const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;

const IS_32_BIT: &str = "makes 32-bit system calls. Use a 64-bit build of it";
const IS_HIDDEN: &str = "is hidden from its tracer, as a program is that changes its user. Run \
    atmostonce as root, and in a container with --cap-add SYS_PTRACE";

/// The arguments of `prctl`. A program that has turned off core dumps, or whose file cannot be
/// read, is hidden from its tracer until it makes this call.
const BECOME_DUMPABLE: [u64; 6] = [libc::PR_SET_DUMPABLE as u64, 1, 0, 0, 0, 0];

/// In the order in which they see a call.
fn handlers(start: &Start) -> Vec<Box<dyn Handler>> {
    let mut handlers: Vec<Box<dyn Handler>> = Vec::new();
    if let Some(spec) = &start.view {
        if !start.programs.is_empty() {
            handlers.push(Box::new(programs::Programs::new(&start.programs, spec)));
        }
        handlers.push(Box::new(view::FileView::new(spec)));
    }
    if start.is_captured {
        handlers.push(Box::new(network::Capture::default()));
        handlers.push(Box::new(conflicts::Conflicts));
        handlers.push(Box::new(hidden_timers::HiddenTimers::default()));
    }
    if !start.watch.is_empty() {
        handlers.push(Box::new(points::FilePoints::new(start)));
    }
    // It comes first, so that the others see a call only once it is really to be made. The clock
    // alone is no reason to trace a command.
    if !handlers.is_empty()
        && let Some(time) = time::Time::new(start)
    {
        handlers.insert(0, Box::new(time));
    }
    handlers
}

struct Registered {
    handler: Box<dyn Handler>,
    wanted: Vec<(c_long, When)>,
}

impl Registered {
    fn wants(&self, tracee: Tracee, number: c_long, arguments: &[u64; 6]) -> bool {
        let mut wanted = self.wanted.iter();
        wanted.any(|(wanted, when)| *wanted == number && when.holds(arguments))
            || self.handler.follows(tracee, number, arguments)
    }
}

/// A call that the tracer is not done with.
struct OpenCall {
    call: Call,
    phase: Phase,
    /// The handlers that have yet to see the result.
    awaiting: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Held by this handler.
    Entering(usize),
    /// The thread maps its scratch memory, and then makes its own call again.
    Mapping,
    /// Likewise, for some other call that must come first.
    Preparing,
    Running,
    /// Held by the last of those that await the result.
    Leaving,
}

pub(super) struct Tracer {
    handlers: Vec<Registered>,
    open: HashMap<Tracee, OpenCall>,
    scratch: Scratch,
    /// Hidden threads that have been made to show themselves, until their next call.
    revealed: HashSet<Tracee>,
    start_up: Option<StartUp>,
}

impl Tracer {
    pub fn new(start: &Start) -> Tracer {
        let register = |handler: Box<dyn Handler>| Registered {
            wanted: handler.wanted(),
            handler,
        };
        Tracer {
            handlers: handlers(start).into_iter().map(register).collect(),
            open: HashMap::new(),
            scratch: Scratch::default(),
            revealed: HashSet::new(),
            start_up: StartUp::new(start),
        }
    }

    pub fn is_needed(&self) -> bool {
        !self.handlers.is_empty()
    }

    /// The command, once it is held to be a template.
    pub fn take_held(&mut self) -> Option<Held> {
        self.start_up.as_mut()?.held.take()
    }

    pub fn seize(child: Pid) -> io::Result<()> {
        let seized = Tracee(child.as_raw()).seize();
        seized.map_err(|error| refused("ptrace", &error.into()))
    }

    /// Called in the child, once it has been seized.
    pub fn install_filter(&self) -> io::Result<()> {
        let mut wanted = vec![(libc::SYS_io_uring_setup, When::Always)];
        wanted.extend(self.handlers.iter().flat_map(|handler| &handler.wanted));
        filter::install(&wanted).map_err(|error| refused("seccomp", &error))
    }

    pub fn stopped(&mut self, tid: i32, status: i32, outbox: &mut Outbox) {
        let tracee = Tracee(tid);
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, SYSCALL_STOP) => match &mut self.start_up {
                Some(start_up) if tracee.is_before_a_call() => start_up.enter(tracee, outbox),
                _ => self.returned(tracee, outbox),
            },
            (0, signal) if self.swallows(tracee, signal) => tracee.resume(),
            (0, signal) => tracee.deliver(signal),
            (libc::PTRACE_EVENT_SECCOMP, _) => self.called(tracee, outbox),
            (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => tracee.stay_stopped(),
            (libc::PTRACE_EVENT_EXEC, _) => {
                self.ended(tid, outbox);
                for registered in &mut self.handlers {
                    registered.handler.executed(tracee, outbox);
                }
                if let Some(start_up) = &mut self.start_up {
                    start_up.executed(tracee);
                }
                tracee.resume();
            }
            _ => tracee.resume(),
        }
    }

    pub fn ended(&mut self, tid: i32, outbox: &mut Outbox) {
        let tracee = Tracee(tid);
        self.open.remove(&tracee);
        self.scratch.ended(tracee);
        self.revealed.remove(&tracee);
        for registered in &mut self.handlers {
            registered.handler.ended(tracee, outbox);
        }
    }

    /// Passes an order to the handlers, and goes on with the call that was waiting for it.
    pub fn obey(&mut self, order: &Order, outbox: &mut Outbox) {
        for index in 0..self.handlers.len() {
            let tracee = self.handlers[index].handler.obey(order);
            let Some(open) = tracee.and_then(|tracee| self.open.remove(&tracee)) else {
                continue;
            };
            match open.phase {
                Phase::Entering(holder) if holder == index => self.enter(open, index, outbox),
                Phase::Leaving if open.awaiting.last() == Some(&index) => self.leave(open, outbox),
                phase => self.keep(open, phase),
            }
        }
    }

    /// A thread that is stopped under ptrace takes no signal but SIGKILL, so SIGTERM needs its
    /// help. One that was held before its call comes back to it, if it lives.
    pub fn let_sigterm_in(&mut self, group: Pid, outbox: &mut Outbox) {
        let held = self.open.extract_if(|tracee, open| {
            matches!(open.phase, Phase::Entering(_) | Phase::Leaving)
                && getpgid(Some(Pid::from_raw(tracee.0))) == Ok(group)
        });
        for (tracee, mut open) in held.collect::<Vec<_>>() {
            // Another thread may have taken the group's signal, and not yet have brought the
            // process down.
            if tree::dies_of(tracee.0, libc::SIGTERM) {
                tree::signal_thread(tree::process_of(tracee.0), tracee.0, libc::SIGTERM);
            }
            if open.phase == Phase::Leaving {
                open.awaiting.pop();
                self.leave(open, outbox);
            } else {
                tracee.call_again(&open.call.original);
            }
        }
    }

    fn swallows(&self, tracee: Tracee, signal: i32) -> bool {
        let mut handlers = self.handlers.iter();
        handlers.any(|registered| registered.handler.swallows(tracee, signal))
    }

    fn called(&mut self, tracee: Tracee, outbox: &mut Outbox) {
        let syscall = match tracee.syscall() {
            Ok(syscall) if syscall.is_32_bit => return give_up(tracee, IS_32_BIT, outbox),
            // What goes through a ring makes no call to stop at. Its users fall back on plain
            // calls.
            Ok(syscall) if syscall.number != libc::SYS_io_uring_setup => syscall,
            // Where the kernel is too old to say, letting the call through would be a false pass.
            _ => return tracee.refuse(Errno::ENOSYS),
        };
        let mut open = OpenCall {
            call: Call::new(tracee, syscall, 0..0),
            phase: Phase::Entering(0),
            awaiting: Vec::new(),
        };
        let was_revealed = self.revealed.remove(&tracee);
        if tracee.hides_memory(&syscall) {
            if was_revealed {
                return give_up(tracee, IS_HIDDEN, outbox);
            }
            self.revealed.insert(tracee);
            return self.run_first(open, libc::SYS_prctl, &BECOME_DUMPABLE, Phase::Preparing);
        }
        if self.needs_scratch(tracee, &syscall) {
            let Some(area) = self.scratch.area_of(tracee) else {
                return self.run_first(open, libc::SYS_mmap, &scratch::MAPPING, Phase::Mapping);
            };
            open.call = Call::new(tracee, syscall, area);
        }
        self.enter(open, 0, outbox);
    }

    fn run_first(&mut self, open: OpenCall, number: c_long, arguments: &[u64; 6], phase: Phase) {
        open.call.tracee.change_call(number, arguments);
        open.call.tracee.run_and_stop_again();
        self.keep(open, phase);
    }

    fn needs_scratch(&self, tracee: Tracee, syscall: &Syscall) -> bool {
        self.handlers.iter().any(|registered| {
            registered.handler.needs_scratch()
                && registered.wants(tracee, syscall.number, &syscall.arguments)
        })
    }

    /// Takes the call through the handlers, from the one given.
    fn enter(&mut self, mut open: OpenCall, first: usize, outbox: &mut Outbox) {
        let tracee = open.call.tracee;
        for (index, registered) in self.handlers.iter_mut().enumerate().skip(first) {
            if !registered.wants(tracee, open.call.number, &open.call.arguments) {
                continue;
            }
            match registered.handler.enter(&mut open.call, outbox) {
                Step::Continue => {}
                Step::AwaitResult => open.awaiting.push(index),
                Step::Substitute => {
                    open.awaiting = vec![index];
                    break;
                }
                Step::Return(result) => {
                    open.call.result = result;
                    return self.leave(open, outbox);
                }
                Step::Hold => return self.keep(open, Phase::Entering(index)),
                Step::RunFirst(number, arguments) => {
                    return self.run_first(open, number, &arguments, Phase::Preparing);
                }
                Step::Hidden => return give_up(tracee, IS_HIDDEN, outbox),
            }
        }
        if open.call.is_changed() {
            tracee.change_call(open.call.number, &open.call.arguments);
        } else if open.awaiting.is_empty() {
            return tracee.resume();
        }
        tracee.run_and_stop_again();
        self.keep(open, Phase::Running);
    }

    fn returned(&mut self, tracee: Tracee, outbox: &mut Outbox) {
        let Some(mut open) = self.open.remove(&tracee) else {
            return tracee.resume();
        };
        let Ok(result) = tracee.result() else { return };
        match open.phase {
            Phase::Mapping if result >= 0 => {
                self.scratch.mapped(tracee, result as u64);
                tracee.call_again(&open.call.original);
            }
            Phase::Preparing if result >= 0 => tracee.call_again(&open.call.original),
            _ => {
                open.call.result = result;
                self.leave(open, outbox);
            }
        }
    }

    fn leave(&mut self, mut open: OpenCall, outbox: &mut Outbox) {
        while let Some(&index) = open.awaiting.last() {
            match self.handlers[index].handler.leave(&mut open.call, outbox) {
                Leave::Continue => {}
                Leave::Hold => return self.keep(open, Phase::Leaving),
                Leave::CallAgain => return open.call.tracee.call_again(&open.call.original),
            }
            open.awaiting.pop();
        }
        let call = open.call;
        call.tracee.finish_call(&call.original, call.result);
    }

    fn keep(&mut self, open: OpenCall, phase: Phase) {
        let tracee = open.call.tracee;
        self.open.insert(tracee, OpenCall { phase, ..open });
    }
}

fn refused(what: &str, error: &io::Error) -> io::Error {
    io::Error::other(format!("{what} is refused: {error}"))
}

/// The thread is left stopped, since its call may be one that a handler must see.
fn give_up(tracee: Tracee, why: &str, outbox: &mut Outbox) {
    // A thread that has been killed meanwhile hides nothing.
    if tracee.is_stopped() {
        outbox.push(&News::Unreadable(format!("`{}` {why}", tracee.name())));
    }
}
