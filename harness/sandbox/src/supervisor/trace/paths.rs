//! Where a tracee's paths lead. The supervisor has another working folder and other descriptors, so
//! it goes by way of `/proc`.

use std::fs;
use std::path::{Path, PathBuf};

use super::tracee::Tracee;

/// The kernel's own limit on a chain of symbolic links.
const MAX_LINKS: usize = 40;

/// A path that leads the supervisor where `path`, from the folder `dir`, leads the tracee.
pub(super) fn reach(tracee: Tracee, dir: i32, path: &Path) -> PathBuf {
    let own = PathBuf::from(format!("/proc/{}", tracee.0));
    for (prefix, meaning) in [
        ("/proc/self", ""),
        ("/proc/thread-self", ""),
        ("/dev/fd", "fd"),
        ("/", "root"),
    ] {
        if let Ok(rest) = path.strip_prefix(prefix) {
            return own.join(meaning).join(rest);
        }
    }
    match dir {
        libc::AT_FDCWD => own.join("cwd").join(path),
        fd => own.join(format!("fd/{fd}")).join(path),
    }
}

/// Resolves every part but the last, which need not exist.
pub(super) fn real_name(path: &Path) -> Option<PathBuf> {
    match path.file_name() {
        Some(name) => Some(path.parent()?.canonicalize().ok()?.join(name)),
        None => path.canonicalize().ok(),
    }
}

/// Follows the last part too, even to a file that does not exist yet.
pub(super) fn follow(mut path: PathBuf) -> Option<PathBuf> {
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            return Some(path);
        };
        path = real_name(&path.parent()?.join(target))?;
    }
    None
}
