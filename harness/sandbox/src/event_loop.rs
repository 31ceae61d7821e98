//! Event loops that a signal handler cannot wake.
//!
//! Most loops watch an eventfd, a signalfd or a Unix socket through which a handler reaches them at
//! once. One without goes back to sleep after the handler, and sees what that did only when its
//! time is up or other news comes.

use std::fs;
use std::time::Duration;

use crate::{Probe, tree};

/// The longest time limit under which such a loop of this command is now waiting.
pub fn deaf_loop_wait(probe: &Probe) -> Option<Duration> {
    let processes = tree::family(probe.supervisor()?);
    let threads = processes
        .iter()
        .flat_map(|(pid, threads)| threads.iter().map(move |tid| (*pid, *tid)));
    let waits = threads.filter_map(|(pid, tid)| {
        let (epoll, limit) = epoll_wait(&tree::read(&format!("/proc/{pid}/task/{tid}/syscall"))?)?;
        (!has_waker(pid, epoll)?).then_some(limit)
    });
    waits.max()
}

/// The descriptor and the limit, from a thread's `/proc` file `syscall`.
fn epoll_wait(line: &str) -> Option<(u64, Duration)> {
    let words: Vec<&str> = line.split_ascii_whitespace().collect();
    match words.first()?.parse().ok()? {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => {}
        libc::SYS_epoll_pwait => {}
        _ => return None,
    }
    let argument =
        |index: usize| u64::from_str_radix(words.get(index + 1)?.strip_prefix("0x")?, 16).ok();
    let millis = u64::try_from(argument(3)? as i32).ok()?;
    Some((argument(0)?, Duration::from_millis(millis)))
}

fn has_waker(pid: i32, epoll: u64) -> Option<bool> {
    let members = tree::read(&format!("/proc/{pid}/fdinfo/{epoll}"))?;
    let unix_sockets = tree::read(&format!("/proc/{pid}/net/unix"))?;
    let is_unix = |inode: &str| {
        unix_sockets
            .lines()
            .any(|row| row.split_ascii_whitespace().nth(6) == Some(inode))
    };
    for fd in members
        .lines()
        .filter_map(|line| line.strip_prefix("tfd:")?.split_ascii_whitespace().next())
    {
        let target = fs::read_link(format!("/proc/{pid}/fd/{fd}")).unwrap_or_default();
        let target = target.to_string_lossy();
        let socket = target
            .strip_prefix("socket:[")
            .and_then(|rest| rest.strip_suffix(']'));
        if target.ends_with("[eventfd]")
            || target.ends_with("[signalfd]")
            || socket.is_some_and(is_unix)
        {
            return Some(true);
        }
    }
    Some(false)
}
