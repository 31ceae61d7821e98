//! The root's folders, and the id by which the database tells it from other roots.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::files::{create_folder, replace_durably, sync, unless_missing};
use crate::{Digest, Name};

pub(super) struct Root {
    pub id: Name,
    pub workspaces: PathBuf,
    pub spools: PathBuf,
    _lock: File,
}

/// The content of `root.json`.
#[derive(Serialize, Deserialize)]
struct Label {
    id: Name,
    /// The inode and the creation time of the folder of spools, which a move keeps and a copy does
    /// not.
    folder: (u64, Option<Duration>),
}

impl Root {
    pub fn open(root: &Path) -> io::Result<Self> {
        let workspaces = private_folder(&root.join("workspaces"))?;
        let spools = private_folder(&root.join("spool"))?;
        let lock = lock(&spools)?;
        let label = root.join("root.json");
        let id = identify(&label, &spools)
            .map_err(|error| io::Error::other(format!("cannot use {label:?}: {error}")))?;
        Ok(Self {
            id,
            workspaces,
            spools,
            _lock: lock,
        })
    }
}

/// Also closes a folder that is as a default umask leaves it. Any other mode is somebody's choice.
fn private_folder(path: &Path) -> io::Result<PathBuf> {
    let make = || {
        create_folder(path)?;
        let private = match path.metadata()?.mode() & 0o7777 {
            0o755 => Some(0o700),
            0o775 => Some(0o770),
            _ => None,
        };
        // Only the owner may do this, and a member of its group may still use the folder.
        let _ = private.map(|mode| fs::set_permissions(path, Permissions::from_mode(mode)));
        path.canonicalize()
    };
    make().map_err(|error| io::Error::new(error.kind(), format!("cannot create {path:?}: {error}")))
}

/// A second broker could take a start that the first has committed, but not yet launched, for one
/// that never began.
fn lock(spools: &Path) -> io::Result<File> {
    let folder = File::open(spools)?;
    // A broker that was just killed may not have let go yet.
    for _ in 0..100 {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
            locked => return Ok(locked.map(|()| folder)?),
        }
    }
    Err(io::Error::other(format!(
        "another broker is using {spools:?}; stop it, or choose another root"
    )))
}

/// A copy of a root gets an id of its own, since the original may still be in use.
fn identify(path: &Path, spools: &Path) -> io::Result<Name> {
    let metadata = spools.metadata()?;
    let created = metadata
        .created()
        .ok()
        .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    let folder = (metadata.ino(), created);
    if let Some(bytes) = unless_missing(fs::read(path))? {
        let damaged = |_| io::Error::other("it is damaged; remove it to give this root a new id");
        let label: Label = serde_json::from_slice(&bytes).map_err(damaged)?;
        if label.folder == folder {
            return Ok(label.id);
        }
        forget_unbegun(spools)?;
    }
    let mut random = [0; 8];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    let label = Label {
        id: hex::encode(random).parse().map_err(io::Error::other)?,
        folder,
    };
    replace_durably(path, &serde_json::to_vec(&label)?)?;
    Ok(label.id)
}

/// A spool in which nothing began proves that nothing did only in the original: it may have begun
/// since the copy.
fn forget_unbegun(spools: &Path) -> io::Result<()> {
    for id in list_spools(spools)? {
        let spool = spools.join(id.as_str());
        if !spool.join("began").try_exists()? && !spool.join("ending").try_exists()? {
            fs::remove_dir_all(spool)?;
        }
    }
    sync(spools)
}

pub(super) fn list_spools(spools: &Path) -> io::Result<Vec<Digest>> {
    let mut ids = Vec::new();
    for entry in fs::read_dir(spools)? {
        ids.extend(
            entry?
                .file_name()
                .to_str()
                .and_then(|name| name.parse::<Digest>().ok()),
        );
    }
    ids.sort();
    Ok(ids)
}
