//! Waiting for a word of the page to change, as the harness and the tracer do it.

use std::sync::atomic::AtomicU32;

/// Ends at once unless the word has this value, and after a second at the latest.
pub(crate) fn wait(word: &AtomicU32, value: u32) {
    let limit = libc::timespec {
        tv_sec: 1,
        tv_nsec: 0,
    };
    // SAFETY: the word and the limit outlive the call.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, value, &limit) };
}

pub(super) fn wake(word: &AtomicU32) {
    // SAFETY: the word outlives the call.
    unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, i32::MAX) };
}
