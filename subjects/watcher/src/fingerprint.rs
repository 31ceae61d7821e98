//! Tells a task's file from another that has taken its name.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::folders::{failed, open_regular, unless_missing};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    inode: u64,
    /// A deleted file's inode is soon given to another. Not every file system has this time.
    created: Option<Duration>,
    sha256: String,
    pub mode: u32,
}

impl Fingerprint {
    /// `None` unless there is a regular file at `path`.
    pub fn of(path: &Path) -> io::Result<Option<Self>> {
        let Some(file) = open_regular(path)? else {
            return Ok(None);
        };
        let metadata = file.metadata().map_err(failed("inspect", path))?;
        let sha256 = hash(file).map_err(failed("read", path))?;
        Ok(Some(Self {
            inode: metadata.ino(),
            created: created(&metadata),
            sha256,
            mode: metadata.mode() & 0o777,
        }))
    }

    pub fn is_at(&self, path: &Path) -> io::Result<bool> {
        match unless_missing(path.symlink_metadata()).map_err(failed("inspect", path))? {
            Some(found) if found.is_file() && found.ino() == self.inode => {
                // An overlay file system gives a file a new time when it is first renamed.
                Ok(created(&found) == self.created || !self.was_rewritten_at(path)?)
            }
            _ => Ok(false),
        }
    }

    pub fn is_open_as(&self, file: &File) -> io::Result<bool> {
        Ok(file.metadata()?.ino() == self.inode)
    }

    /// Whether there is a file at `path` with other content.
    pub fn was_rewritten_at(&self, path: &Path) -> io::Result<bool> {
        Ok(Self::of(path)?.is_some_and(|found| found.sha256 != self.sha256))
    }

    /// A task may come back as a copy, or edited.
    pub fn may_be(&self, other: &Self) -> bool {
        self.sha256 == other.sha256 || (self.inode == other.inode && self.created == other.created)
    }
}

fn created(metadata: &Metadata) -> Option<Duration> {
    metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()
}

fn hash(mut file: File) -> io::Result<String> {
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    while let size @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..size]);
    }
    Ok(hex::encode(hash.finalize()))
}
