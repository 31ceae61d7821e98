//! A count of a trial's threads, and of what each is waiting in.
//!
//! It is taken twice for every jump, so it keeps its `/proc` files open, and counts again only the
//! processes that have spent CPU time. Until a thread runs, none in its process can start, end or
//! begin another wait. It can only be woken.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::FileExt;

use nix::sys::time::TimeSpec;
use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;

use super::blocked::{Blocked, is_plain_sleep, waits_for_a_file_system};
use super::page::WAKE_SIGNAL;
use crate::stat::Stat;
use crate::{Probe, tree};

/// All that `syscall` says of a thread on the run queue.
const RUNNING: &str = "running\n";

/// The CPU time of each process. If a later census gives an equal one, and finds every thread
/// asleep, they have all slept from the first to the second.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Quiet(u64);

/// A thread of a program. Supervisors' are left out.
#[derive(Clone)]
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
struct Process {
    threads: Vec<Thread>,
    cpu_clock: Option<ClockId>,
    /// Its CPU time when all its threads were last found asleep, as `sleepers`.
    counted_at: Option<TimeSpec>,
    sleepers: Vec<Sleeper>,
    has_children: bool,
    is_init: bool,
}

#[derive(Default)]
pub(super) struct Census {
    processes: BTreeMap<i32, Process>,
    /// The process and thread that were last found at work. Usually they still are, and one read
    /// settles it.
    at_work: (i32, i32),
}

impl Census {
    /// `None` if anything is at work. It misses a thread that has been woken and has yet to run.
    pub fn look(&mut self, probes: &[Probe]) -> Option<Quiet> {
        self.walk(probes, None)
    }

    /// `None` if anything is at work, or about to be.
    pub fn take(&mut self, probes: &[Probe]) -> Option<(Quiet, Vec<Sleeper>)> {
        let mut sleepers = Vec::new();
        Some((self.walk(probes, Some(&mut sleepers))?, sleepers))
    }

    /// The process of a thread that the last census saw.
    pub fn process_of(&self, tid: i32) -> Option<i32> {
        let mut processes = self.processes.iter();
        Some(*processes.find(|(_, it)| it.thread(tid).is_some())?.0)
    }

    fn walk(&mut self, probes: &[Probe], mut sleepers: Option<&mut Vec<Sleeper>>) -> Option<Quiet> {
        if self.is_still_at_work() {
            return None;
        }
        let mut pids: Vec<i32> = probes.iter().filter_map(Probe::supervisor).collect();
        let supervisors = pids.len();
        let templates = Vec::from_iter(probes.iter().filter_map(Probe::template));
        let mut token = DefaultHasher::new();
        let mut next = 0;
        while let Some(&pid) = pids.get(next) {
            let is_supervisor = next < supervisors;
            next += 1;
            let known = self.processes.get(&pid);
            let clock = known.and_then(|process| process.cpu_clock);
            let clock = clock.or_else(|| clock_getcpuclockid(Pid::from_raw(pid)).ok())?;
            let spent = clock.now().ok()?;
            let has_run = known.is_none_or(|process| process.counted_at != Some(spent));
            if has_run {
                self.count(pid)?;
            }
            let process = self.processes.get_mut(&pid)?;
            let is_read = has_run || sleepers.is_some();
            if !has_run && is_read && process.threads.iter().any(Thread::is_woken) {
                return None;
            }
            // One that has a child can be handed an orphan in its sleep, and so can the first
            // process of a PID namespace.
            if has_run || process.has_children || process.is_init {
                let before = pids.len();
                for thread in &process.threads {
                    let children = thread.children(pid)?.into_iter();
                    pids.extend(children.filter(|child| !templates.contains(child)));
                }
                process.has_children = pids.len() > before;
            }
            if is_read && clock.now().ok()? != spent {
                return None;
            }
            process.cpu_clock = Some(clock);
            process.counted_at = Some(spent);
            if let Some(sleepers) = sleepers.as_deref_mut().filter(|_| !is_supervisor) {
                sleepers.extend_from_slice(&process.sleepers);
            }
            (pid, spent).hash(&mut token);
        }
        self.processes.retain(|pid, _| pids.contains(pid));
        (!probes.iter().any(Probe::is_owed_an_answer)).then(|| Quiet(token.finish()))
    }

    fn is_still_at_work(&self) -> bool {
        let (pid, tid) = self.at_work;
        let thread = self.processes.get(&pid).and_then(|it| it.thread(tid));
        thread.is_some_and(|thread| thread.is_asleep() == Some(false))
    }

    /// Finds a process's threads, and what each waits in. `None` if one is at work.
    fn count(&mut self, pid: i32) -> Option<()> {
        let known = self.processes.get_mut(&pid);
        let mut found = known.and_then(|process| process.count(pid));
        if found.is_none() {
            // A trial that is never quiet must not pile up the files of processes that have ended.
            self.processes
                .retain(|known, _| *known != pid && tree::thread_exists(*known, *known));
            let process = self.processes.entry(pid).insert_entry(Process::open(pid)?);
            found = process.into_mut().count(pid);
        }
        if let Found::AtWork(tid) = found? {
            self.at_work = (pid, tid);
            return None;
        }
        self.at_work = (0, 0);
        Some(())
    }
}

enum Found {
    AllAsleep,
    AtWork(i32),
}

impl Process {
    fn open(pid: i32) -> Option<Process> {
        let tids = tree::numbered_entries(format!("/proc/{pid}/task"));
        let threads = tids.into_iter().map(|tid| Thread::open(pid, tid));
        Some(Process {
            threads: threads.collect::<Option<_>>()?,
            is_init: tree::is_init_of_a_namespace(pid),
            ..Process::default()
        })
    }

    fn thread(&self, tid: i32) -> Option<&Thread> {
        self.threads.iter().find(|thread| thread.tid == tid)
    }

    /// `None` if its threads are no longer these.
    fn count(&mut self, pid: i32) -> Option<Found> {
        let mut buffer = [0; 1024];
        self.counted_at = None;
        self.sleepers.clear();
        for thread in &self.threads {
            let stat = Stat::parse(read(&thread.stat, &mut buffer)?)?;
            if stat.threads()? != self.threads.len() {
                return None;
            }
            match stat
                .is_asleep()
                .then(|| thread.describe(pid, &stat))
                .flatten()
            {
                Some(_) if stat.state == "Z" => {}
                Some(sleeper) => self.sleepers.push(sleeper),
                None => return Some(Found::AtWork(thread.tid)),
            }
        }
        (!self.threads.is_empty()).then_some(Found::AllAsleep)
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

    fn is_asleep(&self) -> Option<bool> {
        // Enough for an id, a name and the state.
        let mut buffer = [0; 48];
        Some(Stat::parse(read(&self.stat, &mut buffer)?)?.is_asleep())
    }

    /// For a thread that was asleep, and has been charged no CPU time since. Only `stat` shows one
    /// that its core has yet to take in. Only a read of `syscall` waits until one that has just
    /// called itself asleep has left its core, which is when it is charged.
    fn is_woken(&self) -> bool {
        let mut buffer = [0; RUNNING.len()];
        self.is_asleep() != Some(true)
            || (self.syscall.as_ref()).and_then(|file| read(file, &mut buffer)) == Some(RUNNING)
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

    /// `None` if it turns out to be at work. A thread calls itself asleep a moment before it is,
    /// and may be preempted in that moment; but the kernel answers a read of `syscall` only for one
    /// that is off the run queue.
    fn describe(&self, pid: i32, stat: &Stat) -> Option<Sleeper> {
        let mut buffer = [0; 256];
        let file = self.syscall.as_ref();
        let line = file.and_then(|file| read(file, &mut buffer));
        let blocked = match line {
            _ if stat.state != "S" => Blocked::Stopped,
            Some(RUNNING) => return None,
            Some(line) => Blocked::parse(line),
            None => Blocked::Hidden,
        };
        if blocked == Blocked::PerhapsTimed && waits_for_a_file_system(pid, self.tid) {
            return None;
        }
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
