//! What keeps real time whatever the trial's clock does. The clock makes no jump beside any of it.

use std::ffi::OsString;
use std::sync::atomic::Ordering::SeqCst;

use super::memory::PAGE_NAME;
use super::page::Page;
use crate::launch::Launch;
use crate::network::Network;
use crate::tree;

/// The value that the command will see.
pub(super) fn variable(launch: &Launch, name: &str) -> Option<OsString> {
    let given = launch.env.iter().rfind(|(key, _)| key == name);
    given.map_or_else(|| std::env::var_os(name), |(_, value)| Some(value.clone()))
}

/// Something that a program has done, after which no wait can be taken for idleness.
pub(super) fn obstacle(page: &Page, network: Option<&Network>) -> Option<String> {
    if page.overflowed.load(SeqCst) {
        return Some("a program has more timers than can be followed".into());
    }
    if page.has_limited_streams.load(SeqCst) {
        return Some(
            "a program waits for a socket with a time limit through a `FILE` stream".into(),
        );
    }
    let peer = network?.first_allowed()?;
    Some(format!(
        "a program connects to {peer}, which is outside the trial"
    ))
}

/// Whether the shim or the tracer keeps the process on the clock.
pub(super) fn is_reached(pid: i32) -> bool {
    tree::is_traced(pid)
        || tree::read(&format!("/proc/{pid}/maps"))
            .is_some_and(|maps| maps.contains(&*PAGE_NAME.to_string_lossy()))
}

/// Some event loops arm one by a direct system call, and then wait with no time limit. Only the
/// tracer sees that.
pub(super) fn has_armed_timerfd(pid: i32) -> bool {
    tree::descriptors(pid)
        .filter(|(_, target)| target == "anon_inode:[timerfd]")
        .filter_map(|(fd, _)| tree::read(&format!("/proc/{pid}/fdinfo/{fd}")))
        .any(|info| !info.contains("it_value: (0, 0)"))
}
