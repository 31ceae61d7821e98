//! Whether a set of commands is doing anything.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Weak;

use crate::leash::Leash;
use crate::tree;

/// Names a command's processes to [`activity`]. It may outlive the command, and then names none.
#[derive(Clone)]
pub struct Probe(pub(crate) Weak<Leash>);

impl Probe {
    pub(crate) fn keeper(&self) -> Option<i32> {
        self.0.upgrade()?.state().keeper
    }
}

#[derive(PartialEq, Eq, Clone, Copy, Debug)]
pub enum Activity {
    /// A thread is runnable, or waits for a disk.
    Busy,
    /// The token covers every thread and how often it has been switched out. Two equal readings therefore show that
    /// nothing ran between them; one alone shows nothing, because threads are read one after another.
    Asleep(u64),
}

pub fn activity(probes: &[Probe]) -> Activity {
    let mut token = DefaultHasher::new();
    for (pid, threads) in probes.iter().filter_map(Probe::keeper).flat_map(tree::family) {
        for tid in threads {
            match switches_if_asleep(pid, tid) {
                Some(switches) => (tid, switches).hash(&mut token),
                None => return Activity::Busy,
            }
        }
    }
    Activity::Asleep(token.finish())
}

/// A thread that cannot be read has just ended, which is activity too.
pub(crate) fn switches_if_asleep(pid: i32, tid: i32) -> Option<u64> {
    let status = tree::read(&format!("/proc/{pid}/task/{tid}/status"))?;
    if !status.split_once("\nState:\t")?.1.starts_with(['S', 'T', 't', 'Z', 'I']) {
        return None;
    }
    let counts = status.lines().rev().filter_map(|line| line.split_once("voluntary_ctxt_switches:\t"));
    counts.take(2).map(|(_, count)| count.parse::<u64>().ok()).sum()
}
