//! From a file's `[files.X]` tables to the folders that trials watch.

use std::path::{Component, Path};

use atmostonce_links::table::Flaw;

use crate::syntax;

/// Each one's name, and its path as written.
pub(super) fn all(file: &syntax::File) -> Result<Vec<(String, String)>, Flaw> {
    let may_share = file.setup.is_some() && file.parallel == Some(false);
    let mut folders = Vec::new();
    for (name, syntax::Files { path, .. }) in file.files.iter().flatten() {
        if !may_share && !is_the_trials_own(path) {
            return Err(path.flaw(
                "this folder is outside $TRIAL_DIR, and faults would damage your files in it. Have `setup` copy it \
                 into $TRIAL_DIR and watch the copy, or set `parallel = false` and give a `setup` that resets it",
            ));
        }
        folders.push((name.to_string(), path.to_string()));
    }
    Ok(folders)
}

/// By its spelling. Where links lead is checked in each trial.
fn is_the_trials_own(path: &str) -> bool {
    let rests = ["$TRIAL_DIR", "${TRIAL_DIR}"].map(|top| Path::new(path).strip_prefix(top));
    rests
        .iter()
        .flatten()
        .any(|rest| rest.components().all(|part| part != Component::ParentDir))
}
