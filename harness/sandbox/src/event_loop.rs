//! Event loops that a signal handler cannot wake.
//!
//! Most loops watch an eventfd, a signalfd or a Unix socket through which a handler reaches them at
//! once. One without goes back to sleep after the handler, and sees what that did only when its
//! time is up or other news comes.

use std::time::Duration;

use crate::stat::parse_system_call;
use crate::{Probe, sockets, tree};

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
    let (number, [epoll, _, _, millis, ..]) = parse_system_call(line)?;
    let limit = Duration::from_millis(u64::try_from(millis as i32).ok()?);
    match number {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => Some((epoll, limit)),
        libc::SYS_epoll_pwait => Some((epoll, limit)),
        _ => None,
    }
}

fn has_waker(pid: i32, epoll: u64) -> Option<bool> {
    let members = tree::read(&format!("/proc/{pid}/fdinfo/{epoll}"))?;
    let unix_sockets = tree::read(&format!("/proc/{pid}/net/unix"))?;
    let is_unix = |inode: u64| {
        let mut rows = unix_sockets.lines();
        rows.any(|row| row.split_ascii_whitespace().nth(6) == Some(&inode.to_string()))
    };
    let mut targets = members
        .lines()
        .filter_map(|line| line.strip_prefix("tfd:")?.split_ascii_whitespace().next())
        .filter_map(|fd| tree::descriptor(pid, fd));
    Some(targets.any(|target| {
        target.ends_with("[eventfd]")
            || target.ends_with("[signalfd]")
            || sockets::inode_in(&target).is_some_and(is_unix)
    }))
}
