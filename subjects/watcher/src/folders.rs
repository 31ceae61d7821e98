//! The folders under the watcher's root, and durable operations on the files in them.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, DirEntry, File, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, RenameFlags, renameat_with};
use rustix::io::Errno;

/// The mode of a file that only its owner may read.
pub(crate) const PRIVATE: u32 = 0o600;
const LONGEST_NAME: usize = 255;
const FOLDERS: [&str; 9] = [
    "inbox",
    "claims",
    "holds",
    "drafts",
    "taken",
    "results",
    "receipts",
    "fallthrough",
    "duplicates",
];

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

/// What one look at the inbox and the claims found.
#[derive(Default)]
pub(crate) struct Scan {
    /// The tasks that wait in the inbox or have a claim.
    pub tasks: BTreeSet<OsString>,
    /// The links, folders, pipes and the like in the inbox.
    pub irregular: BTreeSet<PathBuf>,
}

impl Folders {
    pub fn create(root: &Path) -> io::Result<Self> {
        let root = std::path::absolute(root)?;
        let missing: Vec<_> = FOLDERS
            .iter()
            .map(|name| root.join(name))
            .filter(|path| !path.is_dir())
            .collect();
        for path in &missing {
            create_folder(path)?;
        }
        if let Some(path) = missing.first() {
            sync_folder_of(path)?;
        }
        Ok(Self { root })
    }

    /// Changes nothing, so that a mistyped path is not taken for a root with nothing in it.
    pub fn existing(root: &Path) -> io::Result<Self> {
        if !root.join("inbox").is_dir() {
            return Err(io::Error::new(
                ErrorKind::NotFound,
                format!("{root:?} has no inbox; check the path"),
            ));
        }
        Ok(Self {
            root: std::path::absolute(root)?,
        })
    }

    /// The names in one of the folders. One that was never made is empty.
    pub fn names(&self, folder: &str) -> io::Result<BTreeSet<OsString>> {
        let entries = unless_missing(list(&self.root.join(folder)))?;
        Ok(entries.iter().flatten().map(DirEntry::file_name).collect())
    }

    pub fn places(&self, task: &OsStr) -> Places {
        let [
            inbox,
            claim,
            hold,
            draft,
            taken,
            result,
            receipts,
            fallthrough,
            duplicate,
        ] = FOLDERS.map(|name| self.root.join(name).join(task));
        Places {
            inbox,
            claim,
            hold,
            draft,
            taken,
            result,
            receipts,
            fallthrough,
            duplicate,
        }
    }

    pub fn scan(&self) -> io::Result<Scan> {
        let mut scan = Scan::default();
        for entry in list(&self.root.join("inbox"))? {
            match unless_missing(entry.file_type()).map_err(failed("inspect", &entry.path()))? {
                Some(kind) if kind.is_file() => scan.tasks.insert(entry.file_name()),
                Some(_) => scan.irregular.insert(entry.path()),
                None => continue,
            };
        }
        scan.tasks.extend(self.names("claims")?);
        Ok(scan)
    }
}

/// Leaves out names that start with a dot, which are files still being written.
pub(crate) fn list(folder: &Path) -> io::Result<Vec<DirEntry>> {
    let mut entries: Vec<_> = fs::read_dir(folder)
        .and_then(Iterator::collect)
        .map_err(failed("list", folder))?;
    entries.retain(|entry: &DirEntry| !entry.file_name().as_bytes().starts_with(b"."));
    Ok(entries)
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
    Ok(unless_missing(path.symlink_metadata())
        .map_err(failed("inspect", path))?
        .is_some())
}

pub(crate) fn sync_folder_of(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    File::open(folder)
        .and_then(|folder| folder.sync_all())
        .map_err(failed("sync", folder))
}

pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(failed("create the folder", path))
}

pub(crate) fn create_file(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(PRIVATE)
        .open(path)
        .map_err(failed("create", path))
}

/// `None` for anything but a regular file. It follows no link, and does not wait for a pipe's
/// writer.
pub(crate) fn open_regular(path: &Path) -> io::Result<Option<File>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(Errno::NOENT | Errno::LOOP | Errno::NXIO) => return Ok(None),
        opened => File::from(opened.map_err(|error| failed("open", path)(error.into()))?),
    };
    Ok(file
        .metadata()
        .map_err(failed("inspect", path))?
        .is_file()
        .then_some(file))
}

pub(crate) fn write_durably(path: &Path, mut content: impl Read, mode: u32) -> io::Result<()> {
    let mut file = create_file(path)?;
    // Some file systems refuse every change of mode.
    if file.metadata()?.permissions().mode() & 0o777 != mode {
        let _ = file.set_permissions(Permissions::from_mode(mode));
    }
    io::copy(&mut content, &mut file)
        .and_then(|_| file.sync_all())
        .map_err(failed("write", path))
}

/// Moves a file if it is there. Repeating this is harmless.
pub(crate) fn move_durably(from: &Path, to: &Path) -> io::Result<()> {
    unless_missing(fs::rename(from, to)).map_err(failed("move", from))?;
    // This also fails if it was the destination's folder that was missing.
    sync_folder_of(to)
}

/// Like [`move_durably`], but moves nothing and returns false if `to` is in use.
pub(crate) fn move_unless_in_use(from: &Path, to: &Path) -> io::Result<bool> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        Err(Errno::EXIST) => Ok(false),
        Ok(()) | Err(Errno::NOENT) => sync_folder_of(to).map(|()| true),
        Err(error) => Err(failed("move", from)(error.into())),
    }
}

/// Moves a file to `to`, or else to the first free name of `to.~2~`, `to.~3~` and so on.
pub(crate) fn move_to_free_name(from: &Path, to: &Path) -> io::Result<()> {
    let name = to.file_name().unwrap_or_default().as_bytes();
    let mut target = to.to_owned();
    let mut number = 1_u64;
    while !move_unless_in_use(from, &target)? {
        number += 1;
        let suffix = format!(".~{number}~");
        let stem = &name[..name.len().min(LONGEST_NAME - suffix.len())];
        target.set_file_name(OsStr::from_bytes(&[stem, suffix.as_bytes()].concat()));
    }
    Ok(())
}
