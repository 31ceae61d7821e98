//! A system call as handlers see and change it. The program's own buffers are never written to: a
//! changed argument points at scratch memory, and the registers are put back afterwards.

use std::cell::RefCell;
use std::ffi::OsString;
use std::ops::Range;

use libc::c_long;
use nix::errno::Errno;

use super::tracee::{Syscall, Tracee};

pub(super) struct Call {
    pub tracee: Tracee,
    /// As the program made it.
    pub original: Syscall,
    pub number: c_long,
    pub arguments: [u64; 6],
    /// Once the call has been made. An error is a negated number.
    pub result: i64,
    /// What is left of the thread's scratch memory.
    free: Range<u64>,
    /// The path that was read last, and its address. Several handlers want the same one.
    path: RefCell<Option<(u64, OsString)>>,
}

impl Call {
    pub fn new(tracee: Tracee, original: Syscall, scratch: Range<u64>) -> Call {
        Call {
            tracee,
            original,
            number: original.number,
            arguments: original.arguments,
            result: 0,
            free: scratch,
            path: RefCell::default(),
        }
    }

    pub fn is_changed(&self) -> bool {
        self.number != self.original.number || self.arguments != self.original.arguments
    }

    /// The path that this argument points at.
    pub fn path(&self, argument: usize) -> Option<OsString> {
        let address = self.arguments[argument];
        let mut last = self.path.borrow_mut();
        if last.as_ref().is_none_or(|(known, _)| *known != address) {
            *last = Some((address, self.tracee.path_at(address)?));
        }
        last.as_ref().map(|(_, path)| path.clone())
    }

    /// Copies the bytes into the tracee, where they stay until the call returns.
    pub fn scratch(&mut self, bytes: &[u8]) -> nix::Result<u64> {
        let address = self.free.start;
        let end = address + (bytes.len() as u64).next_multiple_of(8);
        if end > self.free.end {
            return Err(Errno::ENOMEM);
        }
        self.tracee.write(address, bytes)?;
        self.free.start = end;
        Ok(address)
    }

    /// Points an argument at a copy of the bytes.
    pub fn replace(&mut self, argument: usize, bytes: &[u8]) -> nix::Result<()> {
        self.arguments[argument] = self.scratch(bytes)?;
        Ok(())
    }
}
