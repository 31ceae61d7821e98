//! Walks a folder, and copies one so that nothing in the copy leads back into it.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// History is not needed, and Python would run what it compiled before in place of a source that
/// looks unchanged.
const NEVER_COPIED: [&str; 5] = [".git", ".hg", ".svn", ".jj", "__pycache__"];

/// All that is below a folder, in order, but for what is `left_out`. Links are not followed, and
/// ignore files are not heeded: a build may need what git does not.
pub fn walk(
    folder: &Path,
    left_out: impl Fn(&Path) -> bool + Send + Sync + 'static,
) -> impl Iterator<Item = io::Result<PathBuf>> {
    let mut builder = ignore::WalkBuilder::new(folder);
    builder
        .standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| !left_out(entry.path()));
    builder.build().filter_map(|entry| match entry {
        Ok(entry) => (entry.depth() > 0).then(|| Ok(entry.into_path())),
        Err(error) if error.io_error().is_some_and(is_gone) => None,
        Err(error) => Some(Err(io::Error::other(error))),
    })
}

/// An editor's or a build's file may be gone by the time that it is read.
fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

/// Each file and folder of a copy, after its time.
type Made = Vec<(SystemTime, PathBuf)>;

pub struct Copier<'a> {
    /// The project, with no symbolic link in its path, and its copy.
    pub root: &'a Path,
    pub copy: &'a Path,
    /// Absolute paths.
    pub skip: &'a [PathBuf],
    /// Paths in the copy that must be in it, even if a link on the way to them leaves the project.
    pub touched: &'a [PathBuf],
    pub stopped: &'a dyn Fn() -> bool,
}

impl Copier<'_> {
    /// Returns the files and folders that it made, the oldest first. Each has the time of its
    /// original.
    pub fn copy(&self, from: &Path, to: &Path) -> io::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        self.folder(from, to, &mut files)?;
        files.sort();
        Ok(files.into_iter().map(|(_, path)| path).collect())
    }

    fn folder(&self, from: &Path, to: &Path, made: &mut Made) -> io::Result<()> {
        fs::create_dir_all(to).map_err(|error| at(to, error))?;
        let mut folders = vec![(to.to_owned(), fs::metadata(from)?)];
        let skip = self.skip.to_vec();
        let left_out = move |path: &Path| is_never_copied(path) || skip.iter().any(|it| it == path);
        for source in walk(from, left_out) {
            if (self.stopped)() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let source = source?;
            let copy = to.join(source.strip_prefix(from).map_err(io::Error::other)?);
            let copied = fs::symlink_metadata(&source).and_then(|metadata| {
                if metadata.is_symlink() {
                    self.link(&source, &copy, made)
                } else if metadata.is_dir() {
                    fs::create_dir_all(&copy).map(|()| folders.push((copy, metadata)))
                } else {
                    file(&source, &copy, &metadata, made)
                }
            });
            if let Some(error) = copied.err().filter(|error| !is_gone(error)) {
                return Err(at(&source, error));
            }
        }
        // A build script that watches a folder goes by its time, which filling it has changed.
        for (folder, original) in folders {
            take_time(&folder, &original, made).map_err(|error| at(&folder, error))?;
        }
        Ok(())
    }

    fn link(&self, source: &Path, copy: &Path, made: &mut Made) -> io::Result<()> {
        let written = source.with_file_name("").join(fs::read_link(source)?);
        let target = resolve(&written);
        let is_touched = self.touched.iter().any(|path| path.starts_with(copy));
        if let Ok(inside) = target.strip_prefix(self.root) {
            symlink(self.copy.join(inside), copy)
        } else if !is_touched || self.root.starts_with(&target) {
            symlink(written, copy)
        } else if target.is_dir() {
            self.folder(&target, copy, made)
        } else {
            file(&target, copy, &fs::metadata(&target)?, made)
        }
    }
}

fn is_never_copied(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    let name = name.unwrap_or_default();
    let beside = |other: &str| path.with_file_name(other).exists();
    // Cargo's test programs hold the paths that they were built at, and rustc's increments are of
    // no use elsewhere.
    let cargo_output = (name == "target" && beside("Cargo.toml"))
        || (name == "incremental" && beside(".fingerprint"));
    NEVER_COPIED.contains(&name) || cargo_output
}

/// Where a path leads, even if its end does not exist yet.
pub fn resolve(path: &Path) -> PathBuf {
    let known = |start: &Path| {
        let rest = path.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.join(rest).components().collect())
    };
    path.ancestors().find_map(known).unwrap_or(path.to_owned())
}

fn file(source: &Path, copy: &Path, metadata: &Metadata, made: &mut Made) -> io::Result<()> {
    // A socket or a pipe means nothing without the process behind it.
    if !metadata.is_file() {
        return Ok(());
    }
    fs::copy(source, copy)?;
    let mode = metadata.permissions().mode() & 0o777 | 0o600;
    fs::set_permissions(copy, Permissions::from_mode(mode))?;
    take_time(copy, metadata, made)
}

fn take_time(copy: &Path, original: &Metadata, made: &mut Made) -> io::Result<()> {
    let time = original.modified()?;
    File::open(copy)?.set_modified(time)?;
    made.push((time, copy.to_owned()));
    Ok(())
}

fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}
