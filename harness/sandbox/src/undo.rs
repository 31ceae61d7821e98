//! Puts files back as they were, however the harness ends. This half saves them, and a janitor
//! restores them with `backup`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};

use crate::Janitor;
use crate::backup::{copy, kind_of};
use crate::message::Chore;

/// What it has saved is put back when it is dropped, or when the harness dies.
pub struct UndoLog {
    dir: PathBuf,
    saved: HashSet<PathBuf>,
    janitor: Janitor,
    claimed: HashMap<PathBuf, UnixDatagram>,
}

impl UndoLog {
    /// Takes an empty folder, which is removed once all is back in place.
    pub fn start(dir: PathBuf) -> io::Result<UndoLog> {
        let janitor = Janitor::with(Chore::Undo {
            log: dir.clone().into(),
        })?;
        Ok(UndoLog {
            dir,
            saved: HashSet::new(),
            janitor,
            claimed: HashMap::new(),
        })
    }

    /// Keeps other logs from this folder, since each would save what the other's trial had broken.
    /// The error is `AddrInUse` if one has it. An abstract socket is a lock that leaves no file
    /// behind.
    pub fn claim(&mut self, folder: &Path) -> io::Result<()> {
        if !self.claimed.contains_key(folder) {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(folder);
            let name = SocketAddr::from_abstract_name(format!("atmostonce-folder-{hash:x}"))?;
            self.claimed
                .insert(folder.to_owned(), UnixDatagram::bind_addr(&name)?);
        }
        Ok(())
    }

    /// Saves what is at a real path, or that nothing is. A folder is saved with all that it holds.
    pub fn save(&mut self, path: &Path) -> io::Result<()> {
        if path.ancestors().any(|above| self.saved.contains(above)) {
            return Ok(());
        }
        let entry = self.dir.join(self.saved.len().to_string());
        fs::create_dir(&entry)?;
        if kind_of(path)?.is_some() {
            copy(path, &entry.join("copy"))?;
        }
        symlink(path, entry.join("path"))?;
        self.saved.insert(path.to_owned());
        Ok(())
    }

    /// Puts everything back. If some of it cannot be, the error is the folder in which the copies
    /// stay.
    pub fn roll_back(self) -> Result<(), PathBuf> {
        drop(self.janitor);
        if self.dir.exists() {
            Err(self.dir)
        } else {
            Ok(())
        }
    }
}
