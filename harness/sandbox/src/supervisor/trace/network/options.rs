//! The kinds of socket, and the options, by which a program could get round capture.

use libc::{IPPROTO_IP, IPPROTO_IPV6, SOCK_DGRAM, SOCK_STREAM, SOL_SOCKET};
use nix::errno::Errno;

use crate::supervisor::trace::handler::Step;

const SO_BINDTOIFINDEX: i32 = 62;

/// Each would put packets on a real interface, so it succeeds and does nothing.
pub(super) const IGNORED: [(i32, i32); 7] = [
    (SOL_SOCKET, libc::SO_BINDTODEVICE),
    (SOL_SOCKET, SO_BINDTOIFINDEX),
    (IPPROTO_IP, libc::IP_UNICAST_IF),
    (IPPROTO_IP, libc::IP_ADD_MEMBERSHIP),
    (IPPROTO_IP, libc::MCAST_JOIN_GROUP),
    (IPPROTO_IPV6, libc::IPV6_ADD_MEMBERSHIP),
    (IPPROTO_IPV6, libc::MCAST_JOIN_GROUP),
];

/// Refuses what is not TCP, UDP, a Unix socket or a way to the kernel, as a machine would that
/// lacks it. Go, for one, then falls back from multipath TCP.
pub(super) fn judge_socket(arguments: &[u64; 6]) -> Step {
    let [family, kind, protocol, ..] = arguments.map(|argument| argument as i32);
    match family {
        libc::AF_UNIX | libc::AF_NETLINK | libc::AF_ALG => Step::Continue,
        libc::AF_INET | libc::AF_INET6 => {
            match (kind & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK), protocol) {
                (SOCK_STREAM, 0 | libc::IPPROTO_TCP) => Step::Continue,
                (SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => Step::Continue,
                (libc::SOCK_RAW, _) => Errno::EPERM.into(),
                _ => Errno::EPROTONOSUPPORT.into(),
            }
        }
        _ => Errno::EAFNOSUPPORT.into(),
    }
}
