//! Puts files back as they were, however the harness ends.
//!
//! The log is a folder. Its entry `N` has `path`, a symbolic link that names a file, and `copy`,
//! which is missing if that file was. `path` is made last, so an entry without it is of a change
//! that was never allowed.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, FileTimes, Metadata};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};

use crate::message::Chore;
use crate::{Janitor, tree};

/// What it has saved is put back when it is dropped, or when the harness dies.
pub struct UndoLog {
    dir: PathBuf,
    saved: HashSet<PathBuf>,
    janitor: Janitor,
    claimed: HashMap<PathBuf, UnixDatagram>,
}

impl UndoLog {
    /// Takes an empty folder, which is removed once all is back in place.
    pub fn start(dir: PathBuf) -> io::Result<UndoLog> {
        let janitor = Janitor::with(Chore::Undo {
            log: dir.clone().into(),
        })?;
        Ok(UndoLog {
            dir,
            saved: HashSet::new(),
            janitor,
            claimed: HashMap::new(),
        })
    }

    /// Keeps other logs from this folder, since each would save what the other's trial had broken.
    /// The error is `AddrInUse` if one has it. An abstract socket is a lock that leaves no file
    /// behind.
    pub fn claim(&mut self, folder: &Path) -> io::Result<()> {
        if !self.claimed.contains_key(folder) {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(folder);
            let name = SocketAddr::from_abstract_name(format!("atmostonce-folder-{hash:x}"))?;
            self.claimed
                .insert(folder.to_owned(), UnixDatagram::bind_addr(&name)?);
        }
        Ok(())
    }

    /// Saves what is at a real path, or that nothing is. A folder is saved with all that it holds.
    pub fn save(&mut self, path: &Path) -> io::Result<()> {
        if path.ancestors().any(|above| self.saved.contains(above)) {
            return Ok(());
        }
        let entry = self.dir.join(self.saved.len().to_string());
        fs::create_dir(&entry)?;
        if kind_of(path)?.is_some() {
            copy(path, &entry.join("copy"))?;
        }
        symlink(path, entry.join("path"))?;
        self.saved.insert(path.to_owned());
        Ok(())
    }

    /// Puts everything back. If some of it cannot be, the error is the folder in which the copies
    /// stay.
    pub fn roll_back(self) -> Result<(), PathBuf> {
        drop(self.janitor);
        if self.dir.exists() {
            Err(self.dir)
        } else {
            Ok(())
        }
    }
}

/// The janitor's part. The newest entry goes first, since an older one may be of a file inside it.
pub(crate) fn roll_back(log: &Path) {
    let mut entries = tree::numbered_entries(log);
    entries.sort_unstable();
    let failures = entries
        .iter()
        .rev()
        .filter(|number| restore(&log.join(number.to_string())).is_err())
        .count();
    if failures == 0 {
        crate::supervisor::remove_dir(log);
    }
}

fn restore(entry: &Path) -> io::Result<()> {
    if kind_of(&entry.join("path"))?.is_none() {
        return Ok(());
    }
    let path = fs::read_link(entry.join("path"))?;
    let saved = entry.join("copy");
    let before = kind_of(&saved)?;
    // With a link in place of a folder above it, the path would lead to some other file.
    if path
        .parent()
        .is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real != parent))
    {
        return Err(ErrorKind::InvalidInput.into());
    }
    match kind_of(&path)? {
        Some(now) if now.is_dir() => fs::remove_dir_all(&path)?,
        // In place, so that it keeps what a copy lacks. A file that has gained a name may be
        // another's.
        Some(now)
            if now.is_file()
                && now.nlink() == 1
                && before.as_ref().is_some_and(Metadata::is_file) =>
        {
            if copy(&saved, &path).is_ok() {
                return Ok(());
            }
            fs::remove_file(&path)?;
        }
        Some(_) => fs::remove_file(&path)?,
        None => {}
    }
    if before.is_none() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    copy(&saved, &path)
}

/// What is at a path, without following a link there.
fn kind_of(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Copies with modes, times and, where that is allowed, owners. Sockets and pipes hold no data, and
/// are left out.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let original = fs::symlink_metadata(from)?;
    if original.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if original.is_file() {
        fs::copy(from, to)?;
    } else if original.is_dir() {
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))?;
        }
    } else {
        return Ok(());
    }
    let _ = lchown(to, Some(original.uid()), Some(original.gid()));
    if !original.is_symlink() {
        let times = FileTimes::new()
            .set_accessed(original.accessed()?)
            .set_modified(original.modified()?);
        File::open(to)?.set_times(times)?;
        fs::set_permissions(to, original.permissions())?;
    }
    Ok(())
}
