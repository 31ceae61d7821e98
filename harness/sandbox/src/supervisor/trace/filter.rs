//! The seccomp filter that stops a traced program at the calls that may change a file, and at no
//! others.

use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};
use nix::errno::Errno;

use super::decode::{Only, SYSCALLS};
use super::tracee::{ARCH, X32};

// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

/// Applies to this process and all that it starts. Without a tracer, the calls would fail.
pub(crate) fn install() -> io::Result<()> {
    let mut instructions = program();
    let program = libc::sock_fprog {
        len: instructions.len() as u16,
        filter: instructions.as_mut_ptr(),
    };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: `program` points at `instructions`, and both outlive the call.
    let install =
        || Errno::result(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) });
    // Giving up privileges breaks `sudo` and the like, so it is done only where the kernel insists.
    if install().is_err() {
        nix::sys::prctl::set_no_new_privs()?;
        install()?;
    }
    Ok(())
}

fn program() -> Vec<sock_filter> {
    let (allow, trace) = (
        answer(libc::SECCOMP_RET_ALLOW),
        answer(libc::SECCOMP_RET_TRACE),
    );
    // 32-bit calls have other numbers. They all stop, so that the tracer can say that it cannot
    // read them.
    let mut program = vec![
        load(ARCHITECTURE),
        skip_unless(BPF_JEQ, ARCH, 1),
        jump(1),
        trace,
    ];
    program.extend([load(NUMBER), skip_unless(BPF_JSET, X32, 1), trace]);
    let mut on = |number: c_long, body: &[sock_filter]| {
        program.push(skip_unless(BPF_JEQ, number as u32, body.len() as u8));
        program.extend(body);
    };
    // What goes through a ring or a queue makes no call to stop at. Its users fall back on plain
    // calls.
    for number in [libc::SYS_io_uring_setup, libc::SYS_io_setup] {
        on(
            number,
            &[answer(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32)],
        );
    }
    for &(number, _, only) in SYSCALLS {
        let when = |index: u32, test, value| {
            [
                load(ARGUMENTS + 8 * index),
                skip_unless(test, value, 1),
                trace,
                allow,
            ]
        };
        match only {
            Only::Always => on(number, &[trace]),
            Only::FlagsIn(index, flags) => on(number, &when(index, BPF_JSET, flags as u32)),
            Only::Requests([first, second]) => {
                on(
                    number,
                    &[
                        load(ARGUMENTS + 8),
                        skip_unless(BPF_JEQ, first, 1),
                        trace,
                        skip_unless(BPF_JEQ, second, 1),
                        trace,
                        allow,
                    ],
                );
            }
        }
    }
    program.push(allow);
    program
}

fn load(offset: u32) -> sock_filter {
    sock_filter {
        code: (BPF_LD | BPF_W | BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: offset,
    }
}

fn skip_unless(test: u32, value: u32, count: u8) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | test) as u16,
        jt: 0,
        jf: count,
        k: value,
    }
}

fn jump(count: u32) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | libc::BPF_JA) as u16,
        jt: 0,
        jf: 0,
        k: count,
    }
}

fn answer(action: u32) -> sock_filter {
    sock_filter {
        code: BPF_RET as u16,
        jt: 0,
        jf: 0,
        k: action,
    }
}
