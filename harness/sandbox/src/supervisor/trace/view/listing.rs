//! Answers `getdents` for a folder that is spread over several layers.
//!
//! Entries come in the order of a hash of their names, and the descriptor's own position holds the
//! next hash. So the tracer keeps no state, and removing entries during a listing skips no others.

use std::ffi::OsStr;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;

use nix::errno::Errno;

use super::descriptor::Descriptor;
use crate::supervisor::trace::call::Call;
use crate::view::{Kind, Overlay};

/// Every file system can seek to these, and hardly any gives them out itself.
const POSITIONS: RangeInclusive<u64> = 0x7000_0000..=0x7800_0000;

/// `None` if the kernel can answer. If not, the call becomes an `lseek`, and must return this.
pub(super) fn list(overlay: &mut Overlay, call: &mut Call) -> io::Result<Option<i64>> {
    let [fd, buffer, room, ..] = call.arguments;
    let descriptor = Descriptor::of(call.tracee, fd as i32)?;
    let Some(folder) = descriptor.node(overlay)? else {
        return Ok(None);
    };
    if !folder.is_merged() && overlay.top_path(&folder) == descriptor.real {
        return Ok(None);
    }
    if folder.kind != Kind::Folder {
        return Err(Errno::ENOENT.into());
    }
    let mut position = descriptor.position()?;
    // The kernel began this listing before anything changed, and it need not show what has since.
    if position != 0 && !POSITIONS.contains(&position) {
        return Ok(None);
    }
    let entries = overlay.list(&folder)?;
    let mut ahead: Vec<_> = (entries.iter())
        .map(|(name, entry)| (position_of(name), name, entry))
        .filter(|(place, ..)| *place >= position)
        .collect();
    ahead.sort_by_key(|(place, ..)| *place);
    let is_old_form = call.number != libc::SYS_getdents64;
    let mut bytes = Vec::new();
    for same_hash in ahead.chunk_by(|one, other| one.0 == other.0) {
        let next = same_hash[0].0 + 1;
        let records: Vec<u8> = (same_hash.iter())
            .flat_map(|(_, name, it)| record(name, it.inode, it.kind, next, is_old_form))
            .collect();
        if bytes.len() + records.len() > room as u32 as usize {
            break;
        }
        bytes.extend(records);
        position = next;
    }
    if bytes.is_empty() && !ahead.is_empty() {
        return Err(Errno::EINVAL.into());
    }
    call.tracee.write(buffer, &bytes)?;
    call.number = libc::SYS_lseek;
    call.arguments = [fd, position, libc::SEEK_SET as u64, 0, 0, 0];
    Ok(Some(bytes.len() as i64))
}

fn position_of(name: &OsStr) -> u64 {
    let hash = match name.as_bytes() {
        b"." | b".." => 0,
        name => BuildHasherDefault::<DefaultHasher>::default().hash_one(name),
    };
    POSITIONS.start() + hash % (POSITIONS.end() - POSITIONS.start())
}

/// A `linux_dirent64`, or a `linux_dirent`, which has the type last.
fn record(name: &OsStr, inode: u64, kind: u8, next: u64, is_old_form: bool) -> Vec<u8> {
    let size = (name.len() + 20).next_multiple_of(8);
    let mut record = [inode.to_ne_bytes(), next.to_ne_bytes()].concat();
    record.extend((size as u16).to_ne_bytes());
    record.extend((!is_old_form).then_some(kind));
    record.extend(name.as_bytes());
    record.resize(size, 0);
    if is_old_form {
        record[size - 1] = kind;
    }
    record
}
