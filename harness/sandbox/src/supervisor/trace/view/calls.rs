//! Every system call that names a file, or that changes or locks one through a descriptor which
//! need not be open for writing. The table is also the list of calls that a view stops at.

use libc::{AT_EMPTY_PATH, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, c_long};
use nix::errno::Errno;

use self::Flag::{If, No, Unless, Yes};
use self::Shape::*;
use crate::supervisor::trace::filter::When::{self, Always, Equals, NoFlag, NotNull};

/// Which argument holds a path, and which the descriptor of the folder that it starts from.
#[derive(Clone, Copy)]
pub(super) struct PathIn {
    pub dir: Option<usize>,
    pub path: usize,
}

const fn plain(path: usize) -> PathIn {
    PathIn { dir: None, path }
}

const fn at(dir: usize) -> PathIn {
    PathIn {
        dir: Some(dir),
        path: dir + 1,
    }
}

/// A fact about a call, which may depend on a flag in an argument. Beside a path, it is usually
/// whether a symbolic link at the end is followed.
#[derive(Clone, Copy)]
pub(super) enum Flag {
    Yes,
    No,
    If(usize, i32),
    Unless(usize, i32),
}

impl Flag {
    pub fn holds(self, arguments: &[u64; 6]) -> bool {
        match self {
            Yes => true,
            No => false,
            If(index, flag) => arguments[index] as i32 & flag != 0,
            Unless(index, flag) => arguments[index] as i32 & flag == 0,
        }
    }
}

const fn unless_told(flags: usize) -> Flag {
    Unless(flags, AT_SYMLINK_NOFOLLOW)
}

#[derive(Clone, Copy)]
#[cfg_attr(
    target_arch = "aarch64",
    expect(dead_code, reason = "it lacks the old calls")
)]
pub(super) enum Shape {
    Look(PathIn, Flag),
    /// The buffer comes after the path.
    Stat(PathIn, Flag),
    Statx(PathIn, Flag),
    /// The buffer and its size come after the path.
    ReadLink(PathIn),
    /// The flags come after the path.
    Open(PathIn),
    Creat(PathIn),
    Chdir(PathIn),
    Getcwd,
    /// The arguments come after the path.
    Execute(PathIn, Flag),
    List,
    /// Changes a file that exists, or needs to be on the same one as later changes are.
    Change(PathIn, Flag),
    Create(PathIn),
    Symlink(PathIn),
    /// With whether it removes a folder, and not a file.
    Remove(PathIn, Flag),
    /// With the argument that holds its flags.
    Rename(PathIn, PathIn, Option<usize>),
    Link(PathIn, Flag, PathIn),
    ChangeOpenFile,
    Lock,
    Bind,
    /// That argument holds the address, and the next its length.
    Connect(usize),
    SocketName,
    Refuse(Errno),
}

const fn by_machine(x86_64: c_long, aarch64: c_long) -> c_long {
    if cfg!(target_arch = "x86_64") {
        x86_64
    } else {
        aarch64
    }
}

// The libc crate does not name these on every target.
const RENAMEAT: c_long = by_machine(264, 38);
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const GETXATTRAT: c_long = 464;
const LISTXATTRAT: c_long = 465;
const REMOVEXATTRAT: c_long = 466;
const FILE_GETATTR: c_long = 468;
const FILE_SETATTR: c_long = 469;
const FS_IOC_SETFLAGS: u32 = 0x4008_6602;
const FS_IOC_FSSETXATTR: u32 = 0x401c_5820;
const DONT_FOLLOW: i32 = libc::IN_DONT_FOLLOW as i32;

type Row = (c_long, Shape, When);

pub(super) fn all() -> impl Iterator<Item = &'static Row> {
    CALLS.iter().chain(OLD_CALLS)
}

#[rustfmt::skip]
const CALLS: &[Row] = &[
    (libc::SYS_openat, Open(at(0)), Always),
    // With that flag they are how C libraries spell `fstat`, which needs no help.
    (libc::SYS_newfstatat, Stat(at(0), unless_told(3)), NoFlag(3, AT_EMPTY_PATH)),
    (libc::SYS_statx, Statx(at(0), unless_told(2)), NoFlag(2, AT_EMPTY_PATH)),
    (libc::SYS_faccessat, Look(at(0), Yes), Always),
    (libc::SYS_faccessat2, Look(at(0), unless_told(3)), Always),
    (libc::SYS_statfs, Look(plain(0), Yes), Always),
    (libc::SYS_getxattr, Look(plain(0), Yes), Always),
    (libc::SYS_lgetxattr, Look(plain(0), No), Always),
    (libc::SYS_listxattr, Look(plain(0), Yes), Always),
    (libc::SYS_llistxattr, Look(plain(0), No), Always),
    (GETXATTRAT, Look(at(0), unless_told(2)), Always),
    (LISTXATTRAT, Look(at(0), unless_told(2)), Always),
    (FILE_GETATTR, Look(at(0), unless_told(4)), Always),
    (libc::SYS_name_to_handle_at, Look(at(0), If(4, AT_SYMLINK_FOLLOW)), Always),
    (libc::SYS_readlinkat, ReadLink(at(0)), Always),
    (libc::SYS_chdir, Chdir(plain(0)), Always),
    (libc::SYS_getcwd, Getcwd, Always),
    (libc::SYS_getdents64, List, Always),
    (libc::SYS_execve, Execute(plain(0), Yes), Always),
    (libc::SYS_execveat, Execute(at(0), unless_told(4)), Always),

    (libc::SYS_truncate, Change(plain(0), Yes), Always),
    (libc::SYS_fchmodat, Change(at(0), Yes), Always),
    (FCHMODAT2, Change(at(0), unless_told(3)), Always),
    (libc::SYS_fchownat, Change(at(0), unless_told(4)), Always),
    (libc::SYS_utimensat, Change(at(0), unless_told(3)), Always),
    (libc::SYS_setxattr, Change(plain(0), Yes), Always),
    (libc::SYS_lsetxattr, Change(plain(0), No), Always),
    (libc::SYS_removexattr, Change(plain(0), Yes), Always),
    (libc::SYS_lremovexattr, Change(plain(0), No), Always),
    (SETXATTRAT, Change(at(0), unless_told(2)), Always),
    (REMOVEXATTRAT, Change(at(0), unless_told(2)), Always),
    (FILE_SETATTR, Change(at(0), unless_told(4)), Always),
    (libc::SYS_inotify_add_watch, Change(plain(1), Unless(2, DONT_FOLLOW)), Always),
    (libc::SYS_mkdirat, Create(at(0)), Always),
    (libc::SYS_mknodat, Create(at(0)), Always),
    (libc::SYS_symlinkat, Symlink(at(1)), Always),
    (libc::SYS_unlinkat, Remove(at(0), If(2, libc::AT_REMOVEDIR)), Always),
    (RENAMEAT, Rename(at(0), at(2), None), Always),
    (libc::SYS_renameat2, Rename(at(0), at(2), Some(4)), Always),
    (libc::SYS_linkat, Link(at(0), If(4, AT_SYMLINK_FOLLOW), at(2)), Always),

    (libc::SYS_fchmod, ChangeOpenFile, Always),
    (libc::SYS_fchown, ChangeOpenFile, Always),
    (libc::SYS_fsetxattr, ChangeOpenFile, Always),
    (libc::SYS_fremovexattr, ChangeOpenFile, Always),
    (libc::SYS_ioctl, ChangeOpenFile, Equals(1, FS_IOC_SETFLAGS)),
    (libc::SYS_ioctl, ChangeOpenFile, Equals(1, FS_IOC_FSSETXATTR)),
    (libc::SYS_flock, Lock, Always),
    (libc::SYS_fcntl, Lock, Equals(1, libc::F_GETLK as u32)),
    (libc::SYS_fcntl, Lock, Equals(1, libc::F_SETLK as u32)),
    (libc::SYS_fcntl, Lock, Equals(1, libc::F_SETLKW as u32)),
    (libc::SYS_fcntl, Lock, Equals(1, libc::F_OFD_GETLK as u32)),
    (libc::SYS_fcntl, Lock, Equals(1, libc::F_OFD_SETLK as u32)),
    (libc::SYS_fcntl, Lock, Equals(1, libc::F_OFD_SETLKW as u32)),

    (libc::SYS_bind, Bind, Always),
    (libc::SYS_connect, Connect(1), Always),
    (libc::SYS_sendto, Connect(4), NotNull(4)),
    (libc::SYS_getsockname, SocketName, Always),

    // Its limits on resolving would not survive a change of path. Its users fall back on `openat`.
    (libc::SYS_openat2, Refuse(Errno::ENOSYS), Always),
    // These would lead to the real files by ways that the view does not follow.
    (libc::SYS_open_by_handle_at, Refuse(Errno::EPERM), Always),
    (libc::SYS_chroot, Refuse(Errno::EPERM), Always),
    (libc::SYS_pivot_root, Refuse(Errno::EPERM), Always),
    (libc::SYS_mount, Refuse(Errno::EPERM), Always),
    (libc::SYS_move_mount, Refuse(Errno::EPERM), Always),
];

#[cfg(target_arch = "aarch64")]
const OLD_CALLS: &[Row] = &[];

#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[Row] = &[
    (libc::SYS_open, Open(plain(0)), Always),
    (libc::SYS_creat, Creat(plain(0)), Always),
    (libc::SYS_stat, Stat(plain(0), Yes), Always),
    (libc::SYS_lstat, Stat(plain(0), No), Always),
    (libc::SYS_access, Look(plain(0), Yes), Always),
    (libc::SYS_readlink, ReadLink(plain(0)), Always),
    (libc::SYS_getdents, List, Always),
    (libc::SYS_chmod, Change(plain(0), Yes), Always),
    (libc::SYS_chown, Change(plain(0), Yes), Always),
    (libc::SYS_lchown, Change(plain(0), No), Always),
    (libc::SYS_utime, Change(plain(0), Yes), Always),
    (libc::SYS_utimes, Change(plain(0), Yes), Always),
    (libc::SYS_futimesat, Change(at(0), Yes), Always),
    (libc::SYS_mkdir, Create(plain(0)), Always),
    (libc::SYS_mknod, Create(plain(0)), Always),
    (libc::SYS_symlink, Symlink(plain(1)), Always),
    (libc::SYS_unlink, Remove(plain(0), No), Always),
    (libc::SYS_rmdir, Remove(plain(0), Yes), Always),
    (libc::SYS_rename, Rename(plain(0), plain(1), None), Always),
    (libc::SYS_link, Link(plain(0), No, plain(1)), Always),
];

/// Whether a call that changes a file was told that an empty path means the folder it starts from.
pub(super) fn takes_empty_path(number: c_long, arguments: &[u64; 6]) -> bool {
    all().any(|row| match *row {
        (known, Change(_, Unless(flags, AT_SYMLINK_NOFOLLOW)), _) if known == number => {
            If(flags, AT_EMPTY_PATH).holds(arguments)
        }
        _ => false,
    })
}
