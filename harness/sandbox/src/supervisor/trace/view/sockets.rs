//! Unix sockets that have a path in the view.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use crate::supervisor::trace::call::Call;
use crate::view::{Editor, Kind, Overlay, resolve};

const FAMILY: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();
const MAX_ADDRESS: usize = size_of::<libc::sockaddr_un>();

#[derive(Default)]
pub(super) struct Sockets {
    /// By inode, the folders whose paths are too long for an address. They go by `/proc` instead.
    folders: HashMap<u64, File>,
    /// The address that a program asked for, by the one that it was given.
    asked_for: HashMap<Vec<u8>, Vec<u8>>,
}

impl Sockets {
    pub fn bind(&mut self, overlay: &mut Overlay, call: &mut Call) -> io::Result<()> {
        let Some(path) = path_in(call, 1)? else {
            return Ok(());
        };
        let mut editor = Editor::lock(overlay)?;
        let found = resolve(editor.overlay, call.tracee.0, libc::AT_FDCWD, &path, false)?;
        if found.node.kind != Kind::Missing {
            return Err(Errno::EADDRINUSE.into());
        }
        if found.is_diverted || found.node.is_private() {
            editor.copy(&found.node)?;
            let given = self.send_to(call, 1, &editor.overlay.own_path(&found.node))?;
            self.asked_for.insert(given, address_of(&path));
        }
        Ok(())
    }

    pub fn connect(&mut self, overlay: &mut Overlay, call: &mut Call, at: usize) -> io::Result<()> {
        if let Some(path) = path_in(call, at)? {
            let found = resolve(overlay, call.tracee.0, libc::AT_FDCWD, &path, true)?;
            if found.is_diverted {
                self.send_to(call, at, &overlay.top_path(&found.node))?;
            }
        }
        Ok(())
    }

    /// The size of the buffer that `getsockname` was given, if its answer may need mending.
    pub fn room_for_name(&self, call: &Call) -> Option<usize> {
        (!self.asked_for.is_empty()).then(|| length_at(call))?
    }

    pub fn restore_name(&self, call: &Call, room: usize) -> Option<()> {
        let [_, buffer, length, ..] = call.arguments;
        let given = call.tracee.read(buffer, length_at(call)?.min(room)).ok()?;
        let asked = self.asked_for.get(&given)?;
        call.tracee
            .write(buffer, &asked[..asked.len().min(room)])
            .ok()?;
        call.tracee
            .write(length, &(asked.len() as u32).to_ne_bytes())
            .ok()
    }

    fn send_to(&mut self, call: &mut Call, at: usize, real: &Path) -> io::Result<Vec<u8>> {
        let mut address = address_of(real);
        if address.len() > MAX_ADDRESS
            && let Some((folder, name)) = real.parent().zip(real.file_name())
        {
            let mut options = File::options();
            let folder = options.read(true).custom_flags(libc::O_PATH).open(folder)?;
            let folder = self
                .folders
                .entry(folder.metadata()?.ino())
                .or_insert(folder);
            let short = format!("/proc/{}/fd/{}", std::process::id(), folder.as_raw_fd());
            address = address_of(&Path::new(&short).join(name));
        }
        if address.len() > MAX_ADDRESS {
            return Err(Errno::ENAMETOOLONG.into());
        }
        call.replace(at, &address)?;
        call.arguments[at + 1] = address.len() as u64;
        Ok(address)
    }
}

/// `None` for another family, an abstract name, or a length that the kernel refuses.
fn path_in(call: &Call, at: usize) -> nix::Result<Option<PathBuf>> {
    let length = call.arguments[at + 1] as u32 as usize;
    if length <= FAMILY.len() || length > MAX_ADDRESS {
        return Ok(None);
    }
    let address = call.tracee.read(call.arguments[at], length)?;
    let path = address.strip_prefix(&FAMILY).unwrap_or_default();
    let path = path.split(|byte| *byte == 0).next().unwrap_or_default();
    Ok((!path.is_empty()).then(|| OsStr::from_bytes(path).into()))
}

fn address_of(path: &Path) -> Vec<u8> {
    [&FAMILY, path.as_os_str().as_bytes(), b"\0"].concat()
}

fn length_at(call: &Call) -> Option<usize> {
    let bytes = call.tracee.read(call.arguments[2], 4).ok()?;
    Some(u32::from_ne_bytes(bytes.try_into().ok()?) as usize)
}
