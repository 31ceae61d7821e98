//! Keeps faults from harming the user's files.
//!
//! Every change under a watched folder is held before it is made. One that reaches outside
//! `$TRIAL_DIR` is refused, unless the scenario says that trials share that folder. Then it is
//! undone when the trial ends, so nothing depends on whether `setup` truly resets it.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use atmostonce_sandbox::{FileOperation, UndoLog};

use super::Broken;

pub(super) struct UserFiles {
    trial_dir: PathBuf,
    /// The scenario's `[files.X]`, in its order.
    folders: Vec<PathBuf>,
    may_share: bool,
    /// Where symbolic links in those folders lead out of the trial. The list only grows, as calls
    /// refer to it by index.
    link_targets: RefCell<Vec<PathBuf>>,
    /// Files with several names, all of them the trial's: the inode, and how many.
    own_hard_links: RefCell<HashSet<(u64, u64)>>,
    undo: RefCell<Option<UndoLog>>,
}

impl UserFiles {
    pub fn new(trial_dir: PathBuf, folders: Vec<PathBuf>, may_share: bool) -> UserFiles {
        UserFiles {
            trial_dir,
            folders,
            may_share,
            link_targets: RefCell::default(),
            own_hard_links: RefCell::default(),
            undo: RefCell::default(),
        }
    }

    /// The scenario's folders, and then the places in which changes are guarded but are no points.
    pub fn watched(&self) -> Vec<PathBuf> {
        self.folders
            .iter()
            .chain(&*self.link_targets.borrow())
            .cloned()
            .collect()
    }

    /// Looks for symbolic links that lead out. Programs that start after this are watched there
    /// too.
    pub fn find_links(&self) {
        let folders = self.real_folders();
        let system = ["/dev", "/proc"].map(PathBuf::from);
        let is_outside = |target: &PathBuf| {
            !folders
                .iter()
                .chain(&system)
                .chain([&self.trial_dir])
                .any(|known| target.starts_with(known))
        };
        let mut targets = self.link_targets.borrow_mut();
        for link in walk(folders.clone())
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        {
            let new = target_of(&link.path())
                .filter(|target| is_outside(target) && !targets.contains(target));
            targets.extend(new);
        }
    }

    /// Says whether a held call may change this real path, and saves it if it must be put back.
    pub fn admit(
        &self,
        operation: FileOperation,
        folder: usize,
        path: &Path,
    ) -> Result<(), Broken> {
        use FileOperation::{Create, Map, Remove, Rename, Sync, Write};
        if matches!(operation, Create | Write | Map) && self.has_a_name_outside(path) {
            return Err(format!(
                "a program was about to change {}, which is a hard link to a file outside the trial, and faults would \
                 damage that file. Have `setup` copy it instead",
                path.display()
            ));
        }
        let changes_nothing = match operation {
            Sync => true,
            Rename => false,
            Remove => {
                !path.is_symlink()
                    && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some())
            }
            _ => path.is_dir(),
        };
        if path.starts_with(&self.trial_dir) || changes_nothing {
            return Ok(());
        }
        if !self.may_share {
            return Err(format!(
                "a program was about to change {}, which a link puts under a watched folder. It is outside $TRIAL_DIR, \
                 and faults would damage it. Have `setup` copy it instead, or set `parallel = false` and give a \
                 `setup` that resets it",
                path.display()
            ));
        }
        self.save(folder, path).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => {
                format!(
                    "another run is injecting faults beside {}; run one at a time",
                    path.display()
                )
            }
            _ => format!(
                "cannot save a copy of {} before a program changes it: {error}",
                path.display()
            ),
        })
    }

    /// Undoes what the programs changed outside the trial. They must all have ended.
    pub fn put_back(&self) -> Result<(), Broken> {
        self.undo.take().map_or(Ok(()), UndoLog::roll_back).map_err(|kept| {
            format!(
                "not all files outside $TRIAL_DIR could be put back. Each folder in {} has a link to one, and a copy",
                kept.display()
            )
        })
    }

    fn save(&self, folder: usize, path: &Path) -> io::Result<()> {
        let mut slot = self.undo.borrow_mut();
        let undo = match &mut *slot {
            Some(undo) => undo,
            // Not in the run's scratch folder, which is removed at the same moment if the harness
            // is killed.
            None => slot.insert(UndoLog::start(
                tempfile::Builder::new()
                    .prefix("atmostonce-undo-")
                    .tempdir()?
                    .keep(),
            )?),
        };
        let folder = self.watched().swap_remove(folder);
        undo.claim(&folder.canonicalize().unwrap_or(folder))?;
        undo.save(path)
    }

    fn has_a_name_outside(&self, path: &Path) -> bool {
        let Some(file) = fs::metadata(path)
            .ok()
            .filter(|file| file.is_file() && file.nlink() > 1)
        else {
            return false;
        };
        if self
            .own_hard_links
            .borrow()
            .contains(&(file.ino(), file.nlink()))
        {
            return false;
        }
        let places = self
            .real_folders()
            .into_iter()
            .chain([self.trial_dir.clone()])
            .collect();
        let is_this_file = |entry: &DirEntry| {
            entry
                .metadata()
                .is_ok_and(|other| (other.dev(), other.ino()) == (file.dev(), file.ino()))
        };
        let names: BTreeSet<PathBuf> = walk(places)
            .filter(is_this_file)
            .map(|entry| entry.path())
            .collect();
        // Another process may have removed a name during the search.
        let links = fs::metadata(path).map_or(0, |now| now.nlink().min(file.nlink()));
        if (names.len() as u64) < links {
            return true;
        }
        self.own_hard_links
            .borrow_mut()
            .insert((file.ino(), file.nlink()));
        false
    }

    fn real_folders(&self) -> Vec<PathBuf> {
        self.folders
            .iter()
            .filter_map(|folder| folder.canonicalize().ok())
            .collect()
    }
}

/// All that is under these folders, without following links.
fn walk(mut folders: Vec<PathBuf>) -> impl Iterator<Item = DirEntry> {
    let listings = std::iter::from_fn(move || {
        let entries: Vec<DirEntry> = fs::read_dir(folders.pop()?)
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        let inner = entries
            .iter()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(DirEntry::path));
        Some(entries)
    });
    listings.flatten()
}

/// The real path that a symbolic link leads to, which need not exist.
fn target_of(link: &Path) -> Option<PathBuf> {
    let target = link.parent()?.join(fs::read_link(link).ok()?);
    if target.starts_with("/dev") {
        // `/dev/stdout` would resolve to the harness's own.
        return Some(target);
    }
    target.canonicalize().ok().or_else(|| {
        Some(
            target
                .parent()?
                .canonicalize()
                .ok()?
                .join(target.file_name()?),
        )
    })
}
