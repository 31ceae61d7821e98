//! Makes look-ups the same on every machine, and sends them all to the trial's name server.
//!
//! The machine's `/etc/hosts` would turn names into addresses unseen, and the search domains in its
//! `/etc/resolv.conf` would change them. Programs read stand-ins for both. One that cannot open
//! those asks 127.0.0.1, which leads to the same server.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::machine;
use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::handler::Step;

/// Any address will do that is not this machine's, where a program may have port 53 itself.
const RESOLV_CONF: &str = "nameserver 25.0.0.53\nsearch .\n";

#[derive(Default)]
pub(super) struct StandIns(HashMap<String, File>);

impl StandIns {
    /// For a call that opens the path in this argument, with its flags in the next.
    pub fn open(&mut self, call: &mut Call, argument: usize) -> Result<Step, Step> {
        if call.arguments[argument + 1] as i32 & libc::O_ACCMODE != libc::O_RDONLY {
            return Ok(Step::Continue);
        }
        let path = call.path(argument);
        let content = match path.as_ref().and_then(|path| path.to_str()) {
            Some("/etc/resolv.conf") => RESOLV_CONF.to_owned(),
            Some("/etc/hosts") => hosts(),
            _ => return Ok(Step::Continue),
        };
        if !self.0.contains_key(&content) {
            let mut file = File::from(memfd_create(c"stand-in", MFdFlags::MFD_CLOEXEC)?);
            file.write_all(content.as_bytes()).or(Err(Errno::ENOMEM))?;
            self.0.insert(content.clone(), file);
        }
        let fd = self.0[&content].as_raw_fd();
        let path = format!("/proc/{}/fd/{fd}\0", std::process::id());
        call.replace(argument, path.as_bytes())?;
        call.arguments[argument + 1] &= !(libc::O_NOFOLLOW as u64);
        Ok(Step::Continue)
    }
}

fn hosts() -> String {
    let name = &*machine::NAME;
    format!("127.0.0.1 localhost\n127.0.0.1 {name}\n::1 ip6-localhost ip6-loopback\n")
}

/// Whether this first message on a netlink socket is glibc's check for `AI_ADDRCONFIG`, on a
/// machine where it would conclude that IPv4 is of no use. If the check fails, glibc assumes that
/// it is.
pub(super) fn would_rule_out_ipv4(call: &Call) -> bool {
    const LENGTH: u64 = 20;
    let is_address_dump = |header: Vec<u8>| header[4..6] == libc::RTM_GETADDR.to_ne_bytes();
    call.arguments[2] == LENGTH
        && call
            .tracee
            .read(call.arguments[1], 6)
            .is_ok_and(is_address_dump)
        && !machine::has_ipv4_beyond_loopback()
}
