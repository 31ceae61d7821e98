//! Finds what needs a person. It only reads, and takes no claim.

use std::collections::BTreeSet;
use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};

use crate::claim::{Entry, Journal};
use crate::folders::{Folders, list, open_regular};
use crate::outcome::{Header, Outcome};

pub(crate) const NO_TASK: &str =
    "only a regular file is a task; replace this with one, or move it out of the inbox";

/// A file that no watcher will deal with by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Concern {
    /// `not-a-task`, `stuck`, `unknown`, `duplicate` or `damaged`.
    pub kind: &'static str,
    pub path: PathBuf,
    pub advice: String,
}

/// Everything under `root` that needs a person. A file that cannot be read is one of them, and
/// hides no other.
pub fn status(root: &Path) -> io::Result<Vec<Concern>> {
    let folders = Folders::existing(root)?;
    let mut concerns = Vec::new();
    for path in folders.scan()?.irregular {
        concerns.push(Concern::new("not-a-task", &path, NO_TASK));
    }
    for name in folders.names("claims")? {
        concerns.extend(examine(&folders.places(&name).claim, stuck));
    }
    for name in folders.names("results")? {
        concerns.extend(examine(&folders.places(&name).result, unknown));
    }
    for name in folders.names("receipts")? {
        let places = folders.places(&name);
        match sorted_paths(&places.receipts) {
            Ok(receipts) => concerns.extend(
                receipts
                    .iter()
                    .filter_map(|receipt| examine(receipt, unknown)),
            ),
            Err(error) => concerns.push(Concern::new("damaged", &places.receipts, error)),
        }
    }
    for name in folders.names("duplicates")? {
        let advice =
            "its name was in use, so it has not run; give it a new name in the inbox, or remove it";
        concerns.push(Concern::new(
            "duplicate",
            &folders.places(&name).duplicate,
            advice,
        ));
    }
    Ok(concerns)
}

impl Concern {
    fn new(kind: &'static str, path: &Path, advice: impl ToString) -> Self {
        Self {
            kind,
            path: path.to_owned(),
            advice: advice.to_string(),
        }
    }
}

fn examine(path: &Path, look: fn(&Path) -> io::Result<Option<Concern>>) -> Option<Concern> {
    look(path).unwrap_or_else(|error| Some(Concern::new("damaged", path, error)))
}

fn stuck(claim: &Path) -> io::Result<Option<Concern>> {
    let Some(file) = open_regular(claim)? else {
        return Ok(None);
    };
    let Some(Entry::HoldStuck { error }) = Journal::read(&file)?.last else {
        return Ok(None);
    };
    Ok(Some(Concern::new("stuck", claim, error)))
}

fn unknown(path: &Path) -> io::Result<Option<Concern>> {
    let header = Header::read(path)?.filter(|header| header.outcome == Outcome::Unknown);
    let advice = "the handler may have had its effects; find out, and then remove this file";
    Ok(header.map(|_| Concern::new("unknown", path, advice)))
}

fn sorted_paths(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    Ok(list(folder)?.iter().map(DirEntry::path).collect())
}
