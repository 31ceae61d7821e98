//! The memory that the harness shares with every program of a trial. The shim compiles this file
//! too.
//!
//! It starts as zeros. Any process may die between two writes, so nothing here is a lock that
//! others wait on for long.
#![allow(dead_code, reason = "the harness and the shim each use their own half")]

use core::ffi::CStr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicUsize};

/// Holds the path of the page.
pub const VARIABLE: &CStr = c"ATMOSTONCE_CLOCK";
/// SIGSTOP ends a wait that the tracer has published. The tracer keeps it from the program.
pub const TRACED_WAKE_SIGNAL: i32 = 19;
/// SIGURG ends a wait. It is ignored by default, so a stray one harms nobody.
pub const WAKE_SIGNAL: i32 = 23;
/// Postgres has its own use for SIGURG. SIGWINCH is ignored by default too.
pub const SERVER_WAKE_SIGNAL: i32 = 28;
pub const SECOND: i64 = 1_000_000_000;

/// Times are in nanoseconds.
#[repr(C)]
pub struct Page {
    /// Trial time minus real time. It only grows.
    pub offset: AtomicI64,
    /// The page is a database server's, and not a trial's.
    pub is_servers: AtomicBool,
    /// On a server's page, the offset of the clocks that tell the date.
    pub date_offset: AtomicI64,
    /// Set by a program with more timers than can be followed.
    pub overflowed: AtomicBool,
    /// Until a program sets a time limit on a socket, which any other may inherit, reads and writes
    /// cost nothing extra.
    pub has_socket_limits: AtomicBool,
    /// A program that sets such limits also puts a socket behind a `FILE` stream.
    pub has_limited_streams: AtomicBool,
    pub slots: List<Slot, 2048>,
    pub jumps: List<Jump, 16384>,
}

#[repr(C)]
pub struct List<T, const N: usize> {
    used: AtomicUsize,
    items: [T; N],
}

impl<T, const N: usize> List<T, N> {
    pub fn used(&self) -> &[T] {
        &self.items[..self.used.load(SeqCst).min(N)]
    }

    /// Puts one more item in use. Others can see it before it is filled.
    pub fn grow(&self) -> Option<&T> {
        self.items.get(self.used.fetch_add(1, SeqCst))
    }

    /// The same for a list with one writer, which can fill the item first.
    pub fn push(&self, fill: impl FnOnce(&T)) {
        if let Some(item) = self.items.get(self.used.load(SeqCst)) {
            fill(item);
            self.used.fetch_add(1, SeqCst);
        }
    }
}

/// A thread in a wait that has a time limit.
#[repr(C)]
pub struct Slot {
    /// [`Slot::FREE`], the thread's id, or that with [`Slot::LOCKED`] while one side works on the
    /// slot.
    pub owner: AtomicU32,
    /// How often the harness has signalled this wait.
    pub wakes: AtomicU32,
    /// The thread looks after kernel timers, so every jump must wake it.
    pub watches_timers: AtomicBool,
    /// The tracer has published it, and not the shim.
    pub is_traced: AtomicBool,
    /// The thread has begun another wait, so it has left this one by `longjmp` or `exec`, or for a
    /// signal handler.
    pub abandoned: AtomicBool,
    /// On the trial's monotonic clock.
    pub deadline: AtomicI64,
    /// The `timespec` that the C library was given. The harness zeroes it before it signals, so a
    /// function that starts again after a signal, as `pthread_cond_timedwait` does, finds that its
    /// time is up.
    pub timeout: [AtomicI64; 2],
}

impl Slot {
    pub const FREE: u32 = 0;
    pub const LOCKED: u32 = 1 << 31;

    /// The one that ends this wait, given the one that the shim handles.
    pub fn signal(&self, of_shim: i32) -> i32 {
        if self.is_traced.load(SeqCst) {
            TRACED_WAKE_SIGNAL
        } else {
            of_shim
        }
    }

    pub fn pass(&self, from: u32, to: u32) -> bool {
        self.owner
            .compare_exchange(from, to, SeqCst, SeqCst)
            .is_ok()
    }
}

/// The kernel stamps files with real time. A stamp from `since` on is behind the trial's clock by
/// `offset`.
#[repr(C)]
pub struct Jump {
    pub since: AtomicI64,
    pub offset: AtomicI64,
}
