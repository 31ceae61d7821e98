//! The loop that finds tasks and settles several at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::folders::{Folders, PRIVATE};
use crate::handler::Handler;
use crate::status::NO_TASK;
use crate::task::{Progress, settle};

const SCAN_EVERY: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// When [`Watcher::run`] returns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    /// Every task is settled, has another watcher, or has met an error.
    Idle,
    Stopped,
}

/// One of any number of watchers on a root folder.
pub struct Watcher {
    folders: Folders,
    handler: Handler,
    jobs: NonZeroUsize,
    result_mode: u32,
}

impl Watcher {
    /// Creates the folders under `root` that are missing. `jobs` is the most handlers that run at
    /// once.
    pub fn open(root: &Path, handler: Handler, jobs: NonZeroUsize) -> io::Result<Self> {
        Ok(Self {
            folders: Folders::create(root)?,
            handler,
            jobs,
            result_mode: PRIVATE,
        })
    }

    /// Lets others read results and receipts, as far as they could read the task. The default is
    /// `0o600`.
    pub fn with_result_mode(self, mode: u32) -> Self {
        Self {
            result_mode: mode & 0o666,
            ..self
        }
    }

    /// Settles tasks, and returns the number that an error left unsettled. Each such error goes to
    /// `report`, and so does each entry of the inbox that is not a regular file, which counts too.
    /// Once `stop` is set it takes no new task, and finishes those that it has.
    pub fn run(
        &self,
        until: Until,
        stop: &AtomicBool,
        mut report: impl FnMut(&io::Error),
    ) -> io::Result<usize> {
        let (ended, endings) = mpsc::channel();
        let mut queue = Queue::default();
        std::thread::scope(|scope| {
            loop {
                let stopping = stop.load(Ordering::Relaxed);
                while !stopping && queue.running.len() < self.jobs.get() {
                    let Some(name) = queue.next(&self.folders, until, &mut report)? else {
                        break;
                    };
                    let ended = ended.clone();
                    std::thread::Builder::new().spawn_scoped(scope, move || {
                        let progress = settle(
                            &name,
                            self.folders.places(&name),
                            &self.handler,
                            self.result_mode,
                        );
                        let _ = ended.send((name, progress));
                    })?;
                }
                if queue.running.is_empty() && (stopping || until == Until::Idle) {
                    return Ok(queue.resting.values().filter(|rest| rest.failed).count()
                        + queue.irregular.len());
                }
                if let Ok((name, progress)) = endings.recv_timeout(SCAN_EVERY) {
                    queue.end(name, progress.inspect_err(&mut report));
                }
            }
        })
    }
}

#[derive(Default)]
struct Queue {
    /// The rest of the last scan, so that a large inbox is not listed once for each task.
    waiting: BTreeSet<OsString>,
    running: BTreeSet<OsString>,
    resting: BTreeMap<OsString, Rest>,
    /// Each is reported when it is first seen.
    irregular: BTreeSet<PathBuf>,
}

struct Rest {
    until: Instant,
    failed: bool,
}

impl Queue {
    fn next(
        &mut self,
        folders: &Folders,
        until: Until,
        report: &mut impl FnMut(&io::Error),
    ) -> io::Result<Option<OsString>> {
        if self.waiting.is_empty() {
            let now = Instant::now();
            let scan = folders.scan()?;
            for path in scan.irregular.difference(&self.irregular) {
                report(&io::Error::other(format!("{path:?}: {NO_TASK}")));
            }
            self.irregular = scan.irregular;
            self.waiting = scan.tasks;
            self.resting.retain(|name, rest| {
                self.waiting.contains(name) && (until == Until::Idle || rest.until > now)
            });
            self.waiting
                .retain(|name| !self.running.contains(name) && !self.resting.contains_key(name));
        }
        let name = self.waiting.pop_first();
        self.running.extend(name.clone());
        Ok(name)
    }

    fn end(&mut self, name: OsString, progress: io::Result<Progress>) {
        self.running.remove(&name);
        let (wait, failed) = match progress {
            Ok(Progress::Settled) => return,
            Ok(Progress::ClaimedElsewhere) => (SCAN_EVERY, false),
            Err(_) => (RETRY_AFTER, true),
        };
        self.resting.insert(
            name,
            Rest {
                until: Instant::now() + wait,
                failed,
            },
        );
    }
}
