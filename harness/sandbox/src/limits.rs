//! The limit on open files. The harness needs many, and programs that use `select` need few.

use std::sync::OnceLock;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

static ORIGINAL: OnceLock<u64> = OnceLock::new();

/// Lets the harness open as many files as it may. Commands still get the limit that it was started
/// with.
pub fn raise_file_limit() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        ORIGINAL.get_or_init(|| soft);
        set_file_limit(hard);
    }
}

pub(crate) fn original_file_limit() -> Option<u64> {
    ORIGINAL.get().copied()
}

pub(crate) fn set_file_limit(soft: u64) {
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, soft, hard));
}
