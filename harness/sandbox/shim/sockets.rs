//! Sockets: their time limits, and Nagle's algorithm.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::clocks::Timeval;
use crate::kernel::EAGAIN;
use crate::waiter::Limit;
use crate::{c_library, trial};

type Any = *mut c_void;
/// A level and a name.
type Setting = (c_int, c_int);

const SO_TYPE: Setting = (1, 3);
const SO_RCVTIMEO: Setting = (1, 20);
const SO_SNDTIMEO: Setting = (1, 21);
const TCP_NODELAY: Setting = (6, 1);

/// What this process has done. With both, the C library may wait under a limit inside a stream's
/// functions, unseen.
static SETS_LIMITS: AtomicBool = AtomicBool::new(false);
static OPENS_STREAMS: AtomicBool = AtomicBool::new(false);

fn note_limit_on_stream(done: &AtomicBool) {
    done.store(true, Relaxed);
    if let Some(page) =
        trial::page().filter(|_| SETS_LIMITS.load(Relaxed) && OPENS_STREAMS.load(Relaxed))
    {
        page.has_limited_streams.store(true, Relaxed);
    }
}

unsafe fn setting<T: Default>(fd: c_int, (level, name): Setting) -> T {
    let mut value = T::default();
    let mut size = size_of::<T>() as u32;
    system_call!(GETSOCKOPT, fd, level, name, &raw mut value, &raw mut size);
    value
}

/// Nagle's algorithm holds data back until a timer in the kernel fires. Meanwhile everybody sleeps,
/// and the trial would look idle with a request in flight.
unsafe fn send_at_once(fd: c_int) {
    let on: c_int = 1;
    let (level, name) = TCP_NODELAY;
    system_call!(SETSOCKOPT, fd, level, name, &raw const on, 4);
}

unsafe fn limited<R: Into<i64>>(fd: c_int, limit: Setting, mut call: impl FnMut() -> R) -> i64 {
    let has_limits = trial::page().is_some_and(|page| page.has_socket_limits.load(Relaxed));
    let limit = has_limits.then(|| setting::<Timeval>(fd, limit));
    match limit.map_or(0, Timeval::to_nanos) {
        0 => call().into(),
        nanos => Limit::after(nanos)
            .wait_once(|_| call().into())
            .unwrap_or_else(|| c_library::fail(EAGAIN).into()),
    }
}

stand_in! {
    fn setsockopt(fd: c_int, level: c_int, name: c_int, value: Any, size: u32) -> c_int {
        let result = next::setsockopt(fd, level, name, value, size);
        match (level, name) {
            SO_RCVTIMEO | SO_SNDTIMEO => {
                trial::page().inspect(|page| page.has_socket_limits.store(true, Relaxed));
                note_limit_on_stream(&SETS_LIMITS);
            }
            TCP_NODELAY => send_at_once(fd),
            _ => {}
        }
        result
    }

    fn fdopen(fd: c_int, mode: Any) -> i64 {
        if setting::<c_int>(fd, SO_TYPE) != 0 {
            note_limit_on_stream(&OPENS_STREAMS);
        }
        match next::fdopen(fd, mode) {
            // How `next` fails, where a stream's functions give null.
            -1 => 0,
            stream => stream,
        }
    }

    fn listen(fd: c_int, backlog: c_int) -> c_int {
        send_at_once(fd);
        next::listen(fd, backlog)
    }

    fn connect(fd: c_int, address: Any, size: u32) -> c_int {
        send_at_once(fd);
        next::connect(fd, address, size)
    }

    fn accept(fd: c_int, address: Any, size: Any) -> c_int {
        limited(fd, SO_RCVTIMEO, || next::accept(fd, address, size)) as c_int
    }

    fn accept4(fd: c_int, address: Any, size: Any, flags: c_int) -> c_int {
        limited(fd, SO_RCVTIMEO, || next::accept4(fd, address, size, flags)) as c_int
    }

    fn read(fd: c_int, buffer: Any, size: usize) -> i64 {
        limited(fd, SO_RCVTIMEO, || next::read(fd, buffer, size))
    }

    fn __read_chk(fd: c_int, buffer: Any, size: usize, room: usize) -> i64 {
        limited(fd, SO_RCVTIMEO, || next::__read_chk(fd, buffer, size, room))
    }

    fn readv(fd: c_int, buffers: Any, count: c_int) -> i64 {
        limited(fd, SO_RCVTIMEO, || next::readv(fd, buffers, count))
    }

    fn recv(fd: c_int, buffer: Any, size: usize, flags: c_int) -> i64 {
        limited(fd, SO_RCVTIMEO, || next::recv(fd, buffer, size, flags))
    }

    fn __recv_chk(fd: c_int, buffer: Any, size: usize, room: usize, flags: c_int) -> i64 {
        limited(fd, SO_RCVTIMEO, || next::__recv_chk(fd, buffer, size, room, flags))
    }

    fn recvfrom(fd: c_int, buffer: Any, size: usize, flags: c_int, from: Any, length: Any) -> i64 {
        limited(fd, SO_RCVTIMEO, || next::recvfrom(fd, buffer, size, flags, from, length))
    }

    fn recvmsg(fd: c_int, message: Any, flags: c_int) -> i64 {
        limited(fd, SO_RCVTIMEO, || next::recvmsg(fd, message, flags))
    }

    fn write(fd: c_int, buffer: Any, size: usize) -> i64 {
        limited(fd, SO_SNDTIMEO, || next::write(fd, buffer, size))
    }

    fn writev(fd: c_int, buffers: Any, count: c_int) -> i64 {
        limited(fd, SO_SNDTIMEO, || next::writev(fd, buffers, count))
    }

    fn send(fd: c_int, buffer: Any, size: usize, flags: c_int) -> i64 {
        limited(fd, SO_SNDTIMEO, || next::send(fd, buffer, size, flags))
    }

    fn sendto(fd: c_int, buffer: Any, size: usize, flags: c_int, address: Any, length: u32) -> i64 {
        limited(fd, SO_SNDTIMEO, || next::sendto(fd, buffer, size, flags, address, length))
    }

    fn sendmsg(fd: c_int, message: Any, flags: c_int) -> i64 {
        limited(fd, SO_SNDTIMEO, || next::sendmsg(fd, message, flags))
    }
}
