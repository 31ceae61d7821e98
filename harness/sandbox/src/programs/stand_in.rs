//! Has a go-between pass for the program that its caller started: it takes that program's name and
//! signals, runs it as it would have been run, and ends as it did.
//!
//! None of its waits has a time limit, so to the trial's clock it is asleep.

use std::ffi::CString;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::sys::prctl;
use nix::sys::signal::{self, SigHandler, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpid, getppid};

use super::handover::{Handover, VARIABLE};
use super::mark;
use crate::message::Exit;
use crate::tree;

/// The signals that a caller may send to its child, and that can be caught.
const FORWARDED: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];

#[derive(Default)]
struct RealProgram {
    /// While it runs.
    pid: Option<Pid>,
    was_signalled: bool,
}

pub struct StandIn {
    handover: Handover,
    caller: Pid,
    /// The signals that were blocked, and the further descriptors that were open, at the start.
    mask: SigSet,
    inherited: Vec<RawFd>,
    program: Mutex<RealProgram>,
}

impl StandIn {
    /// `None` unless this process was started as a go-between. Call it before any thread starts.
    pub fn take_over() -> Option<io::Result<&'static StandIn>> {
        let handover = Handover::decode(&std::env::var_os(VARIABLE)?)?;
        Some(StandIn::start(handover))
    }

    fn start(handover: Handover) -> io::Result<&'static StandIn> {
        let name = handover.path.file_name().unwrap_or_default();
        prctl::set_name(&CString::new(name.as_bytes())?)?;
        // SAFETY: the default action is not a handler. If it were ignored, the exit would be lost.
        unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let mut inherited = tree::numbered_entries("/proc/self/fd");
        // SAFETY: the call takes no pointer, and fails for a number that is not open.
        inherited.retain(|fd| *fd > 2 && unsafe { libc::fcntl(*fd, libc::F_GETFD) } == 0);
        let mask = SigSet::thread_get_mask()?;
        let caught: SigSet = (FORWARDED.into_iter().filter(|it| !mask.contains(*it))).collect();
        caught.thread_block()?;
        let signals = SignalFd::with_flags(&caught, SfdFlags::SFD_CLOEXEC)?;
        // A job's own command has no caller but the supervisor.
        let parent = Some(getppid()).filter(|parent| parent.as_raw() != handover.supervisor);
        let stand_in = &*Box::leak(Box::new(StandIn {
            handover,
            caller: parent.unwrap_or(getpid()),
            mask,
            inherited,
            program: Mutex::default(),
        }));
        std::thread::Builder::new().spawn(move || stand_in.take_signals(&signals))?;
        Ok(stand_in)
    }

    pub fn port(&self) -> u16 {
        self.handover.port
    }

    pub fn caller(&self) -> u32 {
        self.caller.as_raw().cast_unsigned()
    }

    /// Whether a run of the same program has led to this one.
    pub fn is_nested(&self) -> bool {
        mark::is_set_here(self.handover.index)
    }

    pub fn path(&self) -> &Path {
        &self.handover.path
    }

    /// What follows the name of the program or the script.
    pub fn arguments(&self) -> Vec<String> {
        let own = std::env::args_os().skip(self.handover.first_argument);
        own.map(|word| word.to_string_lossy().into()).collect()
    }

    /// Starts the real program, with these as its standard streams. It is killed when the calling
    /// thread ends, so call this once, on the main thread.
    pub fn run(&self, [input, output, errors]: [Stdio; 3]) -> io::Result<Child> {
        // A bare name would be looked for on the `PATH`.
        let is_bare = !self.path().as_os_str().as_bytes().contains(&b'/');
        let mut command = Command::new(Path::new(if is_bare { "." } else { "" }).join(self.path()));
        let mut words = std::env::args_os();
        command.arg0(words.next().unwrap_or_default()).args(words);
        command.stdin(input).stdout(output).stderr(errors);
        command.env_remove(VARIABLE);
        let (own, mask, index) = (getpid(), self.mask, self.handover.index);
        let prepare = move || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            if getppid() != own {
                return Err(io::ErrorKind::Interrupted.into());
            }
            mark::set(index)?;
            Ok(mask.thread_set_mask()?)
        };
        // SAFETY: `prepare` only makes system calls.
        unsafe { command.pre_exec(prepare) };
        let mut program = self.program();
        let child = command.spawn()?;
        program.pid = Some(Pid::from_raw(child.id().cast_signed()));
        for fd in &self.inherited {
            // SAFETY: nothing in this process owns it. A copy would hide the program's close.
            unsafe { libc::close(*fd) };
        }
        Ok(child)
    }

    /// How the real program ended, and whether this process was signalled while it ran.
    pub fn wait(&self, mut child: Child) -> io::Result<(Exit, bool)> {
        let status = child.wait()?;
        let mut program = self.program();
        program.pid = None;
        let code = Exit::Code(status.code().unwrap_or_default());
        let exit = status.signal().map_or(code, Exit::Signal);
        Ok((exit, program.was_signalled))
    }

    pub fn exit(&self, exit: Exit) -> ! {
        let code = match exit {
            Exit::Code(code) => code,
            Exit::Signal(number) => {
                let _ = SigSet::all().thread_unblock();
                // SAFETY: the default action is not a handler, and neither call takes a pointer.
                unsafe {
                    libc::signal(number, libc::SIG_DFL);
                    libc::raise(number);
                }
                128 + number
            }
        };
        std::process::exit(code)
    }

    fn take_signals(&self, signals: &SignalFd) {
        loop {
            let Ok(Some(info)) = signals.read_signal() else {
                continue;
            };
            let Ok(signal) = Signal::try_from(info.ssi_signo.cast_signed()) else {
                continue;
            };
            let mut program = self.program();
            program.was_signalled = true;
            match program.pid {
                // The harness signals the whole group, so the program has this one already.
                Some(_) if info.ssi_pid.cast_signed() == self.handover.harness => {}
                Some(pid) => drop(signal::kill(pid, signal)),
                // It has its usual effect, unless the caller had it ignored.
                None => {
                    let only = SigSet::from(signal);
                    let _ = only.thread_unblock().and_then(|()| signal::raise(signal));
                    let _ = only.thread_block();
                }
            }
        }
    }

    fn program(&self) -> MutexGuard<'_, RealProgram> {
        self.program.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
