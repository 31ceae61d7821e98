//! What the shim takes from the C library as it is, `errno` above all.

use core::ffi::{c_char, c_int};

#[link(name = "c")]
#[link(name = "dl")]
#[link(name = "pthread")]
unsafe extern "C" {
    pub fn abort() -> !;
    pub fn getenv(name: *const c_char) -> *const c_char;
    fn __errno_location() -> *mut c_int;
}

pub fn errno() -> c_int {
    unsafe { *__errno_location() }
}

pub fn set_errno(error: c_int) {
    unsafe { *__errno_location() = error }
}

pub fn fail(error: c_int) -> c_int {
    set_errno(error);
    -1
}
