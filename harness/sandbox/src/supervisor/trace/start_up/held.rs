//! A process that is held for good just before a call, and is made to fork. Each fork gets what a
//! new process has of its own, and then makes that call.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};

use libc::c_long;
use nix::errno::Errno;
use nix::sys::signal::{SIGKILL, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpid, setpgid};

use crate::supervisor::trace::tracee::{Syscall, Tracee};
use crate::tree;

/// So far below the stack pointer there is nothing that a signal would not overwrite.
const BELOW_THE_STACK: u64 = 256;

/// What the C library has told the kernel of its first thread. A fork forgets it.
#[derive(Clone, Copy, Default)]
pub(super) struct ThreadRecord {
    /// Where the library keeps the thread's id.
    pub id_at: u64,
    pub robust_list: [u64; 2],
}

impl ThreadRecord {
    pub fn is_of(self, tracee: Tracee) -> bool {
        let id = tracee.read(self.id_at, 4);
        id.is_ok_and(|id| id == tracee.0.to_ne_bytes()) && self.robust_list[0] != 0
    }
}

/// A thread that is stopped before this call, as it is again after each that it is made to make.
#[derive(Clone, Copy)]
struct Stopped(Tracee, Syscall);

pub(in crate::supervisor) struct Held {
    process: Stopped,
    thread: ThreadRecord,
    printed: Vec<u8>,
}

impl Held {
    pub(super) fn new(
        tracee: Tracee,
        call: Syscall,
        thread: ThreadRecord,
        printed: Vec<u8>,
    ) -> Held {
        Held {
            process: Stopped(tracee, call),
            thread,
            printed,
        }
    }

    pub fn pid(&self) -> i32 {
        self.process.0.0
    }

    /// Whether nothing is left of its copies. A subreaper with no child has no descendant.
    pub fn is_only_child(&self) -> bool {
        let supervisor = getpid().as_raw();
        let children = tree::children_of_thread(supervisor, supervisor);
        children.iter().all(|child| *child == self.pid())
    }

    /// Starts a copy as the supervisor's child, in a group of its own. All that it prints goes to
    /// `output`, from the beginning.
    pub fn fork(&self, output: OwnedFd) -> io::Result<Pid> {
        let mut output = File::from(output);
        output.write_all(&self.printed)?;
        let ThreadRecord { id_at, robust_list } = self.thread;
        let own_id = libc::CLONE_CHILD_SETTID | libc::CLONE_CHILD_CLEARTID;
        let flags = (libc::CLONE_PARENT | own_id | libc::SIGCHLD) as u64;
        // The two architectures take the address in different places.
        let pid = self
            .process
            .make(libc::SYS_clone, &[flags, 0, 0, id_at, id_at])?;
        let pid = Pid::from_raw(pid as i32);
        let copy = Stopped(Tracee(pid.as_raw()), self.process.1);
        waitpid(pid, Some(WaitPidFlag::__WALL))?;
        setpgid(pid, pid)?;
        copy.go_back()?;
        copy.make(libc::SYS_set_robust_list, &robust_list)?;
        copy.print_to(&output)?;
        copy.0.resume();
        Ok(pid)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let supervisor = getpid().as_raw();
        if tree::children_of_thread(supervisor, supervisor).contains(&self.pid()) {
            let _ = kill(Pid::from_raw(self.pid()), SIGKILL);
            let _ = waitpid(Pid::from_raw(self.pid()), Some(WaitPidFlag::__WALL));
        }
    }
}

impl Stopped {
    fn print_to(self, output: &File) -> io::Result<()> {
        let path = format!("/proc/{}/fd/{}\0", getpid(), output.as_raw_fd());
        let place = self.0.pointers()?.stack - BELOW_THE_STACK;
        self.0.write(place, path.as_bytes())?;
        let arguments = [libc::AT_FDCWD as u64, place, libc::O_WRONLY as u64];
        let fd = self.make(libc::SYS_openat, &arguments)?;
        self.make(libc::SYS_dup3, &[fd, 1])?;
        self.make(libc::SYS_dup3, &[fd, 2])?;
        self.make(libc::SYS_close, &[fd]).map(drop)
    }

    fn make(self, number: c_long, arguments: &[u64]) -> io::Result<u64> {
        let all = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        self.0.change_call(number, &all);
        self.step()?;
        let result = self.0.result()?;
        self.go_back()?;
        u64::try_from(result).map_err(|_| Errno::from_raw(-result as i32).into())
    }

    fn go_back(self) -> io::Result<()> {
        self.0.rewind(&self.1);
        self.step()
    }

    /// Runs it to the next start or end of a call. No handler sees that call, and no signal is let in.
    fn step(self) -> io::Result<()> {
        loop {
            self.0.run_and_stop_again();
            match waitpid(Pid::from_raw(self.0.0), Some(WaitPidFlag::__WALL))? {
                WaitStatus::PtraceSyscall(_) => return Ok(()),
                WaitStatus::PtraceEvent(..) | WaitStatus::Stopped(..) => {}
                _ => return Err(io::Error::other("the process to be copied was killed")),
            }
        }
    }
}
