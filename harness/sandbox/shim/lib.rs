//! The library that is preloaded into a trial's programs, to put them on the trial's clock.
//!
//! It adds the trial's offset to every reading of a clock, and publishes the deadline of every
//! wait. It never decides to skip time: the harness does, and then signals the threads whose
//! deadlines have passed. It also spares the tracer most looks at files: see `files`.
//!
//! These functions stand in for the C library's, and have their contracts: a pointer is null or
//! valid. They run inside allocators, signal handlers and children of `vfork`, so they allocate
//! nothing. No value here has a destructor, because `pthread_cancel` and `longjmp` leave through
//! them.
#![no_std]
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "every line here is foreign calls, under the one contract above"
)]

#[macro_use]
mod kernel;
#[macro_use]
mod next;

mod clocks;
mod files;
mod mapping;
#[path = "../src/view/names.rs"]
mod names;
#[path = "../src/clock/page.rs"]
mod page;
mod programs;
mod sockets;
mod stamps;
mod timers;
mod waiter;
mod waits;

use core::ffi::{c_char, c_int};
use core::sync::atomic::Ordering::SeqCst;

use mapping::Mapping;
use page::{NOTE_TEXT, Note, Page};

#[link(name = "c")]
#[link(name = "dl")]
#[link(name = "pthread")]
unsafe extern "C" {
    fn abort() -> !;
    fn getenv(name: *const c_char) -> *const c_char;
    fn __errno_location() -> *mut c_int;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe { abort() }
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: unsafe extern "C" fn() = start;

unsafe extern "C" fn start() {
    let saved = errno();
    for find in [
        clocks::find,
        files::find,
        programs::find,
        sockets::find,
        stamps::find,
        timers::find,
        waits::find,
    ] {
        find();
    }
    if page().is_some() {
        waiter::handle_wake_signal();
        timers::start();
    }
    set_errno(saved);
}

fn page() -> Option<&'static Page> {
    static PAGE: Mapping<Page> = Mapping::new(page::VARIABLE);
    PAGE.get()
}

fn offset() -> i64 {
    page().map_or(0, |page| page.offset.load(SeqCst))
}

/// Tells the harness, unless it has been told. Returns false if there is no room.
fn note(kind: u32, number: u32, text: &[u8]) -> bool {
    let Some(page) = page() else { return true };
    let text = &text[..text.len().min(NOTE_TEXT)];
    let same = |note: &Note| {
        (note.kind.load(SeqCst), note.number.load(SeqCst)) == (kind, number)
            && note.text().eq(text.iter().copied())
    };
    if page.notes.used().iter().any(same) {
        return true;
    }
    let Some(note) = page.notes.grow() else {
        return false;
    };
    note.text
        .iter()
        .zip(text)
        .for_each(|(cell, byte)| cell.store(*byte, SeqCst));
    note.length.store(text.len(), SeqCst);
    note.number.store(number, SeqCst);
    note.kind.store(kind, SeqCst);
    true
}

/// Stops the trial's clock from jumping, for good.
fn overflow() {
    page().inspect(|page| page.overflowed.store(true, SeqCst));
}

fn errno() -> c_int {
    unsafe { *__errno_location() }
}

fn set_errno(error: c_int) {
    unsafe { *__errno_location() = error }
}

fn fail(error: c_int) -> c_int {
    set_errno(error);
    -1
}
