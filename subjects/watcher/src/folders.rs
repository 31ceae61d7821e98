//! The folders under the watcher's root, and durable operations on the files in them.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

const FOLDERS: [&str; 9] =
    ["inbox", "claims", "holds", "drafts", "taken", "results", "receipts", "fallthrough", "duplicates"];

pub(crate) struct Folders {
    root: PathBuf,
}

/// Every place where one task can have a file.
pub(crate) struct Places {
    pub inbox: PathBuf,
    pub claim: PathBuf,
    pub hold: PathBuf,
    pub draft: PathBuf,
    pub taken: PathBuf,
    pub result: PathBuf,
    pub receipts: PathBuf,
    pub fallthrough: PathBuf,
    pub duplicate: PathBuf,
}

impl Folders {
    pub fn create(root: &Path) -> io::Result<Self> {
        let root = std::path::absolute(root)?;
        let missing: Vec<_> = FOLDERS.iter().map(|name| root.join(name)).filter(|path| !path.is_dir()).collect();
        for path in &missing {
            fs::create_dir_all(path).map_err(failed("create the folder", path))?;
        }
        if let Some(path) = missing.first() {
            sync_folder_of(path)?;
        }
        Ok(Self { root })
    }

    pub fn places(&self, task: &OsStr) -> Places {
        let [inbox, claim, hold, draft, taken, result, receipts, fallthrough, duplicate] =
            FOLDERS.map(|name| self.root.join(name).join(task));
        Places { inbox, claim, hold, draft, taken, result, receipts, fallthrough, duplicate }
    }

    /// The tasks that wait in the inbox or have a claim. Names that start with a dot are files still being written.
    pub fn open_tasks(&self) -> io::Result<BTreeSet<OsString>> {
        let mut tasks = BTreeSet::new();
        for folder in ["inbox", "claims"].map(|name| self.root.join(name)) {
            for entry in fs::read_dir(&folder).map_err(failed("list", &folder))? {
                let entry = entry.map_err(failed("list", &folder))?;
                let name = entry.file_name();
                if !name.as_encoded_bytes().starts_with(b".") && entry.file_type().is_ok_and(|kind| kind.is_file()) {
                    tasks.insert(name);
                }
            }
        }
        Ok(tasks)
    }
}

/// Adds what was being done, and to which file, to an error.
pub(crate) fn failed<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> io::Error + 'a {
    move |error| io::Error::new(error.kind(), format!("cannot {action} {path:?}: {error}"))
}

pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn exists(path: &Path) -> io::Result<bool> {
    Ok(unless_missing(path.symlink_metadata()).map_err(failed("inspect", path))?.is_some())
}

pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed("sync", folder))
}

pub(crate) fn write_durably(path: &Path, mut content: impl Read) -> io::Result<()> {
    let mut file = File::create(path).map_err(failed("create", path))?;
    io::copy(&mut content, &mut file).and_then(|_| file.sync_all()).map_err(failed("write", path))
}

/// Moves a file if it is there. Repeating this is harmless.
pub(crate) fn move_durably(from: &Path, to: &Path) -> io::Result<()> {
    unless_missing(fs::rename(from, to)).map_err(failed("move", from))?;
    // This also fails if it was the destination's folder that was missing.
    sync_folder_of(to)
}
