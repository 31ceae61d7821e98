//! A trial's own view of the file system: the user's files, read in place, under a layer that takes
//! every change.
//!
//! ```text
//! the trial's layer    what it wrote, and a list of the names that it removed
//! earlier layers       what `migrate` wrote, say. They no longer change
//! the real files       never changed
//! ```
//!
//! All of it is on disk, so the supervisors of a trial's commands share nothing else. `overlay`
//! finds names in the layers, `walk` resolves paths, and `copy_up` prepares a change. The tracer's
//! handler, in `supervisor/trace/view`, then sends each system call to the right file.

mod copy_up;
pub(crate) mod names;
mod overlay;
mod spec;
mod trust;
mod walk;

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

pub(crate) use self::copy_up::Editor;
pub(crate) use self::overlay::{Kind, Node, Overlay};
pub(crate) use self::spec::Spec;
use self::spec::Zone;
pub use self::trust::Substitute;
pub(crate) use self::trust::Substitutes;
pub(crate) use self::walk::{Found, resolve};
use crate::removal::remove_dir;
use crate::routing::resolve_existing;
use crate::{Probe, tree};

/// These hold no files of the user's.
const ALWAYS_SHARED: [&str; 3] = ["/dev", "/proc", "/sys"];
/// The layers in which a folder is present are the bits of one word.
const MAX_LAYERS: usize = 16;

/// Which files a view covers. Of the listed folders that hold a file, the innermost decides. They
/// need not exist.
#[derive(Default, Clone)]
pub struct Layout {
    /// Changes under these stay in the view.
    pub private: Vec<PathBuf>,
    /// Changes under these are real, as they are under no listed folder.
    pub shared: Vec<PathBuf>,
    /// A certificate in PEM form, which is added to each bundle of trusted roots that is read.
    pub authority: Option<Vec<u8>>,
    pub substitutes: Vec<Substitute>,
    /// Each `bin` folder seems to have programs of these names, so that a search finds them.
    pub stubs: Vec<OsString>,
}

/// Commands that are started with the same view see each other's changes, and no others.
#[derive(Clone)]
pub struct View(pub(crate) Spec);

impl View {
    /// Starts from the real files. It creates `dir`, and keeps its changes there.
    pub fn new(dir: &Path, layout: &Layout) -> io::Result<View> {
        let mut spec = Spec::default();
        let system = ALWAYS_SHARED.map(PathBuf::from);
        let private = layout.private.iter().map(|folder| (folder, Zone::Private));
        let shared = layout.shared.iter().chain(&system);
        for (folder, zone) in private.chain(shared.map(|folder| (folder, Zone::Shared))) {
            let real = resolve_existing(&std::path::absolute(folder)?);
            spec.zones.push((real.into(), zone));
        }
        spec.add_layer(dir)?;
        trust::store(&mut spec, layout.authority.as_deref(), &layout.substitutes)?;
        trust::store_stubs(&mut spec, &layout.stubs)?;
        let named = spec.substitutes.iter().map(|(name, _)| name);
        let named = named.chain(&spec.stubs).map(OsString::as_os_str);
        let bundles = trust::BUNDLE_NAMES.iter().map(AsRef::as_ref);
        spec.store_names(Vec::new(), named.chain(bundles))?;
        Ok(View(spec))
    }

    /// A view that starts as this one is now, and keeps its changes in `dir`. It copies nothing, so
    /// no command may run in this one from now on.
    pub fn branch(&self, dir: &Path) -> io::Result<View> {
        let branch = self.with_layer(dir)?;
        branch.store_names(fs::read(self.0.names_file())?)?;
        Ok(branch)
    }

    /// For a view whose commands are [templates](crate::Template).
    pub fn freeze(&self) -> io::Result<FrozenView> {
        let names = fs::read(self.0.names_file())?;
        let view = self.clone();
        Ok(FrozenView { view, names })
    }

    fn with_layer(&self, dir: &Path) -> io::Result<View> {
        if self.0.layers.len() >= MAX_LAYERS {
            return Err(io::Error::other("a view has too many layers"));
        }
        let mut spec = self.0.clone();
        spec.add_layer(dir)?;
        let written = fs::read(spec.written_log()).unwrap_or_default();
        spec.written = spec::records(&written).collect();
        Ok(View(spec))
    }

    fn store_names(&self, inherited: Vec<u8>) -> io::Result<()> {
        let written = self.0.written.iter();
        let written = written.filter_map(|path| Path::new(path).file_name());
        self.0.store_names(inherited, written)
    }

    /// Where the harness can read the file that programs know by this path. It must not write
    /// there.
    pub fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        let mut overlay = Overlay::new(&self.0);
        overlay.refresh()?;
        let path = std::path::absolute(path)?;
        let caller = nix::unistd::gettid().as_raw();
        let found = resolve(&mut overlay, caller, libc::AT_FDCWD, &path, true)?;
        Ok(overlay.top_path(&found.node))
    }

    /// Undoes every change but those in folders with one of these names or a `CACHEDIR.TAG`, so
    /// that branches start with warm caches. The view's commands must have ended.
    pub fn keep_only(&self, caches: &[&str]) -> io::Result<()> {
        let caches: Vec<OsString> = caches.iter().map(Into::into).collect();
        Editor::lock(&mut Overlay::new(&self.0))?.keep_only(&caches)
    }

    /// Whether nothing was made, changed or removed by its programs, but in folders with one of these
    /// names.
    pub fn is_unchanged(&self, caches: &[&str]) -> bool {
        let own = Path::new(&self.0.layers[0]);
        let is_cached = |path: &OsString| {
            let mut names = Path::new(path).iter();
            names.any(|name| caches.iter().any(|cache| name == *cache))
        };
        let files = own.join(spec::FILES);
        let hidden = fs::read(own.join(spec::HIDDEN));
        hidden.is_ok_and(|log| spec::records(&log).all(|path| is_cached(&path)))
            && !self.0.has_shared_changes()
            && (!files.exists() || leads_only_to(caches, &files))
    }

    /// A mark from which on every change shows. There is none while one of these commands has a
    /// changed file open, since a write through a descriptor is not seen.
    pub fn mark(&self, probes: &[Probe]) -> Option<Mark> {
        let mark = Mark(self.edits());
        let files = Path::new(&self.0.layers[0]).join(spec::FILES);
        let roots = probes.iter().filter_map(Probe::supervisor);
        let is_in_use = || {
            let mut processes = roots.flat_map(tree::family);
            processes.any(|(pid, _)| tree::uses_a_file_in(pid, &files))
        };
        (mark.0 == 0 || !is_in_use()).then_some(mark)
    }

    pub fn is_unchanged_since(&self, mark: Mark) -> bool {
        self.edits() == mark.0 && !self.0.has_shared_changes()
    }

    /// The real files that its programs have made, changed or removed.
    pub fn shared_changes(&self) -> Vec<PathBuf> {
        let log = fs::read(self.0.shared_log()).unwrap_or_default();
        spec::records(&log).map(PathBuf::from).collect()
    }

    fn edits(&self) -> u64 {
        fs::metadata(self.0.edits_log()).map_or(0, |log| log.len())
    }

    /// Removes what the view has stored. Its commands and its branches must have ended.
    pub fn discard(self) {
        remove_dir(self.0.layers[0].as_ref());
    }
}

/// A view whose branches take turns. Each has its table of [`names`] in the view's own file, since
/// that is the one which copies of a template have mapped.
pub struct FrozenView {
    view: View,
    names: Vec<u8>,
}

impl FrozenView {
    /// The commands of the last branch must have ended.
    pub fn branch(&self, dir: &Path) -> io::Result<View> {
        let branch = self.view.with_layer(dir)?;
        fs::hard_link(self.view.0.names_file(), branch.0.names_file())?;
        branch.store_names(self.names.clone())?;
        Ok(branch)
    }
}

/// A moment in the life of a view.
#[derive(Clone, Copy)]
pub struct Mark(u64);

/// A layer has an empty folder where something was made and then removed.
fn leads_only_to(caches: &[&str], folder: &Path) -> bool {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let is_on_the_way = |entry: &fs::DirEntry| {
        let is_cache = caches.iter().any(|cache| entry.file_name() == **cache);
        entry.file_type().is_ok_and(|kind| kind.is_dir())
            && (is_cache || leads_only_to(caches, &entry.path()))
    };
    entries.is_ok_and(|all| !all.is_empty() && all.iter().all(is_on_the_way))
}
