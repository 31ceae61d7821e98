//! Tells from `/proc` that a program is stopped in a debugger: it waits for the terminal, or Node's
//! inspector holds it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::stat::parse_system_call;
use crate::{Probe, tree};

/// A debugger waits for few descriptors, and those are low ones.
const MOST_DESCRIPTORS: usize = 64;

pub fn is_stopped_in_debugger(probes: &[Probe], terminal: &Path) -> bool {
    let supervisors = probes.iter().filter_map(Probe::supervisor);
    let mut processes = supervisors.flat_map(|root| tree::family(root).into_iter().skip(1));
    processes.any(|(pid, threads)| {
        let is_stopped = |tid: i32| {
            let line = tree::read(&format!("/proc/{pid}/task/{tid}/syscall"))?;
            let (number, arguments) = parse_system_call(&line)?;
            // Node's main thread otherwise waits in its event loop.
            if number == libc::SYS_futex {
                return Some(tid == pid && has_inspector(pid));
            }
            let awaited = awaited(pid, number, arguments)?.into_iter();
            let mut targets = awaited.filter_map(|fd| tree::descriptor(pid, fd));
            Some(targets.any(|target| Path::new(&target) == terminal))
        };
        threads.into_iter().any(|tid| is_stopped(tid) == Some(true))
    })
}

/// Whether this process is Node, and was told to take a debugger.
pub fn has_inspector(pid: i32) -> bool {
    let words = |file| tree::read(&format!("/proc/{pid}/{file}")).unwrap_or_default();
    let is_option = |word: &str| word.starts_with("--inspect");
    let has_option = |variable: &str| {
        let options = variable.strip_prefix("NODE_OPTIONS=").unwrap_or_default();
        options.split(' ').any(is_option)
    };
    let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    (program.ends_with("node") || program.ends_with("nodejs"))
        && (words("cmdline").split('\0').any(is_option)
            || words("environ").split('\0').any(has_option))
}

/// The descriptors from which this call waits to read.
fn awaited(pid: i32, number: libc::c_long, [first, second, ..]: [u64; 6]) -> Option<Vec<i32>> {
    match number {
        libc::SYS_read | libc::SYS_readv => Some(vec![first as i32]),
        libc::SYS_pselect6 => selected(pid, first, second),
        libc::SYS_ppoll => polled(pid, first, second),
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => members(pid, first),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => selected(pid, first, second),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => polled(pid, first, second),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => members(pid, first),
        _ => None,
    }
}

fn selected(pid: i32, count: u64, set: u64) -> Option<Vec<i32>> {
    let bits = memory(pid, set, MOST_DESCRIPTORS / 8)?;
    let candidates = 0..(count as usize).min(MOST_DESCRIPTORS);
    let chosen = candidates.filter(|fd| bits[fd / 8] >> (fd % 8) & 1 == 1);
    Some(chosen.map(|fd| fd as i32).collect())
}

fn polled(pid: i32, array: u64, count: u64) -> Option<Vec<i32>> {
    let size = size_of::<libc::pollfd>();
    let entries = memory(pid, array, size * (count as usize).min(MOST_DESCRIPTORS))?;
    let fds = entries.chunks(size).filter_map(<[u8]>::first_chunk);
    Some(fds.map(|fd| i32::from_ne_bytes(*fd)).collect())
}

fn members(pid: i32, epoll: u64) -> Option<Vec<i32>> {
    let info = tree::read(&format!("/proc/{pid}/fdinfo/{epoll}"))?;
    let rows = info.lines().filter_map(|line| line.strip_prefix("tfd:"));
    let fds = rows.filter_map(|row| row.split_ascii_whitespace().next()?.parse().ok());
    Some(fds.collect())
}

fn memory(pid: i32, address: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
    memory.read_exact_at(&mut bytes, address).ok()?;
    Some(bytes)
}
