//! Calls that the time handler has a thread make in place of its own, which it makes afterwards.

use libc::c_long;

use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::filter::{self, When};
use crate::supervisor::trace::handler::Step;
use crate::tree;

pub(super) fn substitute(call: &mut Call, number: c_long, arguments: &[u64]) -> Step {
    call.number = number;
    call.arguments = [0; 6];
    call.arguments[..arguments.len()].copy_from_slice(arguments);
    Step::Substitute
}

/// The address of a copy in the thread's scratch memory. If there is none, the call that is given
/// it fails.
pub(super) fn lend(call: &mut Call, bytes: &[u8]) -> u64 {
    call.scratch(bytes).unwrap_or(u64::MAX)
}

/// Has every thread of the process stop at these calls too.
pub(super) fn add_filter(call: &mut Call, wanted: &[(c_long, When)]) -> Step {
    if !tree::may_add_filter(call.tracee.0) {
        let arguments = [libc::PR_SET_NO_NEW_PRIVS as u64, 1, 0, 0, 0, 0];
        return Step::RunFirst(libc::SYS_prctl, arguments);
    }
    let instructions = filter::program(wanted).unwrap_or_default();
    let mut bytes = Vec::new();
    for instruction in &instructions {
        bytes.extend(instruction.code.to_ne_bytes());
        bytes.extend([instruction.jt, instruction.jf]);
        bytes.extend(instruction.k.to_ne_bytes());
    }
    // A `sock_fprog`.
    let program = [instructions.len() as u64, lend(call, &bytes)];
    let program = lend(call, &program.map(u64::to_ne_bytes).concat());
    let mode = libc::SECCOMP_SET_MODE_FILTER.into();
    let arguments = [mode, libc::SECCOMP_FILTER_FLAG_TSYNC, program];
    substitute(call, libc::SYS_seccomp, &arguments)
}
