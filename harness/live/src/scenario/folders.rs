//! From a file's `[files.X]` tables to the folders that trials watch.

use super::error::Flaw;
use super::syntax;

/// Each one's name, and its path as written.
pub(super) fn all(file: &syntax::File) -> Result<Vec<(String, String)>, Flaw> {
    Ok(file.files.iter().flatten().map(|(name, folder)| (name.to_string(), folder.path.to_string())).collect())
}
