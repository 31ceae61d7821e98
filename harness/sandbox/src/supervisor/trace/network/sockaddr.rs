//! Socket addresses as the kernel lays them out, and where calls keep them.

use std::ffi::OsString;
use std::mem::offset_of;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use libc::{mmsghdr, msghdr, sockaddr_storage};
use nix::errno::Errno;

use crate::routing::Address;
use crate::supervisor::trace::tracee::Tracee;

pub(super) const NAME_LENGTH_AT: usize = offset_of!(msghdr, msg_namelen);
/// In a vector of messages, each header is followed by the count of bytes sent.
pub(super) const COUNT_AT: usize = offset_of!(mmsghdr, msg_len);

pub(super) fn read(tracee: Tracee, place: u64, length: u32) -> nix::Result<Vec<u8>> {
    if length as usize > size_of::<sockaddr_storage>() {
        return Err(Errno::EINVAL);
    }
    tracee.read(place, length as usize)
}

pub(super) fn family(bytes: &[u8]) -> Option<i32> {
    Some(u16::from_ne_bytes(*bytes.first_chunk()?).into())
}

/// `None` for another family, a Unix socket with no name, or too few bytes.
pub(super) fn parse(bytes: &[u8]) -> Option<Address> {
    let body = bytes.get(2..)?;
    let ip = match (family(bytes)?, body) {
        (libc::AF_INET, _) => IpAddr::from(*body.get(2..14)?.first_chunk::<4>()?),
        (libc::AF_INET6, _) => IpAddr::from(*body.get(6..)?.first_chunk::<16>()?),
        (libc::AF_UNIX, [0, name @ ..]) => return Some(Address::Abstract(name.to_vec())),
        (libc::AF_UNIX, [_, ..]) => {
            let path = body.split(|byte| *byte == 0).next()?;
            return Some(Address::Path(OsString::from_vec(path.to_vec())));
        }
        _ => return None,
    };
    let port = u16::from_be_bytes(*body.first_chunk()?);
    Some(Address::Inet(SocketAddr::new(ip, port)))
}

pub(super) fn encode(address: &Address) -> Vec<u8> {
    let with = |family: i32, parts: &[&[u8]]| {
        [&(family as u16).to_ne_bytes()[..], &parts.concat()].concat()
    };
    match address {
        Address::Path(path) => with(libc::AF_UNIX, &[path.as_bytes()]),
        Address::Abstract(name) => with(libc::AF_UNIX, &[&[0], name]),
        Address::Inet(address) => {
            let port = &address.port().to_be_bytes();
            match address.ip() {
                IpAddr::V4(ip) => with(libc::AF_INET, &[port, &ip.octets(), &[0; 8]]),
                IpAddr::V6(ip) => with(libc::AF_INET6, &[port, &[0; 4], &ip.octets(), &[0; 4]]),
            }
        }
    }
}

/// The place and length of the address in a `msghdr`, if it has one.
pub(super) fn name_in(header: &[u8]) -> Option<(u64, u32)> {
    let place = u64::from_ne_bytes(*header.first_chunk()?);
    let length = u32::from_ne_bytes(*header.get(NAME_LENGTH_AT..)?.first_chunk()?);
    (place != 0 && length != 0).then_some((place, length))
}

pub(super) fn set_name(header: &mut [u8], place: u64, length: u32) {
    header[..8].copy_from_slice(&place.to_ne_bytes());
    header[NAME_LENGTH_AT..][..4].copy_from_slice(&length.to_ne_bytes());
}
