//! One execution's folder, through which a worker and any later broker find each other.
//!
//! | File | Holds |
//! |---|---|
//! | `order` | What to run. |
//! | `line` | A FIFO that the worker has open for as long as it lives. A byte in it cancels the command. |
//! | `namespace` | The first process of the command's PID namespace, if it has one. |
//! | `began` | The worker's process id. It is on disk before the command starts. |
//! | `stdout`, `stderr` | The output so far. |
//! | `ending` | How the command ended. It appears whole, once the output is on disk. |
//! | `log` | The worker's own errors. |

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::files::{create, create_new, replace_durably, sync, unless_missing};
use super::namespace;
use super::processes::Mark;
use crate::captures::Prefix;
use crate::receipt::FORMAT;
use crate::{Capture, Ending, Extent, Outcome, Stream};

pub(super) struct Spool {
    pub folder: PathBuf,
}

impl Spool {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn mark(&self) -> Mark {
        Mark::of(&self.folder)
    }

    /// For a file that only a worker that is started afterwards reads.
    pub fn save(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        create(&self.path(name))?.write_all(&serde_json::to_vec(&(FORMAT, value))?)
    }

    pub fn save_durably(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        replace_durably(&self.path(name), &serde_json::to_vec(&(FORMAT, value))?)
    }

    /// `None` if it is missing, or if a power cut left it torn.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        let Some(bytes) = unless_missing(fs::read(self.path(name)))? else {
            return Ok(None);
        };
        match serde_json::from_slice::<(u32, serde_json::Value)>(&bytes) {
            Ok((FORMAT, value)) => Ok(Some(serde_json::from_value(value)?)),
            Ok((other, _)) => Err(io::Error::other(format!(
                "`{name}` has format {other}; use the broker that wrote it"
            ))),
            Err(_) => Ok(None),
        }
    }

    pub fn begin(&self, pid: u32) -> io::Result<()> {
        let mut began = create_new(&self.path("began"))?;
        began.write_all(format!("{pid}\n").as_bytes())?;
        began.sync_all()?;
        sync(&self.folder)
    }

    pub fn read(&self, stream: Stream, offset: u64, size: usize) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = unless_missing(File::open(self.path(stream.name())))? else {
            return Ok(None);
        };
        if file.metadata()?.len().saturating_sub(offset) < size as u64 {
            return Ok(None);
        }
        // Bytes that were published and then lost in a power cut would fail the seal. An ending
        // says that they are safe.
        if !self.path("ending").try_exists()? {
            file.sync_data()?;
        }
        let mut bytes = vec![0; size];
        file.read_exact_at(&mut bytes, offset)?;
        Ok(Some(bytes))
    }

    /// What can be said once no worker is left.
    pub fn ending(&self) -> io::Result<Ending> {
        if let Some(ending) = self.load("ending")? {
            return Ok(ending);
        }
        // A folder that has itself been lost proves nothing.
        if !self.path("began").try_exists()? && self.folder.try_exists()? {
            return Ok(Ending::not_started(
                "the broker or the worker was interrupted before the command began",
            ));
        }
        self.mark().kill_all()?;
        let contained = namespace::has_ended(self)?;
        let stdout = self.salvage(Stream::Stdout)?;
        let stderr = self.salvage(Stream::Stderr)?;
        Ok(Ending {
            outcome: Outcome::Unknown,
            stdout,
            stderr,
            contained,
        })
    }

    fn salvage(&self, stream: Stream) -> io::Result<Capture> {
        let mut kept = Prefix::default();
        let mut buffer = vec![0; 1 << 16];
        if let Some(mut file) = unless_missing(File::open(self.path(stream.name())))? {
            while let size @ 1.. = file.read(&mut buffer)? {
                kept.extend(&buffer[..size]);
            }
            file.sync_data()?;
        }
        Ok(Capture {
            length: kept.length,
            sha256: kept.digest(),
            extent: Extent::Partial {
                open_from: kept.length,
            },
        })
    }
}
