//! What a tracee's descriptor is open on, and how to move it to the view's own copy of that file.
//!
//! A descriptor that was opened only for reading is on the user's file. It can still change that
//! file's mode or take a lock on it, so the thread is first made to open the copy in its place.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::c_long;
use nix::errno::Errno;

use crate::stat::Stat;
use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::handler::Leave;
use crate::supervisor::trace::tracee::{Syscall, Tracee};
use crate::tree;
use crate::view::{Node, Overlay, resolve};

pub(super) struct Descriptor {
    tracee: Tracee,
    fd: i32,
    /// As the kernel knows it.
    pub real: PathBuf,
}

impl Descriptor {
    pub fn of(tracee: Tracee, fd: i32) -> io::Result<Descriptor> {
        match std::fs::read_link(format!("/proc/{}/fd/{fd}", tracee.0)) {
            Ok(real) => Ok(Descriptor { tracee, fd, real }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Errno::EBADF.into()),
            Err(error) => Err(error),
        }
    }

    /// What its path names in the view now. `None` for a pipe or the like, or a file that is gone.
    pub fn node(&self, overlay: &mut Overlay) -> nix::Result<Option<Node>> {
        let is_gone = || self.real.symlink_metadata().is_err();
        let text = self.real.as_os_str().as_bytes();
        if self.real.is_relative() || (text.ends_with(b" (deleted)") && is_gone()) {
            return Ok(None);
        }
        let found = resolve(overlay, self.tracee.0, libc::AT_FDCWD, &self.real, false)?;
        Ok(Some(found.node))
    }

    pub fn position(&self) -> nix::Result<u64> {
        self.field("pos:", 10)
    }

    /// Whether the parent seems to have handed it down, as a shell does to `flock 9`. A lock must
    /// then outlive this process, which it would not on a descriptor that was opened anew.
    pub fn is_inherited(&self) -> bool {
        let line = tree::read(&format!("/proc/{}/stat", self.tracee.0)).unwrap_or_default();
        let parent = Stat::parse(&line).and_then(|stat| stat.parent());
        let theirs = parent.and_then(|parent| Descriptor::of(Tracee(parent), self.fd).ok());
        theirs.is_some_and(|theirs| theirs.real == self.real)
    }

    fn field(&self, name: &str, radix: u32) -> nix::Result<u64> {
        let info = tree::read(&format!("/proc/{}/fdinfo/{}", self.tracee.0, self.fd));
        let info = info.ok_or(Errno::EBADF)?;
        let value = info.lines().find_map(|line| line.strip_prefix(name));
        u64::from_str_radix(value.unwrap_or_default().trim(), radix).or(Err(Errno::EBADF))
    }
}

/// A thread that is making these calls ahead of its own: `openat`, `lseek`, `dup3`, `close`.
pub(super) struct Reopening {
    pub tracee: Tracee,
    syscall: Syscall,
    fd: u64,
    position: u64,
    close_on_exec: u64,
    /// Last first. It is empty until the copy is open.
    calls: Vec<(c_long, [u64; 3])>,
}

impl Reopening {
    /// Turns the call into the first of the four.
    pub fn start(call: &mut Call, descriptor: &Descriptor, copy: &Path) -> io::Result<Reopening> {
        let flags = descriptor.field("flags:", 8)?;
        let close_on_exec = libc::O_CLOEXEC as u64;
        let path = call.scratch(&[copy.as_os_str().as_bytes(), b"\0"].concat())?;
        let reopening = Reopening {
            tracee: call.tracee,
            syscall: call.original,
            fd: descriptor.fd as u64,
            position: descriptor.position()?,
            close_on_exec: flags & close_on_exec,
            calls: Vec::new(),
        };
        call.number = libc::SYS_openat;
        call.arguments = [libc::AT_FDCWD as u64, path, flags | close_on_exec, 0, 0, 0];
        Ok(reopening)
    }

    /// A signal handler may make other calls in between.
    pub fn is_for(&self, call: &Call) -> bool {
        self.tracee == call.tracee && self.syscall == call.original
    }

    pub fn is_over(&self) -> bool {
        self.calls.is_empty()
    }

    /// Turns the call into the next of the four.
    pub fn enter(&self, call: &mut Call) {
        if let Some(&(number, [first, second, third])) = self.calls.last() {
            call.number = number;
            call.arguments = [first, second, third, 0, 0, 0];
        }
    }

    /// If the copy cannot be opened, the thread's own call fails with that error.
    pub fn leave(&mut self, call: &Call) -> Leave {
        if self.calls.pop().is_none() {
            let Ok(copy) = u64::try_from(call.result) else {
                return Leave::Continue;
            };
            self.calls = vec![
                (libc::SYS_close, [copy, 0, 0]),
                (libc::SYS_dup3, [copy, self.fd, self.close_on_exec]),
                (
                    libc::SYS_lseek,
                    [copy, self.position, libc::SEEK_SET as u64],
                ),
            ];
        }
        Leave::CallAgain
    }
}
