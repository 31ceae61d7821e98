//! Finds and ends a command's processes, on Linux.

use std::fs;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, Signal, WaitOptions, getpid, getrlimit, kill_process,
    pidfd_open, pidfd_send_signal, prlimit, wait,
};
use sha2::{Digest as _, Sha256};

const KILL_TIME: Duration = Duration::from_secs(10);
const KILL_PAUSE: Duration = Duration::from_millis(1);

/// A number that a worker and its descendants carry as their soft limit on file locks. Linux has
/// not enforced that limit since 2.4. It survives `setsid`, `env -i` and closed descriptors, and
/// `/proc` shows it for every process. A process can still change it, so it finds processes but
/// proves nothing.
#[derive(Clone, Copy)]
pub(super) struct Mark(u64);

impl Mark {
    /// From the spool's absolute path, so that brokers on one machine never share a mark.
    pub fn of(spool: &Path) -> Self {
        let hash = Sha256::digest(spool.as_os_str().as_encoded_bytes());
        // The leading 1 keeps it apart from both "unlimited" and any limit that a person would set.
        let mut mark = [1; 8];
        mark[1..].copy_from_slice(&hash[..7]);
        Self(u64::from_be_bytes(mark))
    }

    pub fn put_on(self, process: Pid) -> io::Result<()> {
        let limit = Rlimit {
            current: Some(self.0),
            maximum: getrlimit(Resource::Locks).maximum,
        };
        prlimit(Some(process), Resource::Locks, limit)?;
        Ok(())
    }

    fn is_on(self, process: Pid) -> bool {
        let limits = read(process, "limits");
        let soft = limits.lines().find_map(|line| {
            line.strip_prefix("Max file locks")?
                .split_whitespace()
                .next()
        });
        soft.and_then(|soft| soft.parse().ok()) == Some(self.0) && is_running(process)
    }

    pub fn kill_all(self) -> io::Result<()> {
        let began = Instant::now();
        while began.elapsed() < KILL_TIME {
            let marked = find(|process| self.is_on(process))?;
            if marked.is_empty() {
                break;
            }
            for process in marked {
                // Looking again once the descriptor pins the process rules out an id that was
                // reused.
                if let Ok(pinned) = pidfd_open(process, PidfdFlags::empty())
                    && self.is_on(process)
                {
                    let _ = pidfd_send_signal(pinned, Signal::KILL);
                }
            }
            std::thread::sleep(KILL_PAUSE);
        }
        Ok(())
    }

    /// The processes that carry this mark, or that work in `workspace` or have a file there open.
    pub fn survivors(self, workspace: &Path) -> io::Result<Vec<Pid>> {
        let look = || find(|process| self.is_on(process) || uses(process, workspace));
        // One pass can miss a process that forks and exits while it is being listed.
        let found = look()?;
        if found.is_empty() { look() } else { Ok(found) }
    }
}

/// Kills every descendant of this process, which must be a subreaper, and says whether none is
/// left. Orphans become its children, so "no children" from the kernel is proof.
pub(super) fn end_descendants() -> io::Result<bool> {
    let me = getpid().as_raw_nonzero().to_string();
    let began = Instant::now();
    while began.elapsed() < KILL_TIME {
        match wait(WaitOptions::NOHANG) {
            Err(Errno::CHILD) => return Ok(true),
            Ok(Some(_)) | Err(Errno::INTR) => continue,
            other => drop(other?),
        }
        // A child's id cannot be reused until we reap it.
        for child in find(|process| stat_field(process, 1).as_ref() == Some(&me))? {
            let _ = kill_process(child, Signal::KILL);
        }
        std::thread::sleep(KILL_PAUSE);
    }
    Ok(false)
}

fn find(wanted: impl Fn(Pid) -> bool) -> io::Result<Vec<Pid>> {
    let entries = fs::read_dir("/proc")?.flatten();
    let processes =
        entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    Ok(processes.filter(|&process| wanted(process)).collect())
}

/// Empty if the process has gone.
fn read(process: Pid, file: &str) -> String {
    let bytes = fs::read(format!("/proc/{}/{file}", process.as_raw_nonzero())).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Counted from after the program's name, which may hold anything.
fn stat_field(process: Pid, index: usize) -> Option<String> {
    Some(
        read(process, "stat")
            .rsplit_once(')')?
            .1
            .split_whitespace()
            .nth(index)?
            .to_owned(),
    )
}

/// A process whose first thread has exited shows as a zombie while its other threads run on.
fn is_running(process: Pid) -> bool {
    stat_field(process, 0).is_some_and(|state| state != "Z")
        || stat_field(process, 17).is_some_and(|count| count != "1")
}

fn uses(process: Pid, folder: &Path) -> bool {
    let proc = Path::new("/proc").join(process.as_raw_nonzero().to_string());
    let open = fs::read_dir(proc.join("fd"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    open.chain([proc.join("cwd")])
        .any(|link| fs::read_link(link).is_ok_and(|target| target.starts_with(folder)))
}
