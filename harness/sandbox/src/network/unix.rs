//! The Unix sockets that a trial's programs have bound, and those of the system that they may not
//! use.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;

use crate::routing::{self, Address, Answer};

/// Libraries try these unasked, and do without them. Several would carry a look-up outside.
const SYSTEM_PREFIXES: [&str; 17] = [
    "/dev/log",
    "/lib/sss/",
    "/org/freedesktop/",
    "/run/avahi-daemon/",
    "/run/cups/",
    "/run/dbus/",
    "/run/nscd/",
    "/run/nslcd/",
    "/run/pulse/",
    "/run/samba/winbindd/",
    "/run/setrans/",
    "/run/syslog",
    "/run/systemd/",
    "/run/winbindd/",
    "/tmp/.ICE-unix/",
    "/tmp/.X11-unix/",
    "/tmp/dbus-",
];
/// Likewise, in a user's folder under `/run/user`.
const SESSION_PREFIXES: [&str; 6] = [
    "at-spi/",
    "bus",
    "pipewire-",
    "pulse/",
    "systemd/",
    "wayland-",
];

#[derive(Default)]
pub(super) struct UnixSockets {
    paths: HashSet<OsString>,
    /// The real name for each abstract one.
    names: HashMap<Vec<u8>, Vec<u8>>,
    tags: RandomState,
}

impl UnixSockets {
    pub fn bind_path(&mut self, path: OsString) -> Answer {
        self.paths.insert(path);
        Answer::Unchanged
    }

    pub fn bind_name(&mut self, name: Vec<u8>) -> Answer {
        let real = routing::private_name(&name, self.tags.hash_one(&name));
        // A program is shown the real name where its own is too long to be kept in it.
        self.names.insert(real.clone(), real.clone());
        self.names.insert(name, real.clone());
        Answer::Use(Address::Abstract(real))
    }

    /// `None` if the harness must be asked.
    pub fn find(&self, address: &Address) -> Option<Answer> {
        match address {
            Address::Path(path) if self.paths.contains(path) => Some(Answer::Unchanged),
            Address::Path(path) => is_system(path.as_bytes()).then_some(Answer::Fail(libc::ENOENT)),
            Address::Abstract(name) => match self.names.get(name) {
                Some(real) => Some(Answer::Use(Address::Abstract(real.clone()))),
                None => is_system(name).then_some(Answer::Fail(libc::ECONNREFUSED)),
            },
            Address::Inet(_) => None,
        }
    }
}

fn is_system(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name);
    let name = name.strip_prefix("/var").unwrap_or(&name);
    let in_session = name.strip_prefix("/run/user/");
    match in_session.and_then(|rest| rest.split_once('/')) {
        Some((_, rest)) => SESSION_PREFIXES.iter().any(|start| rest.starts_with(start)),
        None => SYSTEM_PREFIXES.iter().any(|start| name.starts_with(start)),
    }
}
