//! The copies that an undo log keeps, and how a janitor puts them back.
//!
//! The log is a folder. Its entry `N` has `path`, a symbolic link that names a file, and `copy`,
//! which is missing if that file was. `path` is made last, so an entry without it is of a change
//! that was never allowed.

use std::fs::{self, File, FileTimes, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::Path;

use crate::tree;

/// Returns whether all is back. The newest entry goes first, since an older one may be of a file
/// inside it.
pub(crate) fn roll_back(log: &Path) -> bool {
    let mut entries = tree::numbered_entries(log);
    entries.sort_unstable();
    let restore = |number: &&i32| restore(&log.join(number.to_string()));
    entries
        .iter()
        .rev()
        .filter(|it| restore(it).is_err())
        .count()
        == 0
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
pub(crate) fn kind_of(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Copies with modes, times and, where that is allowed, owners. Sockets and pipes hold no data, and
/// are left out.
pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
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
