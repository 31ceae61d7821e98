//! Resolves a thread's path in its view, one name at a time, as the kernel would if the layers were
//! mounted.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::readlink;

use super::overlay::{Kind, Node, Overlay};
use crate::tree;

/// The kernel's own limit on the symbolic links in one path.
const MAX_LINKS: usize = 40;

pub(crate) struct Found {
    /// Only the last part of a path may be missing.
    pub node: Node,
    /// Left to itself, the kernel would not have arrived there.
    pub is_diverted: bool,
}

/// `path` starts at the folder that the thread `caller` has open as `dir`, unless it is absolute.
pub(crate) fn resolve(
    overlay: &mut Overlay,
    caller: i32,
    dir: i32,
    path: &Path,
    follows_last: bool,
) -> nix::Result<Found> {
    let mut walk = Walk {
        node: overlay.root(),
        overlay,
        above: Vec::new(),
        ahead: Vec::new(),
        is_diverted: false,
    };
    walk.jump(path);
    if path.is_relative() {
        let link = PathBuf::from(match dir {
            libc::AT_FDCWD => format!("/proc/{caller}/cwd"),
            fd => format!("/proc/{caller}/fd/{fd}"),
        });
        let start = match readlink(&link) {
            Err(Errno::ENOENT) => return Err(Errno::EBADF),
            start => start?,
        };
        if has_no_name(start.as_ref()) {
            return walk.end_at(link);
        }
        walk.jump(start.as_ref());
    }
    let mut links = 0;
    while let Some(name) = walk.ahead.pop() {
        match walk.node.kind {
            Kind::Folder => {}
            Kind::Missing => return Err(Errno::ENOENT),
            _ => return Err(Errno::ENOTDIR),
        }
        if name == ".." {
            walk.node = walk.above.pop().unwrap_or(walk.node);
        } else if name != "." {
            let child = walk.overlay.child(&walk.node, &name)?;
            walk.is_diverted |= !child.is_native;
            if child.kind != Kind::Link || (walk.ahead.is_empty() && !follows_last) {
                walk.above.push(std::mem::replace(&mut walk.node, child));
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::ELOOP);
            }
            let target = target_of(walk.overlay, &child, caller)?;
            if child.path.starts_with("/proc") && has_no_name(&target) {
                return walk.end_at(child.path);
            }
            walk.jump(&target);
        }
    }
    Ok(Found {
        node: walk.node,
        is_diverted: walk.is_diverted,
    })
}

struct Walk<'a> {
    overlay: &'a mut Overlay,
    node: Node,
    above: Vec<Node>,
    /// The names still to come, last first.
    ahead: Vec<OsString>,
    is_diverted: bool,
}

impl Walk<'_> {
    /// Goes along `path` before the names still to come. A path into a layer, which the kernel
    /// shows in some places, means the same as the usual one.
    fn jump(&mut self, path: &Path) {
        let usual = self.overlay.usual_path(path);
        self.is_diverted |= usual.is_some();
        let path = usual.unwrap_or(path);
        if path.is_absolute() {
            self.node = self.overlay.root();
            self.above.clear();
        }
        let names = path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
        let names = names.filter(|name| !name.is_empty());
        self.ahead
            .extend(names.map(|name| OsStr::from_bytes(name).into()));
    }

    /// Stops at a link in `/proc` that only the kernel can follow. Nothing is inside such a file,
    /// but `..` would lead back out of a removed folder, unseen.
    fn end_at(self, link: PathBuf) -> nix::Result<Found> {
        if self.ahead.iter().any(|name| name != ".") {
            return Err(Errno::ENOENT);
        }
        let root = self.overlay.root();
        let mut node = self.overlay.child(&root, "proc".as_ref())?;
        node.path = link;
        node.kind = Kind::Other;
        Ok(Found {
            node,
            is_diverted: self.is_diverted,
        })
    }
}

fn target_of(overlay: &Overlay, link: &Node, caller: i32) -> nix::Result<PathBuf> {
    let process = || tree::process_of(caller);
    Ok(match link.path.as_os_str().as_bytes() {
        b"/proc/self" => process().to_string().into(),
        b"/proc/thread-self" => format!("{}/task/{caller}", process()).into(),
        _ => readlink(&overlay.top_path(link))?.into(),
    })
}

/// Whether this is what `/proc` shows for a pipe or the like, or for a file that has been removed.
fn has_no_name(target: &Path) -> bool {
    let text = target.as_os_str().as_bytes();
    (target.is_relative() && text.contains(&b':'))
        || (text.ends_with(b" (deleted)") && target.symlink_metadata().is_err())
}
