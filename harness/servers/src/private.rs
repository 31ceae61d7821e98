//! What other users of the machine can neither guess nor read: passwords, names and folders.

use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Sixteen hexadecimal digits. The standard library takes each hasher's key from the operating
/// system.
pub(crate) fn random_word() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

pub(crate) fn private_folder(parent: &Path) -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix("atmostonce-db-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(parent)
}
