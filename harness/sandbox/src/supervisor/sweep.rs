//! What a `Janitor`'s supervisor does once the harness has hung up: it runs a last command, and
//! removes folders.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::SigSet;

const COMMAND_LIMIT: Duration = Duration::from_secs(60);
const REMOVAL_TRIES: u32 = 50;

pub(super) fn sweep(dirs: &[OsString], command: &[OsString]) {
    if let Some((program, arguments)) = command.split_first()
        && let Ok(mut child) = start(program, arguments)
    {
        let started = Instant::now();
        while matches!(child.try_wait(), Ok(None)) && started.elapsed() < COMMAND_LIMIT {
            sleep(Duration::from_millis(5));
        }
        let _ = child.kill();
        let _ = child.wait();
    }
    dirs.iter().map(Path::new).for_each(remove_dir);
}

fn start(program: &OsString, arguments: &[OsString]) -> io::Result<Child> {
    let mut command = Command::new(program);
    // SAFETY: setting a mask is async-signal-safe. The janitor's own blocks every signal, and would
    // be inherited.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    command.args(arguments).stdin(Stdio::null()).spawn()
}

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
