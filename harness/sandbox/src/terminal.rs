//! The user's terminal, lent to the programs of a replay so that a debugger can use it.
//!
//! Programs read the terminal itself. They are in other sessions, so job control does not stop
//! them, and Ctrl-C still goes to the harness. They write to a pseudo-terminal, since the harness
//! must see their output, and line editors work only if that is a terminal too.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

pub struct Terminal {
    path: PathBuf,
    settings: libc::termios,
}

impl Terminal {
    /// The terminal that the harness reads and writes, if programs can be given it.
    pub fn own() -> Option<Terminal> {
        // SAFETY: neither call takes a pointer.
        let (foreground, own) = unsafe { (libc::tcgetpgrp(libc::STDIN_FILENO), libc::getpgrp()) };
        let is_in_background = foreground > 0 && foreground != own;
        if is_in_background || !io::stdout().is_terminal() {
            return None;
        }
        let settings = settings_of(libc::STDIN_FILENO).ok()?;
        let path = fs::read_link("/proc/self/fd/0").ok()?;
        // That name means nothing in another session.
        (path != Path::new("/dev/tty") && open(&path, 0).is_ok())
            .then_some(Terminal { path, settings })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// A program that is killed at its prompt leaves the terminal with no echo.
impl Drop for Terminal {
    fn drop(&mut self) {
        // SAFETY: the settings outlive the call.
        unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &self.settings) };
    }
}

pub(crate) fn open(path: &Path, flags: i32) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true);
    options.custom_flags(libc::O_NOCTTY | flags).open(path)
}

/// A pseudo-terminal of the user's size that passes bytes as they are: the end to read, which does
/// not block, and the end to write.
pub(crate) fn output_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let reader = open(Path::new("/dev/ptmx"), libc::O_NONBLOCK)?;
    let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
    // SAFETY: neither call takes a pointer, and nothing else owns the new descriptor.
    let writer = unsafe {
        Errno::result(libc::unlockpt(reader.as_raw_fd()))?;
        let peer = libc::ioctl(reader.as_raw_fd(), libc::TIOCGPTPEER, flags);
        OwnedFd::from_raw_fd(Errno::result(peer)?)
    };
    let mut settings = settings_of(writer.as_raw_fd())?;
    settings.c_oflag &= !libc::OPOST;
    let mut size = MaybeUninit::<libc::winsize>::zeroed();
    // SAFETY: each pointer is to the type that its call expects, and outlives the call.
    unsafe {
        libc::tcsetattr(writer.as_raw_fd(), libc::TCSANOW, &settings);
        libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, size.as_mut_ptr());
        libc::ioctl(writer.as_raw_fd(), libc::TIOCSWINSZ, size.as_ptr());
    }
    Ok((reader.into(), writer))
}

fn settings_of(terminal: RawFd) -> io::Result<libc::termios> {
    let mut settings = MaybeUninit::zeroed();
    // SAFETY: all zeros is a valid `termios`, and the pointer outlives the call.
    unsafe {
        Errno::result(libc::tcgetattr(terminal, settings.as_mut_ptr()))?;
        Ok(settings.assume_init())
    }
}
