//! Sockets: their time limits, and whom they lead to.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::clocks::Timeval;
use crate::kernel::{self, EAGAIN, EINPROGRESS};
use crate::page::Note;
use crate::waiter::Limit;
use crate::{c_library, trial};

type Any = *mut c_void;
/// A level and a name.
type Setting = (c_int, c_int);

const SO_TYPE: Setting = (1, 3);
const SO_PEERCRED: Setting = (1, 17);
const SO_RCVTIMEO: Setting = (1, 20);
const SO_SNDTIMEO: Setting = (1, 21);
const TCP_NODELAY: Setting = (6, 1);
const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
const SOCK_DGRAM: c_int = 2;
const DNS_PORT: u32 = 53;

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

enum Address<'a> {
    Unix(&'a [u8]),
    Ip(&'a [u8], u32),
}

fn parse(address: &[u8]) -> Option<Address<'_>> {
    let (family, rest) = address.split_first_chunk()?;
    let port = || Some(u16::from_be_bytes(*rest.first_chunk()?).into());
    match u16::from_ne_bytes(*family) {
        AF_UNIX => Some(Address::Unix(rest)),
        AF_INET => Some(Address::Ip(rest.get(2..6)?, port()?)),
        AF_INET6 => Some(Address::Ip(rest.get(6..22)?, port()?)),
        _ => None,
    }
}

/// An answer from outside the trial takes real time, so the harness must know of every peer that
/// may give one.
unsafe fn note_peer(fd: c_int, address: &[u8]) {
    let is_datagram = setting::<c_int>(fd, SO_TYPE) == SOCK_DGRAM;
    let noted = match parse(address) {
        Some(Address::Ip(host, port)) if !is_datagram || port == DNS_PORT => {
            trial::note(Note::CONNECTS_TO_PORT, port, host)
        }
        Some(Address::Unix(path)) if !is_datagram => {
            // A path ends at a zero byte, but an abstract name starts with one.
            let name = path
                .split(|byte| *byte == 0)
                .find(|part| !part.is_empty())
                .unwrap_or_default();
            let [pid, _, _] = setting::<[u32; 3]>(fd, SO_PEERCRED);
            trial::note(Note::CONNECTS_TO_PROCESS, pid, name)
        }
        _ => true,
    };
    if !noted {
        trial::overflow();
    }
}

unsafe fn note_listener(fd: c_int) {
    let mut address = [0_u8; 128];
    let mut size = 128_u32;
    system_call!(GETSOCKNAME, fd, &raw mut address, &raw mut size);
    match parse(&address) {
        Some(Address::Ip(_, port)) => trial::note(Note::LISTENS_ON_PORT, port, &[]),
        _ => trial::note(Note::LISTENS_AS_PROCESS, system_call!(GETPID) as u32, &[]),
    };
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
        let result = next::listen(fd, backlog);
        if result == 0 {
            note_listener(fd);
        }
        result
    }

    fn connect(fd: c_int, address: *const u8, size: u32) -> c_int {
        send_at_once(fd);
        let result = next::connect(fd, address, size);
        // On loopback, a refusal has already arrived.
        let is_refused = || kernel::is_ready(fd, kernel::POLLERR);
        if result == 0 || (c_library::errno() == EINPROGRESS && !is_refused()) {
            note_peer(fd, core::slice::from_raw_parts(address, size as usize));
        }
        result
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
