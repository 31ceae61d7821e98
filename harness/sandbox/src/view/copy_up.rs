//! Prepares a view's own layer for a change, which the kernel then makes there.
//!
//! No step here alters what programs see. So the call can still be held, failed or never made, and
//! its errors and its atomicity are the kernel's own.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{Mode, SFlag, UtimensatFlags, mknod, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{AccessFlags, access, geteuid};

use super::ALWAYS_SHARED;
use super::overlay::{Kind, Node, OWN, Overlay, PLACEHOLDER};
use super::{names, spec};
use crate::removal::remove_dir;

/// Holds the lock that a view's supervisors take turns at. A node must be found under the same lock
/// as it is changed.
pub(crate) struct Editor<'a> {
    pub overlay: &'a mut Overlay,
    names: File,
}

impl Editor<'_> {
    pub fn lock(overlay: &mut Overlay) -> io::Result<Editor<'_>> {
        let names = File::options()
            .write(true)
            .open(overlay.spec.names_file())?;
        names.lock()?;
        overlay.refresh()?;
        overlay.forget_folders();
        Ok(Editor { overlay, names })
    }

    /// Makes sure that the own layer has the file, or the folder above it if it is missing. A
    /// folder's contents stay where they are.
    pub fn copy(&mut self, node: &Node) -> io::Result<()> {
        if !node.is_private() {
            return Ok(());
        }
        self.note_edit()?;
        match node.kind {
            Kind::Missing => {
                self.touch(&node.path)?;
                self.copy_folder(node.path.parent().unwrap_or(&node.path))
            }
            Kind::Folder => self.copy_folder(&node.path),
            _ if node.top == OWN => Ok(()),
            _ => self.copy_file(node),
        }
    }

    /// Before the own layer gains a symbolic link, or a folder whose contents it has not seen.
    pub fn touch_all(&self) -> io::Result<()> {
        self.names.write_all_at(&[1], names::ALL as u64)
    }

    fn note_edit(&self) -> io::Result<()> {
        spec::append(&self.overlay.spec.edits_log(), "".as_ref())
    }

    /// Has later branches copy this file at their first look.
    pub fn note_written(&self, node: &Node) -> io::Result<()> {
        let is_news = node.is_private() && !node.is_own() && !self.overlay.was_written(node);
        if is_news && node.kind != Kind::Missing {
            spec::append(&self.overlay.spec.written_log(), node.path.as_os_str())?;
        }
        Ok(())
    }

    /// Notes a change to a real file, of which the layer would have no sign.
    pub fn note_shared_change(&self, node: &Node) -> io::Result<()> {
        let spec = &self.overlay.spec;
        let mut not_the_programs = ALWAYS_SHARED
            .iter()
            .map(Path::new)
            .chain(spec.layers.iter().map(Path::new));
        if !node.is_private() && !not_the_programs.any(|top| node.path.starts_with(top)) {
            spec::append(&spec.shared_log(), node.path.as_os_str())?;
        }
        Ok(())
    }

    /// Whether this view's processes lock the file where it is, and not a copy. Once one must, all
    /// do, or they would not keep each other out.
    pub fn locks_in_place(&self, node: &Node, must: bool) -> io::Result<bool> {
        let log = self.overlay.own_log().with_file_name("locked");
        let path = node.path.as_os_str();
        let known = fs::read(&log).unwrap_or_default();
        let is_known = spec::records(&known).any(|locked| locked == path);
        if must && !is_known {
            spec::append(&log, path)?;
        }
        Ok(must || is_known)
    }

    /// Before a name is removed or replaced. A folder must be empty.
    pub fn detach(&mut self, node: &Node) -> io::Result<()> {
        if !node.is_private() {
            return Ok(());
        }
        self.note_edit()?;
        if node.kind == Kind::Folder && !node.is_own() && !self.names_in(node)?.is_empty() {
            return Err(Errno::ENOTEMPTY.into());
        }
        if matches!(node.kind, Kind::File | Kind::Other) && node.top != OWN {
            let sticky = Mode::from_bits_truncate(PLACEHOLDER);
            self.add(&node.path, |own| {
                match mknod(own, SFlag::S_IFREG, sticky, 0) {
                    Err(Errno::EEXIST) => Ok(()),
                    made => Ok(made?),
                }
            })?;
        } else {
            self.copy(node)?;
        }
        self.hide(node)
    }

    /// Before a name is moved: all that is under it must move too.
    pub fn detach_tree(&mut self, node: &Node) -> io::Result<()> {
        if !node.is_private() {
            return Ok(());
        }
        let mut left = vec![node.clone()];
        while let Some(next) = left.pop() {
            self.copy(&next)?;
            if next.kind == Kind::Folder && !next.is_own() {
                for name in self.names_in(&next)? {
                    left.push(self.overlay.child(&next, &name)?);
                }
            }
        }
        self.hide(node)
    }

    /// Empties the own layer but for folders of these names, inside folders that lower layers have.
    pub(super) fn keep_only(&mut self, caches: &[OsString]) -> io::Result<()> {
        if !self.overlay.path_in(OWN, "/".as_ref()).exists() {
            return Ok(());
        }
        let mut kept = Vec::new();
        self.prune(&self.overlay.root(), caches, &mut kept)?;
        let log = self.overlay.own_log();
        let is_kept = |path: &OsString| kept.iter().any(|top| Path::new(path).starts_with(top));
        let hidden: Vec<_> = spec::records(&fs::read(log)?).filter(is_kept).collect();
        fs::write(log, b"\0")?;
        hidden.iter().try_for_each(|path| spec::append(log, path))
    }

    fn prune(
        &mut self,
        top: &Node,
        caches: &[OsString],
        kept: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        let own = self.overlay.path_in(OWN, &top.path);
        fs::set_permissions(&own, Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(&own)? {
            let entry = entry?;
            let node = self.overlay.child(top, &entry.file_name())?;
            if !entry.file_type()?.is_dir() {
                fs::remove_file(entry.path())?;
            } else if caches.contains(&entry.file_name()) || is_tagged(&entry.path(), &node.path) {
                kept.push(node.path);
            } else if node.is_merged() || !node.is_private() {
                self.prune(&node, caches, kept)?;
                // It stays if anything in it did.
                let _ = fs::remove_dir(entry.path());
            } else {
                remove_dir(&entry.path());
            }
        }
        let (source, original) = self.lower_folder(&top.path)?;
        copy_attributes(&source, &original, &own)
    }

    fn touch(&self, path: &Path) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default();
        let place = names::place_of(name.as_encoded_bytes());
        self.names.write_all_at(&[1], place as u64)
    }

    fn names_in(&self, folder: &Node) -> io::Result<Vec<OsString>> {
        let names = self.overlay.list(folder)?.into_keys();
        Ok(names.filter(|name| name != "." && name != "..").collect())
    }

    /// Only once the own layer has something in its place.
    fn hide(&mut self, node: &Node) -> io::Result<()> {
        let is_needed = node.kind != Kind::Missing && !self.overlay.hides(node);
        if is_needed && self.overlay.below(node)?.kind != Kind::Missing {
            spec::append(self.overlay.own_log(), node.path.as_os_str())?;
            self.overlay.refresh()?;
        }
        Ok(())
    }

    fn lower_folder(&self, path: &Path) -> io::Result<(PathBuf, Metadata)> {
        let mut places = (OWN + 1..=self.overlay.real()).map(|it| self.overlay.path_in(it, path));
        let found = places.find_map(|place| {
            let metadata = place.symlink_metadata().ok().filter(Metadata::is_dir)?;
            Some((place, metadata))
        });
        Ok(found.ok_or(Errno::ENOENT)?)
    }

    fn copy_folder(&mut self, path: &Path) -> io::Result<()> {
        let own = self.overlay.path_in(OWN, path);
        // Nothing is resolved through the layer's own links, so this is the folder itself.
        if own.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Ok(());
        }
        let (source, original) = self.lower_folder(path)?;
        let make = |own: &Path| {
            fs::create_dir(own)?;
            copy_attributes(&source, &original, own)
        };
        if path.parent().is_some() {
            return self.add(path, make);
        }
        make(&own)?;
        spec::append(self.overlay.own_log(), "".as_ref())?;
        self.overlay.refresh()
    }

    /// The copy gets its name when it is whole, because readers take no lock.
    fn copy_file(&mut self, node: &Node) -> io::Result<()> {
        let source = self.overlay.top_path(node);
        let original = source.symlink_metadata()?;
        let copy = self.overlay.own_log().with_file_name("incoming");
        let _ = fs::remove_file(&copy);
        match node.kind {
            // This shares the blocks, where the file system can.
            Kind::File => drop(fs::copy(&source, &copy)?),
            Kind::Link => {
                self.touch_all()?;
                symlink(fs::read_link(&source)?, &copy)?;
            }
            _ => {
                let kind = SFlag::from_bits_truncate(original.mode() & libc::S_IFMT);
                mknod(&copy, kind, Mode::empty(), original.rdev())?;
            }
        }
        copy_attributes(&source, &original, &copy)?;
        self.add(&node.path, |own| fs::rename(&copy, own))
    }

    /// Has `make` create an entry of the own layer, and leaves the folder above it as it was.
    fn add(&mut self, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        const WRITABLE: u32 = 0o300;
        let above = path.parent().ok_or(Errno::EBUSY)?;
        self.touch(path)?;
        self.copy_folder(above)?;
        let folder = self.overlay.path_in(OWN, above);
        let before = folder.metadata()?;
        let is_closed = before.mode() & WRITABLE != WRITABLE;
        if is_closed {
            fs::set_permissions(&folder, Permissions::from_mode(before.mode() | WRITABLE))?;
        }
        let made = make(&self.overlay.path_in(OWN, path));
        if is_closed {
            fs::set_permissions(&folder, before.permissions())?;
        }
        made.and(copy_times(&before, &folder))
    }
}

/// Where the copy cannot have the same owner, it allows what the original allowed this user.
fn copy_attributes(source: &Path, original: &Metadata, copy: &Path) -> io::Result<()> {
    let has_owner = lchown(copy, Some(original.uid()), Some(original.gid())).is_ok()
        || original.uid() == geteuid().as_raw();
    let mut mode = original.mode();
    if !has_owner {
        let rights = [AccessFlags::R_OK, AccessFlags::W_OK, AccessFlags::X_OK];
        let allowed = rights.into_iter().filter(|it| access(source, *it).is_ok());
        mode = (mode & !0o700) | (allowed.map(|it| it.bits() as u32).sum::<u32>() << 6);
    }
    if !original.is_symlink() {
        fs::set_permissions(copy, Permissions::from_mode(mode))?;
    }
    copy_times(original, copy)
}

pub(super) fn copy_times(original: &Metadata, copy: &Path) -> io::Result<()> {
    let read = TimeSpec::new(original.atime(), original.atime_nsec());
    let changed = TimeSpec::new(original.mtime(), original.mtime_nsec());
    let flags = UtimensatFlags::NoFollowSymlink;
    Ok(utimensat(AT_FDCWD, copy, &read, &changed, flags)?)
}

/// Whether the tool that made a folder has marked it as a cache, in the layer or in the real files.
fn is_tagged(own: &Path, real: &Path) -> bool {
    [own, real]
        .iter()
        .any(|folder| folder.join("CACHEDIR.TAG").exists())
}
