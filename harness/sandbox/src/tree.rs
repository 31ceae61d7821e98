//! Processes and threads, as `/proc` shows them. Any of them may end between two reads.
//! Supervisors use this to find what to kill, and the harness to see what a command is doing.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::sys::signal::killpg;
use nix::unistd::Pid;

use crate::stat::Stat;

/// The most process ids that Linux has. It bounds a walk of a tree that changes under it.
const MAX_PROCESSES: usize = 1 << 22;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub name: String,
}

/// Reads a file of `/proc`, in fewer calls than `fs::read`, which asks for a size that these files
/// do not have.
pub(crate) fn read(path: &str) -> Option<String> {
    let mut file = File::open(path).ok()?;
    let mut bytes = Vec::new();
    let mut chunk = [0; 4096];
    loop {
        match file.read(&mut chunk).ok()? {
            0 => return Some(String::from_utf8_lossy(&bytes).into_owned()),
            read => bytes.extend_from_slice(&chunk[..read]),
        }
    }
}

pub(crate) fn numbered_entries(dir: impl AsRef<Path>) -> Vec<i32> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// What a process's descriptor is open on: a path, or such as `socket:[7]`.
pub(crate) fn descriptor(pid: i32, fd: impl Display) -> Option<String> {
    let target = fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok()?;
    Some(target.to_string_lossy().into_owned())
}

pub(crate) fn descriptors(pid: i32) -> impl Iterator<Item = (i32, String)> {
    let fds = numbered_entries(format!("/proc/{pid}/fd")).into_iter();
    fds.filter_map(move |fd| Some((fd, descriptor(pid, fd)?)))
}

/// Whether a process has a file under this folder open or mapped.
pub(crate) fn uses_a_file_in(pid: i32, folder: &Path) -> bool {
    let folder = folder.to_string_lossy();
    descriptors(pid).any(|(_, target)| target.starts_with(&*folder))
        || read(&format!("/proc/{pid}/maps")).is_some_and(|maps| maps.contains(&*folder))
}

/// `root` and its descendants, parents first, each with its threads. Zombies are included.
pub(crate) fn family(root: i32) -> Vec<(i32, Vec<i32>)> {
    let mut pids = vec![root];
    let mut found = Vec::new();
    while let Some(&pid) = pids.get(found.len())
        && found.len() < MAX_PROCESSES
    {
        let threads = numbered_entries(format!("/proc/{pid}/task"));
        pids.extend(threads.iter().flat_map(|tid| children_of_thread(pid, *tid)));
        found.push((pid, threads));
    }
    found
}

/// On a kernel that does not say which thread has which child, the first has them all.
pub(crate) fn children_of_thread(pid: i32, tid: i32) -> Vec<i32> {
    static LISTS_CHILDREN: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    if *LISTS_CHILDREN {
        let list = read(&format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
        list.split_ascii_whitespace()
            .filter_map(|child| child.parse().ok())
            .collect()
    } else if tid == pid {
        all_parents()
            .into_iter()
            .filter(|(_, parent)| *parent == pid)
            .map(|(child, _)| child)
            .collect()
    } else {
        Vec::new()
    }
}

/// Returns whether the signal was sent.
pub(crate) fn signal_thread(pid: i32, tid: i32, signal: i32) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, signal) == 0 }
}

pub(crate) fn thread_exists(pid: i32, tid: i32) -> bool {
    signal_thread(pid, tid, 0) || Errno::last() != Errno::ESRCH
}

pub(crate) fn thread_exists_anywhere(tid: i32) -> bool {
    Path::new(&format!("/proc/{tid}")).exists()
}

/// Each process on the machine with its parent, for kernels built without the `children` files.
fn all_parents() -> Vec<(i32, i32)> {
    numbered_entries("/proc")
        .into_iter()
        .filter_map(|pid| from_stat(pid, |stat| Some((pid, stat.parent()?))))
        .collect()
}

pub(crate) fn descendants(root: i32) -> Vec<i32> {
    family(root)[1..].iter().map(|(pid, _)| *pid).collect()
}

pub(crate) fn live_process(pid: i32) -> Option<Process> {
    from_stat(pid, |stat| {
        stat.lives().then(|| Process {
            pid: pid.cast_unsigned(),
            name: stat.name.to_owned(),
        })
    })
}

/// Whether each of its threads is stopped by a signal, or has ended.
pub(crate) fn is_stopped(pid: i32) -> bool {
    let runs = |tid| from_stat(tid, |stat| Some(!matches!(stat.state, "T" | "Z" | "X")));
    let threads = numbered_entries(format!("/proc/{pid}/task"));
    !threads.into_iter().filter_map(runs).any(|runs| runs)
}

/// Whether the group has a member other than zombies that a parent outside it neglects.
pub(crate) fn group_lives(supervisor: i32, group: Pid) -> bool {
    if killpg(group, None) == Err(Errno::ESRCH) {
        return false;
    }
    let counts = |stat: Stat| {
        (stat.group()? == group.as_raw()).then(|| stat.lives() || stat.parent() == Some(supervisor))
    };
    let members: Vec<bool> = descendants(supervisor)
        .into_iter()
        .filter_map(|pid| from_stat(pid, counts))
        .collect();
    members.is_empty() || members.contains(&true)
}

fn from_stat<T>(pid: i32, take: impl FnOnce(Stat) -> Option<T>) -> Option<T> {
    take(Stat::parse(&read(&format!("/proc/{pid}/stat"))?)?)
}

fn status_field(tid: i32, name: &str) -> Option<String> {
    let status = read(&format!("/proc/{tid}/status"))?;
    field_of(&status, name).map(String::from)
}

fn field_of<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t"))
}

/// The process that a thread is part of.
pub(crate) fn process_of(tid: i32) -> i32 {
    status_field(tid, "Tgid")
        .and_then(|pid| pid.parse().ok())
        .unwrap_or(tid)
}

pub(crate) fn is_init_of_a_namespace(pid: i32) -> bool {
    status_field(pid, "NSpid").is_some_and(|ids| ids.ends_with("\t1"))
}

pub(crate) fn is_traced(pid: i32) -> bool {
    status_field(pid, "TracerPid").is_some_and(|tracer| tracer != "0")
}

/// The kernel takes a seccomp filter only from a thread that is an administrator, or that has given
/// up gaining privileges.
pub(crate) fn may_add_filter(tid: i32) -> bool {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    let status = read(&format!("/proc/{tid}/status")).unwrap_or_default();
    let capabilities = field_of(&status, "CapEff");
    field_of(&status, "NoNewPrivs") != Some("0")
        || capabilities
            .and_then(|set| u64::from_str_radix(set, 16).ok())
            .is_some_and(|set| set & CAP_SYS_ADMIN != 0)
}

/// The size of the thread's table of descriptors.
pub(crate) fn descriptor_room(tid: i32) -> usize {
    status_field(tid, "FDSize")
        .and_then(|size| size.parse().ok())
        .unwrap_or(0)
}

/// Whether the thread neither blocks, ignores nor handles the signal.
pub(crate) fn dies_of(tid: i32, signal: i32) -> bool {
    let status = read(&format!("/proc/{tid}/status")).unwrap_or_default();
    let mask = |name| u64::from_str_radix(field_of(&status, name)?, 16).ok();
    ["SigBlk", "SigIgn", "SigCgt"]
        .into_iter()
        .all(|name| mask(name).is_some_and(|set| set >> (signal - 1) & 1 == 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slow_way_finds_our_own_parent() {
        let parent = std::os::unix::process::parent_id().cast_signed();
        assert!(all_parents().contains(&(std::process::id().cast_signed(), parent)));
    }
}
