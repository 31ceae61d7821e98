//! The buffers into which a call writes addresses, and the rewriting of them when it has.

use libc::{mmsghdr, msghdr};

use super::sockaddr::{self, NAME_LENGTH_AT};
use crate::routing::Address;
use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::tracee::Tracee;

pub(super) struct Output {
    place: u64,
    room: u32,
    /// Where the kernel puts the length of the address.
    length_at: u64,
}

impl Output {
    /// Read before the call, which overwrites the sizes. A bad pointer is left for it to refuse.
    pub fn all_of(call: &Call) -> Vec<Output> {
        let tracee = call.tracee;
        let in_arguments = |first: usize| {
            let length_at = call.arguments[first + 1];
            Some(Output {
                place: call.arguments[first],
                room: length_in(tracee, length_at)?,
                length_at,
            })
        };
        let in_header = |index: u64| {
            let at = call.arguments[1].checked_add(index * size_of::<mmsghdr>() as u64)?;
            let header = tracee.read(at, size_of::<msghdr>()).ok()?;
            let (place, room) = sockaddr::name_in(&header)?;
            let length_at = at + NAME_LENGTH_AT as u64;
            Some(Output {
                place,
                room,
                length_at,
            })
        };
        match call.number {
            libc::SYS_recvmsg => in_header(0).into_iter().collect(),
            libc::SYS_recvmmsg => {
                let count = (call.arguments[2] as u32).min(libc::UIO_MAXIOV as u32);
                (0..count.into()).map_while(in_header).collect()
            }
            libc::SYS_recvfrom => in_arguments(4).into_iter().collect(),
            _ => in_arguments(1).into_iter().collect(),
        }
    }

    /// An address that was cut short is left as it is.
    pub fn rewrite(&self, tracee: Tracee, show: impl FnOnce(Address) -> Option<Address>) {
        let length = length_in(tracee, self.length_at).filter(|length| *length <= self.room);
        let real = length.and_then(|length| sockaddr::read(tracee, self.place, length).ok());
        let shown = real.and_then(|real| show(sockaddr::parse(&real)?));
        if let Some(bytes) = shown.as_ref().map(sockaddr::encode)
            && bytes.len() <= self.room as usize
            && tracee.write(self.place, &bytes).is_ok()
        {
            let _ = tracee.write(self.length_at, &(bytes.len() as u32).to_ne_bytes());
        }
    }
}

fn length_in(tracee: Tracee, place: u64) -> Option<u32> {
    let bytes = tracee.read(place, 4).ok()?;
    Some(u32::from_ne_bytes(*bytes.first_chunk()?))
}
