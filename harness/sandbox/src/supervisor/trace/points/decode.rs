//! What a system call does, and to which file. Its table is also the list of calls that file
//! points stop at.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use libc::c_long;

use self::Shape::{Follows, Mmap, Named, OnFd, Open, OpenHow, Reflink, Rename};
use super::folders::Folders;
use crate::message::{Change, FileOperation};
use crate::supervisor::trace::call::Call;
use crate::supervisor::trace::filter::When::{self, Always, AnyFlag, Equals};
use crate::supervisor::trace::paths::{self, follow, real_name};
use crate::supervisor::trace::tracee::Tracee;
use FileOperation::{Create, Link, Remove, Sync, Write};

/// `O_TMPFILE` includes `O_DIRECTORY`, which alone creates nothing.
const UNNAMED: i32 = libc::O_TMPFILE & !libc::O_DIRECTORY;
const CREATING: i32 = libc::O_CREAT | libc::O_TRUNC | UNNAMED;
const FICLONE: u32 = 0x4004_9409;
const FICLONERANGE: u32 = 0x4020_940d;
/// Stands for a file that has no name.
const NO_NAME: &str = "{id}";

/// Which argument holds a path, and which the descriptor of the folder that it starts from.
#[derive(Clone, Copy)]
pub(super) struct PathIn(Option<usize>, usize);

const fn plain(path: usize) -> PathIn {
    PathIn(None, path)
}

const fn at(dir: usize) -> PathIn {
    PathIn(Some(dir), dir + 1)
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    OnFd(FileOperation, usize),
    /// Acts on a name, even if that is a symbolic link.
    Named(FileOperation, PathIn),
    Follows(FileOperation, PathIn),
    /// The flags come after the path.
    Open(PathIn),
    OpenHow,
    Rename(PathIn, PathIn),
    Mmap,
    Reflink,
}

// The libc crate does not name these two on every target.
const SYS_SENDFILE: c_long = if cfg!(target_arch = "x86_64") { 40 } else { 71 };
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") {
    264
} else {
    38
};

pub(super) const SYSCALLS: &[(c_long, Shape, When)] = &[
    (libc::SYS_write, OnFd(Write, 0), Always),
    (libc::SYS_writev, OnFd(Write, 0), Always),
    (libc::SYS_pwrite64, OnFd(Write, 0), Always),
    (libc::SYS_pwritev, OnFd(Write, 0), Always),
    (libc::SYS_pwritev2, OnFd(Write, 0), Always),
    (SYS_SENDFILE, OnFd(Write, 0), Always),
    (libc::SYS_copy_file_range, OnFd(Write, 2), Always),
    (libc::SYS_splice, OnFd(Write, 2), Always),
    (libc::SYS_ftruncate, OnFd(Write, 0), Always),
    (libc::SYS_fallocate, OnFd(Write, 0), Always),
    (libc::SYS_truncate, Follows(Write, plain(0)), Always),
    (libc::SYS_ioctl, Reflink, Equals(1, FICLONE)),
    (libc::SYS_ioctl, Reflink, Equals(1, FICLONERANGE)),
    (libc::SYS_mmap, Mmap, AnyFlag(3, libc::MAP_SHARED)),
    (libc::SYS_fsync, OnFd(Sync, 0), Always),
    (libc::SYS_fdatasync, OnFd(Sync, 0), Always),
    (libc::SYS_openat, Open(at(0)), AnyFlag(2, CREATING)),
    (libc::SYS_openat2, OpenHow, Always),
    (libc::SYS_mkdirat, Named(Create, at(0)), Always),
    (libc::SYS_mknodat, Named(Create, at(0)), Always),
    (libc::SYS_linkat, Named(Link, at(2)), Always),
    (libc::SYS_symlinkat, Named(Link, at(1)), Always),
    (libc::SYS_unlinkat, Named(Remove, at(0)), Always),
    (SYS_RENAMEAT, Rename(at(0), at(2)), Always),
    (libc::SYS_renameat2, Rename(at(0), at(2)), Always),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Open(plain(0)), AnyFlag(1, CREATING)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, Follows(Create, plain(0)), Always),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, Named(Create, plain(0)), Always),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, Named(Create, plain(0)), Always),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, Named(Link, plain(1)), Always),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, Named(Link, plain(1)), Always),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, Named(Remove, plain(0)), Always),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, Named(Remove, plain(0)), Always),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Rename(plain(0), plain(1)), Always),
];

pub(super) enum Meaning {
    Change(Change),
    /// A copy that only some file systems can make. Refused, it becomes writes, so points are the
    /// same everywhere.
    Reflink,
}

/// `None` if the call changes nothing under the folders.
pub(super) fn decode(call: &Call, folders: &mut Folders) -> Option<Meaning> {
    let &(_, shape, _) = SYSCALLS
        .iter()
        .find(|(number, ..)| *number == call.number)?;
    let tracee = call.tracee;
    let arguments = call.arguments;
    let named = |place| real_name(&path_in(tracee, &arguments, place)?);
    let followed = |place| follow(named(place)?);
    let opened = |place, flags: u64| match flags as i32 & CREATING {
        0 => None,
        flags if flags & UNNAMED != 0 => Some(followed(place)?.join(NO_NAME)),
        _ => followed(place),
    };
    let (operation, paths) = match shape {
        OnFd(operation, fd) => (operation, vec![file_behind(tracee, arguments[fd])?]),
        Named(operation, place) => (operation, vec![named(place)?]),
        Follows(operation, place) => (operation, vec![followed(place)?]),
        Open(place) => (Create, vec![opened(place, arguments[place.1 + 1])?]),
        OpenHow => (Create, vec![opened(at(0), tracee.word_at(arguments[2])?)?]),
        // A file that leaves the folders has no new name in them, so it goes by its old one.
        Rename(old, new) => (
            FileOperation::Rename,
            [new, old].into_iter().filter_map(named).collect(),
        ),
        Mmap if arguments[2] as i32 & libc::PROT_WRITE == 0 => return None,
        Mmap => (FileOperation::Map, vec![file_behind(tracee, arguments[4])?]),
        Reflink => {
            return folders
                .locate(&file_behind(tracee, arguments[0])?)
                .map(|_| Meaning::Reflink);
        }
    };
    let (folder, path) = paths.iter().find_map(|path| folders.locate(path))?;
    Some(Meaning::Change(Change {
        operation,
        folder,
        path,
    }))
}

fn path_in(tracee: Tracee, arguments: &[u64; 6], PathIn(dir, path): PathIn) -> Option<PathBuf> {
    let path = tracee.path_at(arguments[path])?;
    let dir = dir.map_or(libc::AT_FDCWD, |dir| arguments[dir] as i32);
    (!path.is_empty()).then(|| paths::reach(tracee, dir, path.as_ref()))
}

fn file_behind(tracee: Tracee, fd: u64) -> Option<PathBuf> {
    let link = format!("/proc/{}/fd/{}", tracee.0, fd as i32);
    let path = fs::read_link(&link)
        .ok()
        .filter(|path| path.is_absolute())?;
    let Some(name) = path
        .file_name()
        .and_then(|name| name.to_str()?.strip_suffix(" (deleted)"))
    else {
        return Some(path);
    };
    let file = fs::metadata(&link).ok()?;
    if fs::metadata(&path).is_ok_and(|named| named.ino() == file.ino()) {
        return Some(path);
    }
    // The kernel calls a file made with `O_TMPFILE` by its inode.
    Some(path.with_file_name(if name == format!("#{}", file.ino()) {
        NO_NAME
    } else {
        name
    }))
}
