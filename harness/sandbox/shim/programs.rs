//! Tells the harness of each program that is started, so that it learns of those that the shim will
//! not reach, however briefly they live.

use core::ffi::{CStr, c_char, c_int, c_void};

use crate::kernel::AT_FDCWD;
use crate::page::{NOTE_TEXT, Note, VARIABLE};
use crate::{c_library, trial};

type Any = *const c_void;
type Text = *const c_char;
type Texts = *const Text;

unsafe extern "C" {
    static environ: Texts;
}

unsafe fn has_shim(environment: Texts) -> bool {
    let has = |name: &[u8]| {
        let entries = (0..)
            .map(|index| *environment.add(index))
            .take_while(|entry| !entry.is_null());
        let mut rests =
            entries.filter_map(|entry| CStr::from_ptr(entry).to_bytes().strip_prefix(name));
        rests.any(|rest| matches!(rest, [b'=', _, ..]))
    };
    !environment.is_null() && has(b"LD_PRELOAD") && has(VARIABLE.to_bytes())
}

/// Returns whether `dir` has such a program.
unsafe fn note_in(dir: &[u8], name: &[u8], environment: Texts) -> bool {
    const X_OK: i64 = 1;
    let mut path = [0_u8; NOTE_TEXT];
    let mut length = 0;
    if dir.first().or(name.first()) != Some(&b'/') {
        let size = system_call!(GETCWD, &raw mut path, NOTE_TEXT);
        length = (size - 1).max(0) as usize;
    }
    for part in [dir, name].into_iter().filter(|part| !part.is_empty()) {
        let slash = (part.first() != Some(&b'/')).then_some(&b'/');
        for byte in slash.into_iter().chain(part) {
            let Some([cell, _]) = path.get_mut(length..length + 2) else {
                return false;
            };
            *cell = *byte;
            length += 1;
        }
    }
    let found = system_call!(FACCESSAT, AT_FDCWD, &raw const path, X_OK) == 0;
    if found && let Some(path) = path.get(..length) {
        let kind = if has_shim(environment) {
            Note::EXECUTES
        } else {
            Note::EXECUTES_BARE
        };
        trial::note(kind, 0, path);
    }
    found
}

unsafe fn note_path(path: Text, environment: Texts) {
    if !path.is_null() {
        note_in(&[], CStr::from_ptr(path).to_bytes(), environment);
    }
}

unsafe fn note_name(name: Text, environment: Texts) {
    if name.is_null() || CStr::from_ptr(name).to_bytes().contains(&b'/') {
        return note_path(name, environment);
    }
    let dirs = c_library::getenv(c"PATH".as_ptr());
    let dirs = if dirs.is_null() {
        c"/bin:/usr/bin"
    } else {
        CStr::from_ptr(dirs)
    };
    let _ = dirs
        .to_bytes()
        .split(|byte| *byte == b':')
        .any(|dir| note_in(dir, CStr::from_ptr(name).to_bytes(), environment));
}

stand_in! {
    fn execve(path: Text, arguments: Texts, environment: Texts) -> c_int {
        note_path(path, environment);
        next::execve(path, arguments, environment)
    }

    fn execv(path: Text, arguments: Texts) -> c_int {
        note_path(path, environ);
        next::execv(path, arguments)
    }

    fn execvp(name: Text, arguments: Texts) -> c_int {
        note_name(name, environ);
        next::execvp(name, arguments)
    }

    fn execvpe(name: Text, arguments: Texts, environment: Texts) -> c_int {
        note_name(name, environment);
        next::execvpe(name, arguments, environment)
    }

    fn posix_spawn(pid: Any, path: Text, todo: Any, how: Any, argv: Texts, env: Texts) -> c_int {
        note_path(path, env);
        next::posix_spawn(pid, path, todo, how, argv, env)
    }

    fn posix_spawnp(pid: Any, name: Text, todo: Any, how: Any, argv: Texts, env: Texts) -> c_int {
        note_name(name, env);
        next::posix_spawnp(pid, name, todo, how, argv, env)
    }
}
