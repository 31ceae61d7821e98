//! The seccomp filter, which stops a traced program at the calls that handlers want and at no
//! others. It is inherited by all that the program starts.

use std::collections::BTreeMap;
use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_long};
use nix::errno::Errno;
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::tracee::{ARCH, X32};
use crate::view::names::{CHANGING, UNWATCHED};

// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

/// A condition on an argument, which is given by its index.
#[derive(Clone, Copy)]
pub(super) enum When {
    Always,
    AnyFlag(u8, i32),
    NoFlag(u8, i32),
    Equals(u8, u32),
    Differs(u8, u32),
    /// As an `int`.
    Positive(u8),
    NotNull(u8),
}

impl When {
    pub fn holds(self, arguments: &[u64; 6]) -> bool {
        let argument = |index: u8| arguments[usize::from(index)];
        match self {
            When::Always => true,
            When::AnyFlag(index, flags) => argument(index) as i32 & flags != 0,
            When::NoFlag(index, flags) => argument(index) as i32 & flags == 0,
            When::Equals(index, value) => argument(index) as u32 == value,
            When::Differs(index, value) => argument(index) as u32 != value,
            When::Positive(index) => argument(index) as i32 > 0,
            When::NotNull(index) => argument(index) != 0,
        }
    }

    /// Any one of them stops the call.
    fn rules(self) -> Result<Vec<SeccompRule>, BackendError> {
        let rule = |index, size, test, value| {
            SeccompRule::new(vec![SeccompCondition::new(index, size, test, value)?])
        };
        match self {
            When::Always => Ok(Vec::new()),
            When::AnyFlag(index, flags) => (0..32)
                .map(|bit| 1 << bit)
                .filter(|flag| flags as u64 & flag != 0)
                .map(|flag| rule(index, Dword, SeccompCmpOp::MaskedEq(flag), flag))
                .collect(),
            When::NoFlag(index, flags) => Ok(vec![rule(
                index,
                Dword,
                SeccompCmpOp::MaskedEq(flags as u64),
                0,
            )?]),
            When::Equals(index, value) => {
                Ok(vec![rule(index, Dword, SeccompCmpOp::Eq, value.into())?])
            }
            When::Differs(index, value) => {
                Ok(vec![rule(index, Dword, SeccompCmpOp::Ne, value.into())?])
            }
            When::Positive(index) => Ok(vec![SeccompRule::new(vec![
                SeccompCondition::new(index, Dword, SeccompCmpOp::Gt, 0)?,
                SeccompCondition::new(index, Dword, SeccompCmpOp::Le, i32::MAX as u64)?,
            ])?]),
            When::NotNull(index) => Ok(vec![rule(index, Qword, SeccompCmpOp::Ne, 0)?]),
        }
    }
}

pub(super) fn program(wanted: &[(c_long, When)]) -> io::Result<BpfProgram> {
    let mut instructions = stop_32_bit_calls();
    instructions.extend(let_the_shim_look());
    instructions.extend(compile(wanted).map_err(io::Error::other)?);
    Ok(instructions)
}

/// Applies to this process. Without a tracer, the calls would fail.
pub(super) fn install(wanted: &[(c_long, When)]) -> io::Result<()> {
    let mut instructions = program(wanted)?;
    let program = libc::sock_fprog {
        len: instructions.len() as u16,
        filter: instructions.as_mut_ptr().cast(),
    };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: `program` points at `instructions`, and both outlive the call.
    let install =
        || Errno::result(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) });
    // seccompiler's own `apply_filter` always gives up privileges. That breaks `sudo` and the like,
    // so it is done only where the kernel insists.
    if install().is_err() {
        nix::sys::prctl::set_no_new_privs()?;
        install()?;
    }
    Ok(())
}

fn compile(wanted: &[(c_long, When)]) -> Result<BpfProgram, BackendError> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for &(number, when) in wanted {
        rules.entry(number).or_default().extend(when.rules()?);
    }
    // A call with no rule always stops.
    for &(number, when) in wanted {
        if matches!(when, When::Always) {
            rules.insert(number, Vec::new());
        }
    }
    let machine = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Trace(0),
        machine,
    )?
    .try_into()
}

/// 32-bit calls have other numbers. seccompiler would let those of x32 through unseen, and kill a
/// program of another architecture without a word. They all stop, so that the tracer can say why.
fn stop_32_bit_calls() -> BpfProgram {
    vec![
        instruction(BPF_LD | BPF_W | BPF_ABS, ARCHITECTURE, 0, 0),
        instruction(BPF_JMP | BPF_JEQ, ARCH, 0, 2),
        instruction(BPF_LD | BPF_W | BPF_ABS, NUMBER, 0, 0),
        instruction(BPF_JMP | BPF_JSET, X32, 0, 1),
        instruction(BPF_RET, libc::SECCOMP_RET_TRACE, 0, 0),
    ]
}

/// Lets by the calls with which the shim reads files that a view has not touched, whatever handlers
/// want. None of them can change a file.
fn let_the_shim_look() -> BpfProgram {
    vec![
        instruction(BPF_LD | BPF_W | BPF_ABS, NUMBER, 0, 0),
        // A listing has the mark in the upper half of its descriptor.
        instruction(BPF_JMP | BPF_JEQ, libc::SYS_getdents64 as u32, 0, 2),
        instruction(BPF_LD | BPF_W | BPF_ABS, ARGUMENTS + 4, 0, 0),
        instruction(BPF_JMP | BPF_JEQ, UNWATCHED as u32, 6, 7),
        instruction(BPF_JMP | BPF_JEQ, libc::SYS_newfstatat as u32, 3, 0),
        instruction(BPF_JMP | BPF_JEQ, libc::SYS_openat as u32, 0, 5),
        instruction(BPF_LD | BPF_W | BPF_ABS, ARGUMENTS + 16, 0, 0),
        instruction(BPF_JMP | BPF_JSET, CHANGING as u32, 3, 0),
        instruction(BPF_LD | BPF_W | BPF_ABS, ARGUMENTS, 0, 0),
        instruction(BPF_JMP | BPF_JEQ, UNWATCHED as u32, 0, 1),
        instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ]
}

/// A jump skips `jt` instructions if its test holds, and `jf` if not.
fn instruction(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    let code = code as u16;
    sock_filter { code, jt, jf, k }
}
