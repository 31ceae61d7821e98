//! What a `Janitor`'s supervisor does once the harness has hung up: it runs a last command, and
//! removes folders.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::SigSet;

use crate::removal::remove_dir;

const COMMAND_LIMIT: Duration = Duration::from_secs(60);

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
