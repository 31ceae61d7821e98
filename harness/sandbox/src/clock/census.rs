//! A count of a trial's threads, and of what each is waiting in.
//!
//! It is taken twice for every jump, so it keeps its `/proc` files open.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::FileExt;

use nix::sys::time::TimeSpec;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use super::blocked::{Blocked, is_plain_sleep};
use super::page::WAKE_SIGNAL;
use crate::stat::Stat;
use crate::{Probe, tree};

/// Shows that every thread was seen asleep. It covers the CPU time of each process, so if a later
/// census gives an equal one, all the threads slept from the first to the second.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Quiet(u64);

/// A thread of a program. Supervisors' are left out.
pub(super) struct Sleeper {
    pub pid: i32,
    pub tid: i32,
    pub name: String,
    pub handles_wake_signal: bool,
    pub blocked: Blocked,
    /// It waits for nothing but the time to pass.
    pub only_sleeps: bool,
}

struct Thread {
    tid: i32,
    stat: File,
    children: Option<File>,
    syscall: Option<File>,
}

#[derive(Default)]
pub(super) struct Census {
    processes: BTreeMap<i32, Vec<Thread>>,
    /// The process and thread that were last found at work. Usually they still are, and one read
    /// settles it.
    at_work: (i32, i32),
}

impl Census {
    /// `None` if anything is at work. Finding out what the sleepers wait in is optional, as it
    /// costs more.
    pub fn take(
        &mut self,
        probes: &[Probe],
        mut sleepers: Option<&mut Vec<Sleeper>>,
    ) -> Option<Quiet> {
        let mut pids: Vec<i32> = probes.iter().filter_map(Probe::supervisor).collect();
        let supervisors = pids.len();
        let mut token = DefaultHasher::new();
        let mut buffer = [0; 1024];
        if self.is_still_at_work(&mut buffer) {
            return None;
        }
        let mut next = 0;
        while let Some(&pid) = pids.get(next) {
            let is_supervisor = next < supervisors;
            next += 1;
            let threads = self.threads_of(pid, &mut buffer)?;
            for thread in threads {
                let stat = Stat::parse(read(&thread.stat, &mut buffer)?)?;
                if !stat.is_asleep() {
                    self.at_work = (pid, thread.tid);
                    return None;
                }
                if let Some(sleepers) = sleepers.as_deref_mut().filter(|_| stat.state != "Z") {
                    let sleeper = thread.describe(pid, &stat)?;
                    sleepers.extend((!is_supervisor).then_some(sleeper));
                }
                pids.extend(thread.children(pid)?);
            }
            (pid, threads.len(), cpu_time(pid)?).hash(&mut token);
        }
        self.processes.retain(|pid, _| pids.contains(pid));
        (!probes.iter().any(Probe::is_owed_an_answer)).then(|| Quiet(token.finish()))
    }

    /// Of the processes that the last census saw, with no look at their threads. If it is the same
    /// before and after a census that finds all asleep, they have slept all along.
    pub fn cpu_times(&self) -> Quiet {
        let mut token = DefaultHasher::new();
        for pid in self.processes.keys() {
            (pid, cpu_time(*pid)).hash(&mut token);
        }
        Quiet(token.finish())
    }

    /// Whether none of the threads that the last census saw is at work.
    pub fn are_asleep(&self) -> bool {
        // Enough for an id, a name and the state.
        let mut buffer = [0; 48];
        self.processes.values().flatten().all(|thread| {
            let stat = read(&thread.stat, &mut buffer).and_then(Stat::parse);
            stat.is_some_and(|stat| stat.is_asleep())
        })
    }

    /// The process of a thread that the last census saw.
    pub fn process_of(&self, tid: i32) -> Option<i32> {
        let has_it = |threads: &[Thread]| threads.iter().any(|thread| thread.tid == tid);
        Some(*self.processes.iter().find(|(_, all)| has_it(all))?.0)
    }

    fn is_still_at_work(&self, buffer: &mut [u8]) -> bool {
        let (pid, tid) = self.at_work;
        let mut threads = self.processes.get(&pid).into_iter().flatten();
        threads
            .find(|thread| thread.tid == tid)
            .and_then(|thread| Stat::parse(read(&thread.stat, buffer)?))
            .is_some_and(|stat| !stat.is_asleep())
    }

    fn threads_of(&mut self, pid: i32, buffer: &mut [u8]) -> Option<&[Thread]> {
        let known = self.processes.get(&pid).map_or(&[][..], Vec::as_slice);
        let count = known
            .first()
            .and_then(|first| Stat::parse(read(&first.stat, buffer)?)?.threads());
        let exists = |thread: &Thread| tree::thread_exists(pid, thread.tid);
        if count != Some(known.len()) || !known.iter().all(exists) {
            // A trial that is never quiet must not pile up the files of processes that have ended.
            self.processes
                .retain(|known, _| *known != pid && tree::thread_exists(*known, *known));
            let tids = tree::numbered_entries(format!("/proc/{pid}/task"));
            let threads = tids.into_iter().map(|tid| Thread::open(pid, tid));
            self.processes.insert(pid, threads.collect::<Option<_>>()?);
        }
        let threads = self.processes.get(&pid)?;
        (!threads.is_empty()).then_some(threads)
    }
}

impl Thread {
    fn open(pid: i32, tid: i32) -> Option<Thread> {
        let open = |name| File::open(format!("/proc/{pid}/task/{tid}/{name}")).ok();
        Some(Thread {
            tid,
            stat: open("stat")?,
            children: open("children"),
            syscall: open("syscall"),
        })
    }

    fn children(&self, pid: i32) -> Option<Vec<i32>> {
        let mut buffer = [0; 256];
        let file = self.children.as_ref();
        match file.and_then(|file| read(file, &mut buffer)) {
            Some(list) if list.len() < 200 => list
                .split_ascii_whitespace()
                .map(|child| child.parse().ok())
                .collect(),
            _ => Some(tree::children_of_thread(pid, self.tid)),
        }
    }

    /// `None` if it turns out to be running. A thread calls itself asleep a moment before it is,
    /// and may be preempted in that moment; but the kernel answers a read of `syscall` only for one
    /// that is off the run queue.
    fn describe(&self, pid: i32, stat: &Stat) -> Option<Sleeper> {
        let mut buffer = [0; 256];
        let file = self.syscall.as_ref();
        let line = file.and_then(|file| read(file, &mut buffer));
        let blocked = match line {
            _ if stat.state != "S" => Blocked::Stopped,
            Some("running\n") => return None,
            Some(line) => Blocked::parse(line),
            None => Blocked::Hidden,
        };
        let handles_wake_signal = stat.handles(WAKE_SIGNAL)?;
        Some(Sleeper {
            pid,
            tid: self.tid,
            name: stat.name.to_owned(),
            handles_wake_signal,
            blocked,
            only_sleeps: line.is_some_and(is_plain_sleep),
        })
    }
}

fn cpu_time(pid: i32) -> Option<TimeSpec> {
    clock_getcpuclockid(Pid::from_raw(pid)).ok()?.now().ok()
}

fn read<'a>(file: &File, buffer: &'a mut [u8]) -> Option<&'a str> {
    let length = file.read_at(buffer, 0).ok()?;
    let text = &mut buffer[..length];
    // A name is cut at 15 bytes, even within a character.
    if str::from_utf8(text).is_err() {
        for byte in text.iter_mut().filter(|byte| !byte.is_ascii()) {
            *byte = b'?';
        }
    }
    str::from_utf8(text).ok()
}
