//! Tells whether the shim can keep a program on the trial's clock. The kernel has just loaded the
//! program, so scripts and the file view have been seen through already.

use std::fs::{File, read_link};

use nix::unistd::geteuid;
use object::elf::{DT_NEEDED, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionTable};
use object::{NativeEndian, ReadCache};

use super::stack::InitialStack;
use crate::supervisor::trace::tracee::Tracee;

const NATIVE: NativeEndian = NativeEndian {};

type Header = FileHeader64<NativeEndian>;
type Data<'a> = &'a ReadCache<File>;

/// `None` for a program that the tracer cannot follow either, such as a 32-bit one.
pub(super) fn takes_the_shim(tracee: Tracee, stack: &InitialStack) -> Option<bool> {
    let file = File::open(format!("/proc/{}/exe", tracee.0)).ok()?;
    let data = &ReadCache::new(file);
    let header = Header::parse(data).ok()?;
    let mut segments = header.program_headers(NATIVE, data).ok()?.iter();
    let Some(loader) = segments.find_map(|it| it.interpreter(NATIVE, data).ok()?) else {
        return Some(false);
    };
    let has_our_library =
        String::from_utf8_lossy(loader).contains("musl") == cfg!(target_env = "musl");
    // The shim is opened through the harness's entry in `/proc`, which no other user may do.
    let is_our_user = stack.auxiliary(libc::AT_SECURE) == Some(0)
        && stack.auxiliary(libc::AT_EUID) == Some(geteuid().as_raw().into());
    let sections = header.sections(NATIVE, data).unwrap_or_default();
    // Go reads the time and waits without the C library, even when it is linked to one.
    let is_go = sections.section_by_name(NATIVE, b".go.buildinfo").is_some();
    let can_load_it = has_our_library && is_our_user && shares_our_process_ids(tracee);
    Some(can_load_it && !is_go && !needs_address_sanitizer(&sections, data))
}

/// In a PID namespace of its own, a thread has an id that the harness does not know it by.
fn shares_our_process_ids(tracee: Tracee) -> bool {
    let theirs = read_link(format!("/proc/{}/ns/pid", tracee.0));
    theirs.ok() == read_link("/proc/self/ns/pid").ok()
}

/// It refuses to start behind a preloaded library.
fn needs_address_sanitizer<'a>(
    sections: &SectionTable<'a, Header, Data<'a>>,
    data: Data<'a>,
) -> bool {
    let first_library = || {
        let (entries, names) = sections.dynamic(NATIVE, data).ok()??;
        let names = sections.strings(NATIVE, data, names).ok()?;
        let mut entries = entries.iter();
        let first = entries.find(|entry| entry.tag32(NATIVE) == Some(DT_NEEDED))?;
        names.get(first.val32(NATIVE)?).ok()
    };
    first_library()
        .is_some_and(|name| name.starts_with(b"libasan.") || name.starts_with(b"libclang_rt.asan"))
}
