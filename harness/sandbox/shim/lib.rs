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

mod c_library;
mod clocks;
mod counter;
mod files;
mod listings;
mod mapping;
#[path = "../src/view/names.rs"]
mod names;
#[path = "../src/clock/page.rs"]
mod page;
#[path = "../src/clock/shared.rs"]
mod shared;
mod sockets;
mod stamps;
mod timers;
mod trial;
mod waiter;
mod waits;

use c_library::{abort, errno, set_errno};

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
        counter::find,
        files::find,
        listings::find,
        sockets::find,
        stamps::find,
        timers::find,
        waits::find,
    ] {
        find();
    }
    if trial::page().is_some() {
        waiter::handle_wake_signal();
        timers::start();
    }
    set_errno(saved);
}
