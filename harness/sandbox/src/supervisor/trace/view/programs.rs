//! Starts a program that is in a layer. The kernel would look for a script's interpreter among the
//! real files, and would tell it the script's path in the layer, so both are done here instead.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use super::argument::PathArgument;
use crate::supervisor::trace::call::Call;
use crate::view::{Kind, Overlay, resolve};

/// The kernel's limit on scripts that are each other's interpreters.
const MAX_INTERPRETERS: usize = 4;
/// The kernel reads no more of a script's first line.
const MAX_LINE: u64 = 256;
/// Their addresses must fit in scratch memory.
const MAX_ARGUMENTS: u64 = 7000;

/// The argument at `list` holds the program's own arguments.
pub(super) fn execute(
    overlay: &mut Overlay,
    call: &mut Call,
    path: &PathArgument,
    follows: bool,
    list: usize,
) -> io::Result<()> {
    let mut found = path.file(overlay, follows)?;
    let is_from_cwd = path.dir == libc::AT_FDCWD;
    let name = if is_from_cwd {
        &path.path
    } else {
        &found.node.path
    };
    let mut words = vec![name.clone().into_os_string()];
    let mut is_diverted = found.is_diverted;
    let mut real = overlay.top_path(&found.node);
    for _ in 0..MAX_INTERPRETERS {
        let is_file = found.node.kind == Kind::File;
        let Some(interpreter) = is_file.then(|| interpreter_of(&real)).flatten() else {
            break;
        };
        access(&real, AccessFlags::X_OK)?;
        let program = Path::new(&interpreter[0]);
        found = resolve(overlay, call.tracee.0, libc::AT_FDCWD, program, true)?;
        is_diverted |= found.is_diverted;
        real = overlay.top_path(&found.node);
        words.splice(..0, interpreter);
    }
    if is_diverted {
        path.replace(call, &real)?;
        if words.len() > 1 {
            replace_first_argument(call, list, &words)?;
        }
    }
    Ok(())
}

/// The program on a `#!` line, and the rest of the line as one argument if there is any.
fn interpreter_of(script: &Path) -> Option<Vec<OsString>> {
    let mut head = Vec::new();
    File::open(script)
        .ok()?
        .take(MAX_LINE)
        .read_to_end(&mut head)
        .ok()?;
    let mut lines = head
        .strip_prefix(b"#!")?
        .split(|byte| matches!(byte, b'\n' | 0));
    let words = (lines.next()?.trim_ascii()).splitn(2, |byte| matches!(byte, b' ' | b'\t'));
    let words: Vec<OsString> = words
        .map(|word| OsStr::from_bytes(word.trim_ascii()).into())
        .collect();
    (!words[0].is_empty()).then_some(words)
}

fn replace_first_argument(call: &mut Call, list: usize, words: &[OsString]) -> io::Result<()> {
    let mut addresses = Vec::new();
    for word in words {
        addresses.extend(
            call.scratch(&[word.as_bytes(), b"\0"].concat())?
                .to_ne_bytes(),
        );
    }
    let given = call.arguments[list];
    for index in (0..=MAX_ARGUMENTS).take_while(|_| given != 0) {
        match call.tracee.word_at(given + 8 * index) {
            None => return Err(Errno::EFAULT.into()),
            Some(0) => break,
            Some(_) if index == 0 => {}
            Some(_) if index == MAX_ARGUMENTS => return Err(Errno::E2BIG.into()),
            Some(address) => addresses.extend(address.to_ne_bytes()),
        }
    }
    addresses.extend([0; 8]);
    Ok(call.replace(list, &addresses)?)
}
