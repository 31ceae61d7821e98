//! Looks at files that the trial's view has not touched, without stopping for the tracer. This only
//! saves time: a call that is not made here is made as usual, and the tracer sees it.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::SeqCst;

use crate::mapping::Mapping;
use crate::names::{self, ALL, CHANGING, SIZE, UNWATCHED};
use crate::{c_library, kernel};

const AT_SYMLINK_NOFOLLOW: c_int = 0x100;
const ENOENT: i64 = 2;
/// Where `struct stat` has its mode, in units of four bytes.
const MODE: usize = if cfg!(target_arch = "x86_64") { 6 } else { 4 };
const S_IFMT: u32 = 0o170_000;
const S_IFDIR: u32 = 0o040_000;
const S_IFREG: u32 = 0o100_000;

unsafe fn is_untouched(path: *const c_char) -> bool {
    static TABLE: Mapping<[AtomicU8; SIZE]> = Mapping::new(names::VARIABLE);
    let Some(table) = TABLE.get().filter(|_| !path.is_null()) else {
        return false;
    };
    let path = CStr::from_ptr(path).to_bytes();
    let mut parts = path
        .split(|byte| *byte == b'/')
        .filter(|part| !matches!(*part, [] | b"."));
    let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
    let is_clear = |place: usize| table.get(place).is_some_and(|it| it.load(SeqCst) == 0);
    path.starts_with(b"/")
        // The tracer has its own answers for some of what is under these, and for certificates.
        && !matches!(parts.next(), Some(b"etc" | b"proc" | b"dev" | b".."))
        && !name.ends_with(b".crt")
        && !parts.any(|part| part == b"..")
        && !matches!(name, [] | b".")
        && is_clear(ALL)
        && is_clear(names::place_of(name))
}

/// What `stat` and `lstat` would both return, if that can be known here.
pub unsafe fn stat(path: *const c_void, out: *mut c_void) -> Option<c_int> {
    if !is_untouched(path.cast()) {
        return None;
    }
    match system_call!(FSTATAT, UNWATCHED, path, out, AT_SYMLINK_NOFOLLOW) {
        0 => matches!(*out.cast::<u32>().add(MODE) & S_IFMT, S_IFREG | S_IFDIR).then_some(0),
        error if error == -ENOENT => Some(c_library::fail(ENOENT as c_int)),
        _ => None,
    }
}

pub unsafe fn open_to_read(path: *const c_void, flags: c_int) -> Option<c_int> {
    let mut found = [0_u64; 18];
    if flags & CHANGING != 0 {
        return None;
    }
    Some(match stat(path, found.as_mut_ptr().cast())? {
        0 => kernel::with_errno(system_call!(OPENAT, UNWATCHED, path, flags)) as c_int,
        failure => failure,
    })
}

// These are variadic in C, as `syscall` is.
stand_in! {
    fn open(path: *const c_void, flags: c_int, mode: c_uint) -> c_int {
        open_to_read(path, flags).unwrap_or_else(|| next::open(path, flags, mode))
    }

    fn open64(path: *const c_void, flags: c_int, mode: c_uint) -> c_int {
        open_to_read(path, flags).unwrap_or_else(|| next::open64(path, flags, mode))
    }
}
