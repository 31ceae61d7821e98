//! Memory of the tracer's own in each traced thread, which the thread is made to map.
//!
//! The space below the stack pointer will not do: a goroutine's stack may end a few hundred bytes
//! on.

use std::collections::HashMap;
use std::ops::Range;

use super::tracee::Tracee;
use crate::tree;

const SIZE: u64 = 64 * 1024;

/// The arguments of the `mmap` that makes one area.
pub(super) const MAPPING: [u64; 6] = [
    0,
    SIZE,
    (libc::PROT_READ | libc::PROT_WRITE) as u64,
    (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64,
    u64::MAX,
    0,
];

#[derive(Default)]
pub(super) struct Scratch {
    /// Each thread's process, and its area.
    taken: HashMap<Tracee, (i32, u64)>,
    /// By process, the areas of threads that have ended.
    spare: HashMap<i32, Vec<u64>>,
}

impl Scratch {
    /// `None` if the thread must map one first.
    pub fn area_of(&mut self, tracee: Tracee) -> Option<Range<u64>> {
        if !self.taken.contains_key(&tracee) && !self.spare.is_empty() {
            let address = self.spare.get_mut(&tree::process_of(tracee.0))?.pop()?;
            self.mapped(tracee, address);
        }
        let &(_, address) = self.taken.get(&tracee)?;
        Some(address..address + SIZE)
    }

    pub fn mapped(&mut self, tracee: Tracee, address: u64) {
        let process = tree::process_of(tracee.0);
        self.taken.insert(tracee, (process, address));
    }

    /// A process's first thread is the last to be reported, and the one that `exec` is reported
    /// for. Either way, the memory is gone.
    pub fn ended(&mut self, tracee: Tracee) {
        if let Some((process, address)) = self.taken.remove(&tracee) {
            self.spare.entry(process).or_default().push(address);
        }
        self.spare.remove(&tracee.0);
        self.taken.retain(|_, (process, _)| *process != tracee.0);
    }
}
