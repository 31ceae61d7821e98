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
use atmostonce_scenario::Scenario;
use atmostonce_trial::Broken;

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
    pub fn new(scenario: &Scenario, trial_dir: &Path) -> UserFiles {
        let expand = |(_, written): &(String, String)| {
            let written = written.replace("${TRIAL_DIR}", "$TRIAL_DIR");
            let expanded = written.replace("$TRIAL_DIR", &trial_dir.to_string_lossy());
            let path = scenario.dir.join(expanded);
            std::path::absolute(&path).unwrap_or(path)
        };
        UserFiles {
            trial_dir: trial_dir.to_owned(),
            folders: scenario.folders.iter().map(expand).collect(),
            may_share: !scenario.parallel && scenario.setup.is_some(),
            link_targets: RefCell::default(),
            own_hard_links: RefCell::default(),
            undo: RefCell::default(),
        }
    }

    /// The scenario's folders, and then the places in which changes are guarded but are no points.
    pub fn watched(&self) -> Vec<PathBuf> {
        [&self.folders[..], &self.link_targets.borrow()].concat()
    }

    /// Looks for symbolic links that lead out. Programs that start after this are watched there
    /// too.
    pub fn find_links(&self) {
        let folders = self.real_folders();
        let mut known = folders.clone();
        known.extend(["/dev".into(), "/proc".into(), self.trial_dir.clone()]);
        let is_outside = |target: &PathBuf| !known.iter().any(|known| target.starts_with(known));
        let is_link = |entry: &DirEntry| entry.file_type().is_ok_and(|kind| kind.is_symlink());
        let mut targets = self.link_targets.borrow_mut();
        for link in walk(folders).filter(is_link) {
            let target = target_of(&link.path()).filter(is_outside);
            let new = target.filter(|target| !targets.contains(target));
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
        let shown = path.display();
        if matches!(operation, Create | Write | Map) && self.has_a_name_outside(path) {
            return Err(format!(
                "a program was about to change {shown}, which is a hard link to a file outside the \
                 trial, and faults would damage that file. Have `setup` copy it instead"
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
                "a program was about to change {shown}, which a link puts under a watched folder. \
                 It is outside $TRIAL_DIR, and faults would damage it. Have `setup` copy it \
                 instead, or set `parallel = false` and give a `setup` that resets it"
            ));
        }
        self.save(folder, path).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => {
                format!("another run is injecting faults beside {shown}; run one at a time")
            }
            _ => format!("cannot save a copy of {shown} before a program changes it: {error}"),
        })
    }

    /// Undoes what the programs changed outside the trial. They must all have ended.
    pub fn put_back(&self) -> Result<(), Broken> {
        let undone = self.undo.take().map_or(Ok(()), UndoLog::roll_back);
        undone.map_err(|kept| {
            format!(
                "not all files outside $TRIAL_DIR could be put back. Each folder in {} has a link \
                 to one, and a copy",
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
            None => {
                let dir = tempfile::TempDir::with_prefix("atmostonce-undo-")?;
                slot.insert(UndoLog::start(dir.keep())?)
            }
        };
        let folder = self.watched().swap_remove(folder);
        undo.claim(&folder.canonicalize().unwrap_or(folder))?;
        undo.save(path)
    }

    fn has_a_name_outside(&self, path: &Path) -> bool {
        let file = fs::metadata(path).ok();
        let Some(file) = file.filter(|file| file.is_file() && file.nlink() > 1) else {
            return false;
        };
        let mut own = self.own_hard_links.borrow_mut();
        if own.contains(&(file.ino(), file.nlink())) {
            return false;
        }
        let mut places = self.real_folders();
        places.push(self.trial_dir.clone());
        let is_same = |other: fs::Metadata| (other.dev(), other.ino()) == (file.dev(), file.ino());
        let entries = walk(places).filter(|entry| entry.metadata().is_ok_and(is_same));
        let names: BTreeSet<PathBuf> = entries.map(|entry| entry.path()).collect();
        // Another process may have removed a name during the search.
        let links = fs::metadata(path).map_or(0, |now| now.nlink().min(file.nlink()));
        if (names.len() as u64) < links {
            return true;
        }
        own.insert((file.ino(), file.nlink()));
        false
    }

    fn real_folders(&self) -> Vec<PathBuf> {
        let folders = self.folders.iter();
        folders.flat_map(|folder| folder.canonicalize()).collect()
    }
}

/// All that is under these folders, without following links.
fn walk(mut folders: Vec<PathBuf>) -> impl Iterator<Item = DirEntry> {
    let listings = std::iter::from_fn(move || {
        let listing = fs::read_dir(folders.pop()?).into_iter().flatten();
        let entries: Vec<DirEntry> = listing.flatten().collect();
        let is_folder = |entry: &&DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
        folders.extend(entries.iter().filter(is_folder).map(DirEntry::path));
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
        let parent = target.parent()?.canonicalize().ok()?;
        Some(parent.join(target.file_name()?))
    })
}
