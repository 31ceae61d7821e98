//! Whether commands and threads are doing anything.

use std::sync::Weak;

use nix::unistd::{getpid, gettid};

use crate::stat::Stat;
use crate::supervisor_handle::SupervisorHandle;
use crate::tree;

/// Names a command's processes. It may outlive the command, and then names none.
#[derive(Clone)]
pub struct Probe(pub(crate) Weak<SupervisorHandle>);

impl Probe {
    pub(crate) fn supervisor(&self) -> Option<i32> {
        self.0.upgrade()?.state().busy_supervisor()
    }

    /// A child of the supervisor that is none of the command's.
    pub(crate) fn template(&self) -> Option<i32> {
        self.0.upgrade()?.template
    }

    /// Ask this after reading the threads: one that was seen stopped has put its question by then.
    pub(crate) fn is_owed_an_answer(&self) -> bool {
        self.0
            .upgrade()
            .is_some_and(|handle| handle.is_owed_an_answer())
    }
}

/// Whether no thread of these commands is runnable or waits for a disk. Threads are read one after
/// another, so this is a sample and no proof.
pub fn are_asleep(probes: &[Probe]) -> bool {
    let mut processes = probes
        .iter()
        .filter_map(Probe::supervisor)
        .flat_map(tree::family);
    processes.all(|(pid, threads)| threads.into_iter().all(|tid| is_asleep(pid, tid)))
        && !probes.iter().any(Probe::is_owed_an_answer)
}

/// A thread of the harness itself.
#[derive(Clone, Copy)]
pub struct OwnThread(i32);

impl OwnThread {
    pub fn current() -> OwnThread {
        OwnThread(gettid().as_raw())
    }

    pub fn is_asleep(self) -> bool {
        is_asleep(getpid().as_raw(), self.0)
    }
}

/// A thread that cannot be read has just ended, which is activity too.
fn is_asleep(pid: i32, tid: i32) -> bool {
    let line = tree::read(&format!("/proc/{pid}/task/{tid}/stat"));
    line.as_deref()
        .and_then(Stat::parse)
        .is_some_and(|stat| stat.is_asleep())
}
