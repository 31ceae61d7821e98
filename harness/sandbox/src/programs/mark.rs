//! Says of a process which real programs it is a part of, so that one which executes itself again,
//! or starts helpers of its own name, is one run.
//!
//! The mark must be inherited through a cleared environment, closed descriptors and a parent's
//! death, as a resource limit is. Linux has not enforced the one on file locks since 2.4. Each
//! program clears one bit of "unlimited".

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};

use crate::tree;

/// The bits that marks may clear.
pub const MOST_PROGRAMS: usize = 32;

/// Marks this process, and all that it starts.
pub(super) fn set(index: usize) -> nix::Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_LOCKS)?;
    let marks = if is_a_mark(soft) { soft } else { RLIM_INFINITY };
    setrlimit(Resource::RLIMIT_LOCKS, marks & !(1 << index), hard)
}

pub(crate) fn is_set(tid: i32, index: usize) -> bool {
    let limits = tree::read(&format!("/proc/{tid}/limits")).unwrap_or_default();
    let line = limits
        .lines()
        .find_map(|it| it.strip_prefix("Max file locks"));
    let soft = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
    soft.is_some_and(|soft| has(soft, index))
}

pub(super) fn is_set_here(index: usize) -> bool {
    getrlimit(Resource::RLIMIT_LOCKS).is_ok_and(|(soft, _)| has(soft, index))
}

fn has(limit: u64, index: usize) -> bool {
    is_a_mark(limit) && limit & (1 << index) == 0
}

fn is_a_mark(limit: u64) -> bool {
    !limit >> MOST_PROGRAMS == 0
}
