//! TCP sockets: who holds them, and how they send.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;

use crate::tree;

/// Holds back what is written until the socket is closed (200 ms at most), so that a reply and the end of the
/// connection arrive together.
pub fn cork(socket: &tokio::net::TcpStream) {
    let on: libc::c_int = 1;
    let size = size_of_val(&on) as libc::socklen_t;
    // SAFETY: the pointer and the size describe `on`. A failure leaves the socket as it was.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::IPPROTO_TCP, libc::TCP_CORK, (&raw const on).cast(), size) };
}

/// The inodes of the sockets that a process has open.
pub(crate) fn inodes_of(pid: i32) -> Vec<u64> {
    let fds = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let targets = fds.filter_map(|fd| fs::read_link(fd.path()).ok());
    targets.filter_map(|target| target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()).collect()
}

/// The inodes of the TCP sockets with this local address. Java reaches IPv4 addresses through IPv6 sockets.
pub(crate) fn inodes_at(local: SocketAddr) -> Vec<u64> {
    let tables: String = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(tree::read).collect();
    let wanted = (local.ip().to_canonical(), local.port());
    tables.lines().filter_map(parse_row).filter(|(address, _)| *address == wanted).map(|(_, inode)| inode).collect()
}

fn parse_row(row: &str) -> Option<((IpAddr, u16), u64)> {
    let mut fields = row.split_ascii_whitespace();
    let (address, port) = fields.nth(1)?.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..address.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(bytes) {
        Ok(four) => IpAddr::from(four),
        Err(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical(),
    };
    Some(((address, u16::from_str_radix(port, 16).ok()?), fields.nth(7)?.parse().ok()?))
}
