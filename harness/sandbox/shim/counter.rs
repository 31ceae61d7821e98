//! Keeps a server from telling the time by the CPU's own counter, which no jump moves. Recent
//! releases of Redis and Valkey do so if `/proc/cpuinfo` says that the counter is steady.

use core::ffi::{CStr, c_char};

use crate::trial;

unsafe fn shown(path: *const c_char) -> *const c_char {
    let is_hidden =
        trial::is_server() && !path.is_null() && CStr::from_ptr(path) == c"/proc/cpuinfo";
    if is_hidden {
        c"/dev/null".as_ptr()
    } else {
        path
    }
}

// `next` fails with -1, where these give null.
stand_in! {
    fn fopen(path: *const c_char, mode: *const c_char) -> isize {
        match next::fopen(shown(path), mode) {
            -1 => 0,
            stream => stream,
        }
    }

    fn fopen64(path: *const c_char, mode: *const c_char) -> isize {
        match next::fopen64(shown(path), mode) {
            -1 => 0,
            stream => stream,
        }
    }
}
