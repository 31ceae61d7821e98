//! The description of a view that each of its supervisors is sent, and the names of what a view
//! keeps on disk.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::names;

/// In a layer's folder: the changed files, each under its whole usual path.
pub(super) const FILES: &str = "files";
/// In a layer's folder: a log of the paths at which the layers below no longer show.
pub(super) const HIDDEN: &str = "hidden";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Zone {
    Private,
    Shared,
}

/// Paths are `OsString`s, because serde refuses a `PathBuf` that is not UTF-8.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Spec {
    /// Their folders, from the top. The first is the view's own.
    pub(super) layers: Vec<OsString>,
    /// A later entry for a folder overrides an earlier one.
    pub(super) zones: Vec<(OsString, Zone)>,
    /// Files that earlier views locked or opened for writing. This one copies them at the first
    /// look, so that a descriptor that only reads is open on the same file as one that writes.
    pub(super) written: HashSet<OsString>,
    pub(super) authority: Option<Vec<u8>>,
    /// By file name, with whether it stands in for a missing file too.
    pub(super) substitutes: Vec<(OsString, bool)>,
    pub(super) stubs: Vec<OsString>,
}

impl Spec {
    pub(super) fn add_layer(&mut self, dir: &Path) -> io::Result<()> {
        fs::create_dir_all(dir)?;
        let dir = dir.canonicalize()?;
        File::create_new(dir.join(HIDDEN))?;
        self.zones.push((dir.clone().into(), Zone::Shared));
        self.layers.insert(0, dir.into());
        Ok(())
    }

    /// A name in the first layer's folder, which all branches have in common.
    pub(super) fn common(&self, name: &str) -> PathBuf {
        self.layers
            .last()
            .into_iter()
            .collect::<PathBuf>()
            .join(name)
    }

    /// The view's own table of [`names`]. Its supervisors also take turns by locking this file.
    pub(crate) fn names_file(&self) -> PathBuf {
        Path::new(&self.layers[0]).join("names")
    }

    pub(super) fn store_names<'a>(
        &self,
        mut table: Vec<u8>,
        more: impl Iterator<Item = &'a OsStr>,
    ) -> io::Result<()> {
        table.resize(names::SIZE, 0);
        more.for_each(|name| table[names::place_of(name.as_bytes())] = 1);
        fs::write(self.names_file(), table)
    }

    /// Lists the files that the view's programs have changed and that it does not cover.
    pub(super) fn shared_log(&self) -> PathBuf {
        Path::new(&self.layers[0]).join("shared")
    }

    pub(crate) fn has_shared_changes(&self) -> bool {
        self.shared_log().exists()
    }

    /// Has a record for each time that the view's programs set about a change.
    pub(super) fn edits_log(&self) -> PathBuf {
        Path::new(&self.layers[0]).join("edits")
    }

    pub(super) fn written_log(&self) -> PathBuf {
        self.common("written")
    }
}

/// Adds a path to a log, in one write, since others may be reading or adding.
pub(super) fn append(log: &Path, path: &OsStr) -> io::Result<()> {
    let mut file = File::options().append(true).create(true).open(log)?;
    file.write_all(&[path.as_bytes(), b"\0"].concat())
}

/// The whole records of a log.
pub(super) fn records(log: &[u8]) -> impl Iterator<Item = OsString> {
    log.split_inclusive(|byte| *byte == 0)
        .filter_map(|record| record.strip_suffix(b"\0"))
        .map(|path| OsStr::from_bytes(path).to_owned())
}
