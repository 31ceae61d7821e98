//! Takes secrets out of what `/proc` and `ps` show of this process.
//!
//! The kernel reads both from the process's own memory, where they lie as it was started, so
//! removing a variable is not enough. This matters for commands that have no PID namespace, and for
//! arguments, which every user can see.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

/// The starts of the variables that hold no secret, and that a library may read at any time.
const HARMLESS: [&str; 12] = [
    "PATH=",
    "HOME=",
    "LANG=",
    "TZ=",
    "TMPDIR=",
    "SQLITE_TMPDIR=",
    "SSL_CERT_",
    "RUST_BACKTRACE=",
    "LD_",
    "RES_OPTIONS=",
    "LOCALDOMAIN=",
    "HOSTALIASES=",
];
/// The fields of `/proc/self/stat`, counted from after the program's name, that hold the first of
/// two bounds.
const ARGUMENTS: usize = 45;
const VARIABLES: usize = 47;

/// Erases every variable that is not harmless and does not start with `spared`, and each argument
/// that is a URL with a user or a query. Read them first.
pub fn erase(spared: Option<&str>) {
    let is_kept = |entry: &[u8]| {
        HARMLESS
            .into_iter()
            .chain(spared)
            .any(|start| entry.starts_with(start.as_bytes()))
    };
    let erased = overwrite(VARIABLES, 0, |entry| !is_kept(entry)).and(overwrite(
        ARGUMENTS,
        b'*',
        may_hold_password,
    ));
    if let Err(error) = erased {
        eprintln!("broker: cannot hide this process's variables and arguments from /proc: {error}");
    }
}

fn may_hold_password(argument: &[u8]) -> bool {
    argument.windows(3).any(|part| part == b"://")
        && argument.iter().any(|byte| b"@?".contains(byte))
}

fn overwrite(field: usize, filler: u8, is_secret: impl Fn(&[u8]) -> bool) -> io::Result<()> {
    let stat = fs::read("/proc/self/stat")?;
    let (start, end) =
        bounds(&String::from_utf8_lossy(&stat), field).ok_or(io::ErrorKind::Unsupported)?;
    let memory = File::options()
        .read(true)
        .write(true)
        .open("/proc/self/mem")?;
    let mut area = vec![0; end.saturating_sub(start)];
    memory.read_exact_at(&mut area, start as u64)?;
    for entry in area
        .split_mut(|byte| *byte == 0)
        .filter(|entry| is_secret(entry))
    {
        entry.fill(filler);
    }
    memory.write_all_at(&area, start as u64)
}

fn bounds(stat: &str, field: usize) -> Option<(usize, usize)> {
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(field);
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}
