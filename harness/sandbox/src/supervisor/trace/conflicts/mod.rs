//! Notices what a program tries that cannot work under a tracer, so that its failure can be
//! explained. Nothing here keeps anything in.

use std::fs;
use std::os::unix::fs::MetadataExt;

use libc::c_long;
use nix::errno::Errno;
use nix::unistd::geteuid;

use super::call::Call;
use super::filter::When;
use super::handler::{Handler, Step};
use super::tracee::Tracee;
use crate::conflict::{Conflict, ConflictKind};
use crate::message::{News, Outbox};

pub(super) struct Conflicts;

impl Handler for Conflicts {
    fn wanted(&self) -> Vec<(c_long, When)> {
        let starts = [
            libc::PTRACE_TRACEME,
            libc::PTRACE_ATTACH,
            libc::PTRACE_SEIZE,
        ];
        let starts = starts.map(|request| (libc::SYS_ptrace, When::Equals(0, request as _)));
        let untraced = (libc::SYS_clone, When::AnyFlag(0, libc::CLONE_UNTRACED));
        starts.into_iter().chain([untraced]).collect()
    }

    fn enter(&mut self, call: &mut Call, outbox: &mut Outbox) -> Step {
        // Only the sanitizers ask for a thread that no tracer follows, to trace the others from.
        let kind = match call.number {
            libc::SYS_clone => ConflictKind::LeakSanitizer,
            _ => ConflictKind::Tracer,
        };
        report(call.tracee, kind, outbox);
        Errno::EPERM.into()
    }

    fn executed(&mut self, tracee: Tracee, outbox: &mut Outbox) {
        let user = geteuid();
        let changes_user =
            |file: fs::Metadata| file.mode() & libc::S_ISUID != 0 && file.uid() != user.as_raw();
        if !user.is_root()
            && fs::metadata(format!("/proc/{}/exe", tracee.0)).is_ok_and(changes_user)
        {
            report(tracee, ConflictKind::SetUid, outbox);
        }
    }
}

fn report(tracee: Tracee, kind: ConflictKind, outbox: &mut Outbox) {
    let program = tracee.name();
    outbox.push(&News::Conflict(Conflict { program, kind }));
}
