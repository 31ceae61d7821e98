//! How a program finds its trial's `script` link, even with a cleared environment.
//!
//! A supervisor adopts orphans, so it is an ancestor of all that its command starts. It puts the
//! link's port in its own name, which `/proc` shows to every user.

use std::ffi::{CString, OsString};
use std::net::{Ipv4Addr, SocketAddr};

use nix::unistd::getppid;

use crate::stat::Stat;
use crate::tree;

/// The variable that tells `atmostonce effect` where its trial is.
pub const SCRIPT_VARIABLE: &str = "ATMOSTONCE_SCRIPT";

/// With four hexadecimal digits, this fills the 15 bytes of a name.
const PREFIX: &str = "atmostonce@";

/// A walk fails when an ancestor ends under it, and each failure leaves one ancestor fewer.
const MOST_WALKS: usize = 10;

/// Called in a supervisor, with the variables that its command gets.
pub(crate) fn publish(env: &[(OsString, OsString)]) {
    let variable = env.iter().rfind(|(name, _)| name == SCRIPT_VARIABLE);
    if let Some(address) = variable.and_then(|(_, value)| parse(value.to_str()?))
        && let Ok(name) = CString::new(format!("{PREFIX}{:04x}", address.port()))
    {
        let _ = nix::sys::prctl::set_name(&name);
    }
}

/// The address of this process's `script` link. `None` outside a trial.
pub fn script_address() -> Option<SocketAddr> {
    let given = std::env::var(SCRIPT_VARIABLE).unwrap_or_default();
    parse(&given).or_else(|| {
        let port = (0..MOST_WALKS).find_map(|_| walk_up())??;
        Some((Ipv4Addr::LOCALHOST, port).into())
    })
}

fn parse(address: &str) -> Option<SocketAddr> {
    let address: SocketAddr = address.parse().ok()?;
    address.ip().is_loopback().then_some(address)
}

/// The port of the nearest supervisor that has one. The outer `None` says that the walk failed.
fn walk_up() -> Option<Option<u16>> {
    let mut pid = getppid().as_raw();
    while pid != 0 {
        let line = tree::read(&format!("/proc/{pid}/stat"))?;
        let stat = Stat::parse(&line)?;
        let digits = stat.name.strip_prefix(PREFIX).unwrap_or_default();
        if let Ok(port) = u16::from_str_radix(digits, 16) {
            return Some(Some(port));
        }
        pid = stat.parent()?;
    }
    Some(None)
}
