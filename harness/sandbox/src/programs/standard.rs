//! A go-between's own standard streams, which are its caller's pipes or files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// It has no buffer, and it blocks even if the caller has made its end non-blocking.
#[derive(Clone, Copy)]
pub enum StandardStream {
    Input = 0,
    Output = 1,
    Error = 2,
}

impl StandardStream {
    /// Lets go of the caller's end, as a program does that closes it.
    pub fn release(self) {
        if let Ok(nothing) = File::options().read(true).write(true).open("/dev/null") {
            // SAFETY: the number stays open, and nothing owns it.
            unsafe { libc::dup2(nothing.as_raw_fd(), self as RawFd) };
        }
    }

    pub fn is_pipe_or_socket(self) -> bool {
        let kind = self.of(std::process::id()).map(|file| file.file_type());
        kind.is_ok_and(|kind| kind.is_fifo() || kind.is_socket())
    }

    /// Whether it has something to give or take, and is not also this other process's.
    pub fn is_apart_from(self, pid: u32) -> bool {
        let identity = |file: &fs::Metadata| (file.dev(), file.ino());
        self.of(std::process::id()).is_ok_and(|own| {
            let is_shared = self.of(pid).is_ok_and(|it| identity(&it) == identity(&own));
            !is_shared && !own.file_type().is_char_device()
        })
    }

    fn of(self, pid: u32) -> io::Result<fs::Metadata> {
        fs::metadata(format!("/proc/{pid}/fd/{}", self as RawFd))
    }

    fn when_ready(
        self,
        event: PollFlags,
        mut call: impl FnMut(BorrowedFd) -> nix::Result<usize>,
    ) -> io::Result<usize> {
        // SAFETY: Rust opens the standard streams before `main`, and `release` never closes one.
        let fd = unsafe { BorrowedFd::borrow_raw(self as RawFd) };
        loop {
            match call(fd) {
                Err(Errno::EAGAIN) => drop(poll(&mut [PollFd::new(fd, event)], PollTimeout::NONE)),
                result => return Ok(result?),
            }
        }
    }
}

impl Read for StandardStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::POLLIN, |fd| nix::unistd::read(fd, buffer))
    }
}

impl Write for StandardStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::POLLOUT, |fd| nix::unistd::write(fd, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
