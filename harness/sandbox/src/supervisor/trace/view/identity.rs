//! Makes `stat` of a merged folder agree with `fstat`: the mode and times are the top layer's, but
//! the inode is that of the folder which descriptors are open on.

use std::io;
use std::mem::offset_of;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use libc::{stat, statx};

/// Bytes to write into the tracee once the call has succeeded, each at its address.
pub(super) type Patches = Vec<(u64, Vec<u8>)>;

/// As on other merged file systems, this tells `find` that the number of subfolders is unknown.
const LINKS: u32 = 1;

pub(super) fn in_stat(buffer: u64, folder: &Path) -> io::Result<Patches> {
    let folder = folder.metadata()?;
    let at = |offset: usize, bytes: &[u8]| (buffer + offset as u64, bytes.to_vec());
    Ok(vec![
        at(offset_of!(stat, st_dev), &folder.dev().to_ne_bytes()),
        at(offset_of!(stat, st_ino), &folder.ino().to_ne_bytes()),
        at(offset_of!(stat, st_nlink), &LINKS.to_ne_bytes()),
    ])
}

pub(super) fn in_statx(buffer: u64, folder: &Path) -> io::Result<Patches> {
    let folder = folder.metadata()?;
    let at = |offset: usize, bytes: &[u8]| (buffer + offset as u64, bytes.to_vec());
    let device = [libc::major(folder.dev()), libc::minor(folder.dev())].map(u32::to_ne_bytes);
    Ok(vec![
        at(offset_of!(statx, stx_dev_major), device.as_flattened()),
        at(offset_of!(statx, stx_ino), &folder.ino().to_ne_bytes()),
        at(offset_of!(statx, stx_nlink), &LINKS.to_ne_bytes()),
    ])
}
