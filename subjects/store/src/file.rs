//! SQLite's files, which are for their owner alone.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

const OWNER_ONLY: u32 = 0o600;
const GROUP_WRITES: u32 = 0o020;
const OTHERS: u32 = 0o007;
const OTHERS_READ: u32 = 0o004;

/// SQLite would let everyone read a file that it makes. It gives `-wal` and `-shm` the mode of the
/// main file.
pub(crate) fn create(path: &Path) -> io::Result<()> {
    // Closing a file drops every lock that this process has on it, so no connection may open it in
    // between.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    if !path.try_exists()? {
        File::options()
            .append(true)
            .create(true)
            .mode(OWNER_ONLY)
            .open(path)?;
    }
    Ok(())
}

/// Closes a database that everyone can read, as a default umask leaves one. Any other mode is
/// somebody's choice.
pub(crate) fn make_private(path: &Path) {
    let Ok(path) = path.canonicalize() else {
        return;
    };
    for suffix in ["", "-wal", "-shm"] {
        let mut file = path.clone().into_os_string();
        file.push(suffix);
        let Ok(mode) = fs::metadata(&file).map(|found| found.permissions().mode()) else {
            continue;
        };
        if mode & OTHERS == OTHERS_READ {
            let kept = if mode & GROUP_WRITES == 0 {
                0o700
            } else {
                0o770
            };
            // Only the owner may do this, and anyone else who can open the database may still use
            // it.
            let _ = fs::set_permissions(&file, Permissions::from_mode(mode & kept));
        }
    }
}

/// The URL of the SQLite database at `path`.
pub fn sqlite_url(path: &Path) -> String {
    format!(
        "sqlite:{}",
        path.to_string_lossy()
            .replace('%', "%25")
            .replace('?', "%3F")
    )
}

/// No database was named. A default in the working folder would make work new again when it is
/// started from another.
#[derive(Debug, thiserror::Error)]
pub enum Unnamed {
    #[error(
        "no database is named; set {variable} to sqlite:/ABSOLUTE/FILE, postgres://... or \
         mysql://..."
    )]
    Nothing { variable: &'static str },
    #[error("no database is named, and this folder has one; to go on with it, set {variable} to \
        {:?}", sqlite_url(.path))]
    Found {
        variable: &'static str,
        path: PathBuf,
    },
}

impl Unnamed {
    /// Asks for `variable`, and points to `usual_file` if the working folder has it.
    pub fn new(variable: &'static str, usual_file: &str) -> Self {
        match Path::new(usual_file).canonicalize() {
            Ok(path) => Self::Found { variable, path },
            Err(_) => Self::Nothing { variable },
        }
    }
}
