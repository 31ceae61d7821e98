//! A table of the file names that a view has touched, in any folder. The shim compiles this file
//! too.
//!
//! A stop costs many times what a `stat` does, and an interpreter makes thousands as it starts. If
//! a path's last name is not in the table, and the file is no symbolic link, the real file is the
//! right one. The shim then looks at it directly, with a call that the filter lets by.

use core::ffi::CStr;

/// Holds the path of the table.
pub const VARIABLE: &CStr = c"ATMOSTONCE_VIEW";
/// In bytes. One that is not zero stands for all the names with that hash.
pub const SIZE: usize = 16 * 1024;
/// Set once any name may lead elsewhere, as it may behind a symbolic link that has changed.
pub const ALL: usize = 0;
/// The folder descriptor that marks the shim's calls. The kernel ignores it for an absolute path.
pub const UNWATCHED: i32 = -0x0a70_50ce;
/// The flags with which `open` may change a file. The last is `O_TMPFILE` without `O_DIRECTORY`.
pub const CHANGING: i32 = 0o3 | 0o100 | 0o1000 | 0o20_000_000;

pub fn place_of(name: &[u8]) -> usize {
    // FNV-1a.
    let step = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    1 + name.iter().fold(0x811c_9dc5, step) as usize % (SIZE - 1)
}
