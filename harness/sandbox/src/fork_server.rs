//! The process that forks supervisors.
//!
//! The harness does not fork them itself, for two reasons. Starting the executable again costs
//! several times what a fork of this small process does. And a child of the harness holds a copy of
//! every socket of every trial until it calls `exec`, which would delay another trial's "the
//! connection closes" by an amount that depends on the load.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use nix::errno::Errno;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

use crate::message::{self, News};
use crate::{supervisor, test_client};

const NAME: &str = "atmostonce-supervisor";

static CAN_SERVE: AtomicBool = AtomicBool::new(false);
static FORK_SERVER: Mutex<Option<(Child, UnixStream)>> = Mutex::new(None);

/// Call this first in `main`. In a process that was started to be a supervisor, it never returns.
pub fn serve_if_supervisor() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        serve();
    }
    if let [_, flag, port] = &std::env::args_os().collect::<Vec<_>>()[..]
        && flag == test_client::FLAG
    {
        test_client::run(&port.to_string_lossy());
    }
    CAN_SERVE.store(true, Ordering::Relaxed);
}

/// A `#[test]` program has no `main` to call [`serve_if_supervisor`] from, so the loader calls it
/// first. Only glibc makes the arguments known by then.
#[cfg(target_env = "gnu")]
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        serve_if_supervisor();
    }
    before_main
};

/// The socket that a supervisor is to listen on, and its command's standard output and error.
type Request<Fd> = [Fd; 3];

pub(crate) fn ask(socket: &UnixStream, request: Request<BorrowedFd>) -> nix::Result<()> {
    let fds = request.map(|fd| fd.as_raw_fd());
    loop {
        let rights = [ControlMessage::ScmRights(&fds)];
        match sendmsg::<()>(
            socket.as_raw_fd(),
            &[IoSlice::new(&[0])],
            &rights,
            MsgFlags::MSG_NOSIGNAL,
            None,
        ) {
            Err(Errno::EINTR) => {}
            result => return result.map(drop),
        }
    }
}

pub(crate) fn order_supervisor(request: Request<BorrowedFd>) -> io::Result<()> {
    let mut fork_server = FORK_SERVER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((child, socket)) = &mut *fork_server {
        match ask(socket, request) {
            Err(Errno::EPIPE | Errno::ECONNRESET) => drop(child.wait()),
            result => return Ok(result?),
        }
    }
    let (_, socket) = fork_server.insert(start()?);
    Ok(ask(socket, request)?)
}

fn start() -> io::Result<(Child, UnixStream)> {
    if !CAN_SERVE.load(Ordering::Relaxed) {
        return Err(io::Error::other(
            "this program cannot start commands: its main() must call serve_if_supervisor()",
        ));
    }
    let (ours, theirs) = UnixStream::pair()?;
    // In a group of its own, so that Ctrl-C at the terminal reaches the harness alone.
    let child = Command::new("/proc/self/exe")
        .arg0(NAME)
        .process_group(0)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map_err(|error| {
            io::Error::other(format!(
                "cannot start /proc/self/exe (is /proc mounted?): {error}"
            ))
        })?;
    Ok((child, ours))
}

fn serve() -> ! {
    let _ = nix::sys::prctl::set_name(c"atmostonce-keep");
    while let Some([control, stdout, stderr]) = next_request(libc::STDIN_FILENO) {
        let control = UnixStream::from(control);
        match fork_sibling() {
            Ok(0) => supervisor::serve(control, stdout, stderr),
            Ok(_) => {}
            Err(error) => message::send(&control, &News::Failed(io::Error::from(error).into())),
        }
    }
    std::process::exit(0)
}

pub(crate) fn next_request(socket: RawFd) -> Option<Request<OwnedFd>> {
    let mut byte = [0];
    let mut space = nix::cmsg_space!([RawFd; 3]);
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let request = recvmsg::<()>(
        socket,
        &mut buffers,
        Some(&mut space),
        MsgFlags::MSG_CMSG_CLOEXEC,
    )
    .ok()?;
    let ControlMessageOwned::ScmRights(fds) = request.cmsgs().ok()?.next()? else {
        return None;
    };
    // SAFETY: the kernel has just made these descriptors, and nothing else owns them.
    Some(
        <[RawFd; 3]>::try_from(fds)
            .ok()?
            .map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }),
    )
}

/// Forks a child of the harness, so that the harness can wait for it and is charged its programs'
/// CPU time.
fn fork_sibling() -> nix::Result<libc::c_long> {
    let flags = libc::c_long::from(libc::CLONE_PARENT | libc::SIGCHLD);
    // SAFETY: with no new stack this is `fork`. The process has one thread, so no lock is held in
    // the copy.
    Errno::result(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })
}
