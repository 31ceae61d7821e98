//! A path among a call's arguments: reading it, resolving it in the view, and replacing it.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::calls::PathIn;
use crate::supervisor::trace::call::Call;
use crate::view::{Found, Overlay, resolve};

pub(super) struct PathArgument {
    /// Empty if the call is about the descriptor itself.
    pub path: PathBuf,
    pub dir: i32,
    index: usize,
    caller: i32,
}

impl PathArgument {
    pub fn read(call: &Call, place: PathIn) -> io::Result<PathArgument> {
        let address = call.arguments[place.path];
        let path = match call.path(place.path) {
            Some(path) => path.into(),
            None if address == 0 => PathBuf::new(),
            None if call.tracee.read(address, 1).is_ok() => Err(Errno::ENAMETOOLONG)?,
            None => Err(Errno::EFAULT)?,
        };
        Ok(PathArgument {
            path,
            dir: place
                .dir
                .map_or(libc::AT_FDCWD, |dir| call.arguments[dir] as i32),
            index: place.path,
            caller: call.tracee.0,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.bytes().is_empty()
    }

    /// Whether it ends in `.` or `..`, which no call removes or moves.
    pub fn ends_in_dots(&self) -> bool {
        let mut names = self.bytes().rsplit(|byte| *byte == b'/');
        matches!(names.find(|name| !name.is_empty()), Some(b"." | b".."))
    }

    /// The file that it leads to. A slash at the end has the kernel follow a link in any case.
    pub fn file(&self, overlay: &mut Overlay, follows: bool) -> nix::Result<Found> {
        let follows = follows || self.bytes().ends_with(b"/");
        resolve(overlay, self.caller, self.dir, &self.path, follows)
    }

    /// The entry in a folder that it names, for a call that adds, removes or moves one.
    pub fn entry(&self, overlay: &mut Overlay) -> nix::Result<Found> {
        if self.is_empty() {
            return Err(Errno::ENOENT);
        }
        resolve(overlay, self.caller, self.dir, &self.path, false)
    }

    /// Sends the call to `real`, which is absolute, unless it is on its way there.
    pub fn send_to(&self, call: &mut Call, found: &Found, real: &Path) -> io::Result<()> {
        if found.is_diverted || real.as_os_str() != found.node.path.as_os_str() {
            self.replace(call, real)?;
        }
        Ok(())
    }

    pub fn replace(&self, call: &mut Call, real: &Path) -> io::Result<()> {
        let end: &[u8] = if self.bytes().ends_with(b"/") {
            b"/\0"
        } else {
            b"\0"
        };
        Ok(call.replace(self.index, &[real.as_os_str().as_bytes(), end].concat())?)
    }

    fn bytes(&self) -> &[u8] {
        self.path.as_os_str().as_bytes()
    }
}
