//! A claim: a locked file that holds the journal of one run. The kernel drops the lock when its
//! holder dies, so a takeover needs no timeout and never robs a watcher that is merely slow.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::fingerprint::Fingerprint;
use crate::folders::{PRIVATE, failed, unless_missing};
use crate::outcome::{Decision, FORMAT, Outcome};

const JOURNAL_LIMIT: u64 = 64 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Entry {
    Started {
        format: u32,
        run: u32,
        task: Option<Fingerprint>,
    },
    Finished {
        run: u32,
        outcome: Outcome,
    },
    Decided {
        run: u32,
        outcome: Outcome,
        decision: Decision,
    },
    HoldStuck {
        error: String,
    },
}

pub(crate) struct Claim {
    path: PathBuf,
    file: File,
    journal: Journal,
}

/// What a journal's whole lines say. A line with no end was never acted on.
#[derive(Default)]
pub(crate) struct Journal {
    length: u64,
    pub last: Option<Entry>,
    task: Option<Fingerprint>,
}

impl Claim {
    /// `None` if a living watcher has the claim.
    pub fn acquire(path: &Path) -> io::Result<Option<Self>> {
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .mode(PRIVATE)
            .open(path);
        let file = file.map_err(failed("create", path))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(failed("lock", path)(error)),
        }
        // Its last holder may have released this file between our opening and our locking it.
        let current = unless_missing(path.metadata()).map_err(failed("inspect", path))?;
        if current.map(|file| file.ino()) != Some(file.metadata()?.ino()) {
            return Ok(None);
        }
        let journal = Journal::read(&file).map_err(failed("read the journal", path))?;
        Ok(Some(Self {
            path: path.to_owned(),
            file,
            journal,
        }))
    }

    pub fn last(&self) -> Option<&Entry> {
        self.journal.last.as_ref()
    }

    /// The file that the run began with, if the journal says. If not, any file of the task's name
    /// is taken for it.
    pub fn task(&self) -> Option<&Fingerprint> {
        self.journal.task.as_ref()
    }

    pub fn record(&mut self, entry: Entry) -> io::Result<()> {
        let mut line = serde_json::to_vec(&entry)?;
        line.push(b'\n');
        // Writing at a known offset overwrites what an interrupted attempt left.
        let written = self
            .file
            .write_all_at(&line, self.journal.length)
            .and_then(|()| self.file.sync_data());
        written.map_err(failed("write the journal", &self.path))?;
        self.journal.add(entry, &line);
        Ok(())
    }

    /// The claim must not be used after this has succeeded.
    pub fn release(&self) -> io::Result<()> {
        fs::remove_file(&self.path).map_err(failed("remove", &self.path))
    }
}

impl Journal {
    pub fn read(file: &File) -> io::Result<Self> {
        let mut bytes = Vec::new();
        file.take(JOURNAL_LIMIT).read_to_end(&mut bytes)?;
        let mut journal = Self::default();
        for line in bytes
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| line.ends_with(b"\n"))
        {
            match serde_json::from_slice(line) {
                Ok(Entry::Started { format, .. }) if format != FORMAT => {
                    return Err(unreadable(&format!(
                        "it has format {format}; use the watcher that wrote it"
                    )));
                }
                Ok(entry) => journal.add(entry, line),
                Err(_) => {
                    return Err(unreadable(
                        "it is damaged; remove it once you know that the task may run",
                    ));
                }
            }
        }
        Ok(journal)
    }

    fn add(&mut self, entry: Entry, line: &[u8]) {
        if let Entry::Started { task, .. } = &entry {
            self.task.clone_from(task);
        }
        self.length += line.len() as u64;
        self.last = Some(entry);
    }
}

fn unreadable(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}
