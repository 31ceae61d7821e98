//! A program's sockets: what kind each is, and how its real addresses are shown to the program.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use nix::errno::Errno;

use crate::routing::{self, Transport};
use crate::supervisor::trace::handler::Step;
use crate::supervisor::trace::tracee::Tracee;
use crate::{sockets, tree};

/// No call tells the tracer that a socket has closed, so it looks when it knows this many more.
const FORGET_AFTER: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Socket {
    pub inode: u64,
    /// `None` for one that talks only to the kernel.
    pub transport: Option<Transport>,
    pub is_ipv6: bool,
}

impl Socket {
    /// The error is what becomes of a call on this descriptor. It is never let through.
    pub fn behind(tracee: Tracee, fd: u64) -> Result<Socket, Step> {
        let inode = match tree::descriptor(tracee.0, fd as i32) {
            Some(target) => sockets::inode_in(&target).ok_or(Errno::ENOTSOCK)?,
            None if tracee.hides_files() => return Err(Step::Hidden),
            None => return Err(Errno::EBADF.into()),
        };
        let protocol = protocol_of(tracee, fd as i32).ok_or(Errno::EBADF)?;
        let transport = match protocol.trim_end_matches("v6") {
            "TCP" => Some(Transport::Tcp),
            "UDP" => Some(Transport::Udp),
            "UNIX" | "UNIX-STREAM" => Some(Transport::Unix),
            "NETLINK" | "ALG" => None,
            _ => return Err(Errno::EPERM.into()),
        };
        Ok(Socket {
            inode,
            transport,
            is_ipv6: protocol.ends_with("v6"),
        })
    }
}

/// Docker refuses `pidfd_getfd`, by which the socket itself could be asked.
fn protocol_of(tracee: Tracee, fd: i32) -> Option<String> {
    let path = CString::new(format!("/proc/{}/fd/{fd}", tracee.0)).ok()?;
    let attribute = c"system.sockprotoname".as_ptr();
    let mut name = [0_u8; 32];
    // SAFETY: both strings end with a zero, and the kernel writes no more than the size given.
    let length = unsafe {
        libc::getxattr(
            path.as_ptr(),
            attribute,
            name.as_mut_ptr().cast(),
            name.len(),
        )
    };
    let name = str::from_utf8(name.get(..usize::try_from(length).ok()?)?).ok()?;
    Some(name.trim_end_matches('\0').to_owned())
}

/// What the program believes of one socket.
#[derive(Default)]
pub(super) struct Belief {
    /// It has set `IPV6_V6ONLY`, or has used an IPv6 address. Really, all goes over IPv4.
    pub speaks_ipv6: bool,
    /// The address that it bound, with the port that it got.
    pub bound: Option<Binding>,
    pub is_connected: bool,
    /// Whether it has sent anything to the kernel.
    pub has_sent: bool,
    /// For each real peer, the address by which it was last reached.
    peers: HashMap<SocketAddr, SocketAddr>,
}

#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub shown: SocketAddr,
    pub real: SocketAddr,
}

impl Belief {
    pub fn reaches(&mut self, mut given: SocketAddr, real: SocketAddr) {
        given.set_ip(match given.ip().to_canonical() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        });
        self.speaks_ipv6 = given.is_ipv6();
        self.peers.insert(real, given);
    }

    /// The address by which the program reached this peer, if it did.
    pub fn given_for(&self, real: SocketAddr) -> Option<SocketAddr> {
        self.peers.get(&real).copied()
    }

    pub fn own_address(&self, real: SocketAddr) -> SocketAddr {
        match self.bound {
            Some(bound) if !(self.is_connected && bound.shown.ip().is_unspecified()) => bound.shown,
            _ => self.local_address(real),
        }
    }

    /// For an address of this machine that the program did not give itself.
    pub fn local_address(&self, real: SocketAddr) -> SocketAddr {
        let mut shown = routing::public_address(real).unwrap_or(real);
        if self.speaks_ipv6 && shown.ip().is_loopback() {
            shown.set_ip(Ipv6Addr::LOCALHOST.into());
        }
        shown
    }
}

/// By inode, so that they follow a socket through `dup` and `fork`.
#[derive(Default)]
pub(super) struct Beliefs {
    known: HashMap<u64, Belief>,
    open_at_last_look: usize,
}

impl Beliefs {
    pub fn of(&mut self, socket: Socket) -> &mut Belief {
        if self.known.len() > 2 * self.open_at_last_look + FORGET_AFTER {
            let processes = tree::descendants(std::process::id().cast_signed());
            let open: HashSet<u64> = processes.into_iter().flat_map(sockets::inodes_of).collect();
            self.known.retain(|inode, _| open.contains(inode));
            self.open_at_last_look = self.known.len();
        }
        self.known.entry(socket.inode).or_default()
    }
}

/// The same address as a socket of that family writes it. `None` if it cannot.
pub(super) fn in_family(address: SocketAddr, is_ipv6: bool) -> Option<SocketAddr> {
    let ip = match address.ip().to_canonical() {
        IpAddr::V4(ip) if is_ipv6 => ip.to_ipv6_mapped().into(),
        IpAddr::V6(Ipv6Addr::LOCALHOST) if !is_ipv6 => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(_) if !is_ipv6 => return None,
        ip => ip,
    };
    Some(SocketAddr::new(ip, address.port()))
}
