//! Removes a folder that programs have written in, whatever state they left it in.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

const REMOVAL_TRIES: u32 = 50;

/// Tries again, because programs that other supervisors are killing at this moment may still be
/// adding files.
pub(crate) fn remove_dir(dir: &Path) {
    for _ in 0..REMOVAL_TRIES {
        match fs::remove_dir_all(dir).map_err(|error| error.kind()) {
            Ok(()) | Err(ErrorKind::NotFound) => return,
            Err(ErrorKind::PermissionDenied) => unlock(dir.to_owned()),
            Err(_) => sleep(Duration::from_millis(20)),
        }
    }
}

/// Makes folders that a program left read-only writable, without following links.
fn unlock(top: PathBuf) {
    let mut dirs = vec![top];
    while let Some(dir) = dirs.pop() {
        if fs::symlink_metadata(&dir).is_ok_and(|metadata| metadata.is_dir()) {
            let _ = fs::set_permissions(&dir, Permissions::from_mode(0o700));
            dirs.extend(
                fs::read_dir(&dir)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.path()),
            );
        }
    }
}
