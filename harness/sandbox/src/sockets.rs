//! TCP sockets: who holds them, and how they send. A link asks the first to learn which command
//! a connection came from.

use std::io::Read;
use std::net::{IpAddr, SocketAddr};

use socket2::{Domain, SockRef, Socket, Type};

use crate::tree;

/// The size of `nlmsghdr`.
const HEADER: usize = 16;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const MOST_REPLIES: usize = 1000;

/// A socket's local address, and its inode.
type Row = ((IpAddr, u16), u64);

/// Holds back what is written until the socket is closed (200 ms at most), so that a reply and the
/// end of the connection arrive together.
pub fn cork(socket: &tokio::net::TcpStream) {
    let _ = SockRef::from(socket).set_tcp_cork(true);
}

/// From the 4 or 16 bytes of an address. One that IPv6 has mapped comes back as IPv4.
fn ip_address(bytes: Vec<u8>) -> Option<IpAddr> {
    match <[u8; 4]>::try_from(bytes) {
        Ok(four) => Some(four.into()),
        Err(bytes) => Some(IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?).to_canonical()),
    }
}

/// From what `/proc` shows for a descriptor.
pub(crate) fn inode_in(target: &str) -> Option<u64> {
    let inode = target.strip_prefix("socket:[")?.strip_suffix(']')?;
    inode.parse().ok()
}

/// The inodes of the sockets that a process has open.
pub(crate) fn inodes_of(pid: i32) -> Vec<u64> {
    let all = tree::descriptors(pid);
    all.filter_map(|(_, target)| inode_in(&target)).collect()
}

/// The inodes of the TCP sockets with this local address. Java reaches IPv4 addresses through IPv6
/// sockets.
pub(crate) fn inodes_at(local: SocketAddr) -> Vec<u64> {
    let asked =
        [libc::AF_INET, libc::AF_INET6].map(|family| ask_kernel(family as u8, local.port()));
    let rows = if asked[0].is_some() {
        asked.into_iter().flatten().flatten().collect()
    } else {
        read_tables()
    };
    let wanted = (local.ip().to_canonical(), local.port());
    rows.into_iter()
        .filter(|(address, _)| *address == wanted)
        .map(|(_, inode)| inode)
        .collect()
}

/// The sockets with this local port, by sock_diag(7). `None` if the kernel lacks it.
fn ask_kernel(family: u8, port: u16) -> Option<Vec<Row>> {
    let protocol = Some(libc::NETLINK_SOCK_DIAG.into());
    let kind = Type::DGRAM.nonblocking();
    let mut kernel = Socket::new(Domain::from(libc::AF_NETLINK), kind, protocol).ok()?;
    // The header, then `inet_diag_req_v2`: the family, the protocol, every state, and the port.
    let mut request = [0_u8; HEADER + 56];
    request[..4].copy_from_slice(&(HEADER as u32 + 56).to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request[HEADER..][..2].copy_from_slice(&[family, libc::IPPROTO_TCP as u8]);
    request[HEADER + 4..][..4].fill(0xff);
    request[HEADER + 8..][..2].copy_from_slice(&port.to_be_bytes());
    kernel.send(&request).ok()?;

    let mut rows = Vec::new();
    let mut buffer = [0; 8192];
    for _ in 0..MOST_REPLIES {
        let length = kernel.read(&mut buffer).ok()?;
        let mut rest = &buffer[..length];
        while let Some(size) = rest.first_chunk() {
            let size = u32::from_ne_bytes(*size) as usize;
            let (header, body) = rest.get(..size)?.split_at_checked(HEADER)?;
            match u16::from_ne_bytes([header[4], header[5]]) {
                SOCK_DIAG_BY_FAMILY => rows.push(parse_reply(body)?),
                // The end carries an error, or zero.
                kind => {
                    return (i32::from(kind) == libc::NLMSG_DONE && body.starts_with(&[0; 4]))
                        .then_some(rows);
                }
            }
            rest = rest.get(size.next_multiple_of(4)..).unwrap_or_default();
        }
    }
    None
}

/// Reads an `inet_diag_msg`.
fn parse_reply(body: &[u8]) -> Option<Row> {
    let is_v4 = i32::from(*body.first()?) == libc::AF_INET;
    let address = ip_address(body.get(8..if is_v4 { 12 } else { 24 })?.to_vec())?;
    let port = u16::from_be_bytes(*body.get(4..)?.first_chunk()?);
    let inode = u32::from_ne_bytes(*body.get(68..)?.first_chunk()?);
    Some(((address, port), inode.into()))
}

/// Every TCP socket on the machine. This takes about ten times as long as asking.
fn read_tables() -> Vec<Row> {
    let tables: String = ["/proc/net/tcp", "/proc/net/tcp6"]
        .into_iter()
        .filter_map(tree::read)
        .collect();
    tables.lines().filter_map(parse_row).collect()
}

fn parse_row(row: &str) -> Option<Row> {
    let mut fields = row.split_ascii_whitespace();
    let (address, port) = fields.nth(1)?.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..address.len()).step_by(8) {
        let word = u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    let local = (ip_address(bytes)?, u16::from_str_radix(port, 16).ok()?);
    Some((local, fields.nth(7)?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn both_ways_find_a_socket_of_either_family_by_its_address() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        for (family, host) in [
            (libc::AF_INET, "127.0.0.1"),
            (libc::AF_INET6, "::ffff:127.0.0.1"),
        ] {
            let client = TcpStream::connect((host, listener.local_addr().unwrap().port())).unwrap();
            let (_server, peer) = listener.accept().unwrap();
            let path = format!("/proc/self/fd/{}", client.as_raw_fd());
            let inode = std::fs::metadata(path).unwrap().ino();
            let row = ((peer.ip(), peer.port()), inode);
            let rows = ask_kernel(family as u8, peer.port()).unwrap();
            assert!(rows.contains(&row));
            // A table that changes while it is read can leave a row out.
            assert!((0..10).any(|_| read_tables().contains(&row)));
            assert!(inodes_at(peer).contains(&inode));
        }
    }
}
