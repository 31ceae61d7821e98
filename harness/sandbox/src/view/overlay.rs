//! Looks up one name, or lists one folder, in a view's layers.
//!
//! The topmost layer that has a name decides what it is. Folders of one name are merged, down to
//! the first layer that hides the path.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::{Mode, lstat};

use super::spec::{self, FILES, HIDDEN, Spec, Zone};

/// The index of the layer that takes changes.
pub(super) const OWN: usize = 0;
/// The mode of an empty file that stands for the one below it. It gives the kernel a name to remove
/// or replace, with nothing copied, and if that call is never made then nothing has changed.
pub(super) const PLACEHOLDER: libc::mode_t = libc::S_IFREG | libc::S_ISVTX;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Missing,
    Folder,
    File,
    Link,
    Pipe,
    /// A socket, a device, or what `/proc` shows for an open file that has no name.
    Other,
}

/// What a path names in the view.
#[derive(Clone)]
pub(crate) struct Node {
    /// As programs know it, with no symbolic link before its last part.
    pub path: PathBuf,
    pub kind: Kind,
    zone: Option<Zone>,
    /// The layer that decides what it is.
    pub(super) top: usize,
    /// For a folder, a bit for each layer that adds to it.
    merged: u32,
    /// A bit for each layer that adds to the folder above.
    pub(super) searched: u32,
    /// The kernel would find the same thing by the same name.
    pub(super) is_native: bool,
}

impl Node {
    pub fn is_private(&self) -> bool {
        self.zone == Some(Zone::Private)
    }

    pub fn is_merged(&self) -> bool {
        self.merged.count_ones() > 1
    }

    /// Whether the view's own layer lacks it, though it exists.
    pub fn is_lower(&self) -> bool {
        self.kind != Kind::Missing && self.top != OWN
    }

    /// Whether the view's own layer has all of it.
    pub fn is_own(&self) -> bool {
        self.kind != Kind::Missing && self.top == OWN && !self.is_merged()
    }
}

/// A line of a listing.
pub(crate) struct Entry {
    pub inode: u64,
    /// As in `d_type`.
    pub kind: u8,
}

struct Layer {
    /// What comes before a usual path. It is empty for the real files.
    prefix: OsString,
    log: PathBuf,
    /// Kept open, since its length is looked at for every call.
    open_log: Option<File>,
    hidden: HashSet<OsString>,
    /// How much of the log is in `hidden`. The first change to a layer adds an empty record.
    read: u64,
}

pub(crate) struct Overlay {
    pub(super) spec: Spec,
    /// From the top. The last is the real files.
    layers: Vec<Layer>,
    is_loaded: bool,
    /// Real paths that have been seen to be folders, outside the view's own layer. They spare most
    /// of the calls that resolving a path would make.
    known_folders: HashSet<OsString>,
}

impl Overlay {
    pub fn new(spec: &Spec) -> Overlay {
        let layer = |prefix: PathBuf, log| Layer {
            prefix: prefix.into(),
            log,
            open_log: None,
            hidden: HashSet::new(),
            read: 0,
        };
        let dirs = spec.layers.iter().map(Path::new);
        let stored = dirs.map(|dir| layer(dir.join(FILES), dir.join(HIDDEN)));
        let real = layer(PathBuf::new(), PathBuf::new());
        Overlay {
            spec: spec.clone(),
            layers: stored.chain([real]).collect(),
            is_loaded: false,
            known_folders: HashSet::new(),
        }
    }

    /// Learns what other supervisors have hidden. Call it before each system call is looked at.
    pub fn refresh(&mut self) -> io::Result<()> {
        let changing = if self.is_loaded { 1 } else { self.real() };
        for layer in &mut self.layers[..changing] {
            let log = match &mut layer.open_log {
                Some(log) => log,
                closed => closed.insert(File::open(&layer.log)?),
            };
            let unread = log.seek(SeekFrom::End(0))?.saturating_sub(layer.read);
            if unread > 0 {
                let mut bytes = vec![0; unread as usize];
                log.read_exact_at(&mut bytes, layer.read)?;
                for path in spec::records(&bytes) {
                    layer.read += path.len() as u64 + 1;
                    layer.hidden.insert(path);
                }
            }
        }
        self.is_loaded = true;
        Ok(())
    }

    /// Whether every path still leads to the real file.
    pub fn is_untouched(&self) -> bool {
        self.spec.written.is_empty() && self.layers.iter().all(|layer| layer.read == 0)
    }

    /// Whether an earlier view locked it or opened it for writing.
    pub fn was_written(&self, node: &Node) -> bool {
        node.is_private() && self.spec.written.contains(node.path.as_os_str())
    }

    /// Whether it is private with a shared folder inside, or the other way round.
    pub fn holds_another_zone(&self, folder: &Node) -> bool {
        let mut others = self
            .spec
            .zones
            .iter()
            .filter(|(_, zone)| Some(*zone) != folder.zone);
        others.any(|(path, _)| *path != folder.path && Path::new(path).starts_with(&folder.path))
    }

    pub fn is_in_own_layer(&self, real: &Path) -> bool {
        real.starts_with(&self.layers[OWN].prefix)
    }

    pub(super) fn real(&self) -> usize {
        self.layers.len() - 1
    }

    pub(super) fn path_in(&self, layer: usize, path: &Path) -> PathBuf {
        let prefix = &self.layers[layer].prefix;
        let mut joined = OsString::with_capacity(prefix.len() + path.as_os_str().len());
        joined.extend([prefix, path.as_os_str()]);
        joined.into()
    }

    /// Where it is, or will be, in the view's own layer.
    pub fn own_path(&self, node: &Node) -> PathBuf {
        self.path_in(
            if node.is_private() { OWN } else { self.real() },
            &node.path,
        )
    }

    /// The file with its contents and attributes.
    pub fn top_path(&self, node: &Node) -> PathBuf {
        self.path_in(node.top, &node.path)
    }

    /// The file to open. For a merged folder that is the lowest, so that its inode stays the same
    /// when something in it changes: `rm -r` and `find` stop if it does not.
    pub fn identity_path(&self, node: &Node) -> PathBuf {
        if node.is_merged() && !self.was_written(node) {
            self.path_in(node.merged.ilog2() as usize, &node.path)
        } else {
            self.top_path(node)
        }
    }

    /// The path by which programs know a file in a layer. `None` if it is in none.
    pub fn usual_path<'a>(&self, real: &'a Path) -> Option<&'a Path> {
        let real = real.as_os_str().as_bytes();
        self.layers[..self.real()].iter().find_map(|layer| {
            match real.strip_prefix(layer.prefix.as_bytes())? {
                [] => Some(Path::new("/")),
                rest @ [b'/', ..] => Some(Path::new(OsStr::from_bytes(rest))),
                _ => None,
            }
        })
    }

    pub(super) fn root(&self) -> Node {
        let zone = self.zone_at("/".as_ref());
        let merged = self.layers_of(zone);
        Node {
            path: "/".into(),
            kind: Kind::Folder,
            zone,
            top: merged.trailing_zeros() as usize,
            merged,
            searched: merged,
            is_native: true,
        }
    }

    pub(super) fn child(&mut self, folder: &Node, name: &OsStr) -> nix::Result<Node> {
        let path = folder.path.join(name);
        let zone = self.zone_at(path.as_os_str()).or(folder.zone);
        let is_same_zone = zone == folder.zone;
        let searched = if is_same_zone {
            folder.merged
        } else {
            self.layers_of(zone)
        };
        self.find(path, zone, searched)
    }

    /// What the node's path would name if the view's own layer had nothing there.
    pub(super) fn below(&mut self, node: &Node) -> nix::Result<Node> {
        self.find(node.path.clone(), node.zone, node.searched & !(1 << OWN))
    }

    /// Before a change, which must not rest on what may be out of date.
    pub(super) fn forget_folders(&mut self) {
        self.known_folders.clear();
    }

    pub(super) fn hides(&self, node: &Node) -> bool {
        self.layers[OWN].hidden.contains(node.path.as_os_str())
    }

    pub(super) fn own_log(&self) -> &Path {
        &self.layers[OWN].log
    }

    pub fn list(&self, folder: &Node) -> nix::Result<BTreeMap<OsString, Entry>> {
        let mut entries = BTreeMap::<OsString, Entry>::new();
        for index in bits(folder.merged).rev() {
            let hidden = &self.layers[index].hidden;
            entries.retain(|name, _| !hidden.contains(folder.path.join(name).as_os_str()));
            let flags = OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
            for line in Dir::open(&self.path_in(index, &folder.path), flags, Mode::empty())? {
                let line = line?;
                let name = OsStr::from_bytes(line.file_name().to_bytes());
                let kind = line.file_type().map_or(libc::DT_UNKNOWN, d_type);
                let lower = entries.get(name);
                if kind != libc::DT_DIR || lower.is_none_or(|lower| lower.kind != kind) {
                    let inode = line.ino();
                    entries.insert(name.to_owned(), Entry { inode, kind });
                }
            }
        }
        Ok(entries)
    }

    fn zone_at(&self, path: &OsStr) -> Option<Zone> {
        let listed = self.spec.zones.iter().rfind(|(folder, _)| folder == path);
        listed.map(|(_, zone)| *zone)
    }

    /// A bit for each layer that may have something at the top of such a zone.
    fn layers_of(&self, zone: Option<Zone>) -> u32 {
        let is_used = |index: &usize| zone == Some(Zone::Private) && self.layers[*index].read > 0;
        let stored = (0..self.real()).filter(is_used);
        stored.chain([self.real()]).map(|index| 1 << index).sum()
    }

    fn find(&mut self, path: PathBuf, zone: Option<Zone>, searched: u32) -> nix::Result<Node> {
        let is_private = zone == Some(Zone::Private);
        let mut node = Node {
            path,
            kind: Kind::Missing,
            zone,
            top: if is_private { OWN } else { self.real() },
            merged: 0,
            searched,
            is_native: false,
        };
        for index in bits(searched) {
            let Some(kind) = self.kind_in(index, &node)? else {
                continue;
            };
            if node.kind == Kind::Missing && kind != Kind::Missing {
                node.kind = kind;
                node.top = index;
            }
            node.is_native = index == self.real() && kind == node.kind;
            match kind {
                Kind::Folder => node.merged |= 1 << index,
                Kind::Missing => {}
                _ => break,
            }
            if self.layers[index].hidden.contains(node.path.as_os_str()) {
                break;
            }
        }
        Ok(node)
    }

    /// `None` for a placeholder.
    fn kind_in(&mut self, layer: usize, node: &Node) -> nix::Result<Option<Kind>> {
        let path = self.path_in(layer, &node.path).into_os_string();
        let is_steady = layer != OWN && node.zone != Some(Zone::Shared);
        if is_steady && self.known_folders.contains(&path) {
            return Ok(Some(Kind::Folder));
        }
        let file = match lstat(path.as_os_str()) {
            Err(Errno::ENOENT | Errno::ENOTDIR) => return Ok(Some(Kind::Missing)),
            other => other?,
        };
        if layer != self.real() && file.st_mode == PLACEHOLDER && file.st_size == 0 {
            return Ok(None);
        }
        let kind = match file.st_mode & libc::S_IFMT {
            libc::S_IFDIR => Kind::Folder,
            libc::S_IFREG => Kind::File,
            libc::S_IFLNK => Kind::Link,
            libc::S_IFIFO => Kind::Pipe,
            _ => Kind::Other,
        };
        if is_steady && kind == Kind::Folder {
            self.known_folders.insert(path);
        }
        Ok(Some(kind))
    }
}

fn bits(set: u32) -> impl DoubleEndedIterator<Item = usize> {
    (0..(u32::BITS - set.leading_zeros()) as usize).filter(move |bit| set >> bit & 1 == 1)
}

fn d_type(kind: nix::dir::Type) -> u8 {
    use nix::dir::Type;
    match kind {
        Type::Fifo => libc::DT_FIFO,
        Type::CharacterDevice => libc::DT_CHR,
        Type::Directory => libc::DT_DIR,
        Type::BlockDevice => libc::DT_BLK,
        Type::File => libc::DT_REG,
        Type::Symlink => libc::DT_LNK,
        Type::Socket => libc::DT_SOCK,
    }
}
