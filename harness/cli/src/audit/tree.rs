//! Copies a folder so that nothing in the copy leads back into it.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const DEEPEST: usize = 200;

/// History is not needed, and Python would run what it compiled before in place of a source that
/// looks unchanged.
const NEVER_COPIED: [&str; 5] = [".git", ".hg", ".svn", ".jj", "__pycache__"];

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
        self.folder(from, to, 0, &mut files)?;
        files.sort();
        Ok(files.into_iter().map(|(_, path)| path).collect())
    }

    fn folder(
        &self,
        from: &Path,
        to: &Path,
        depth: usize,
        files: &mut Vec<(SystemTime, PathBuf)>,
    ) -> io::Result<()> {
        if depth > DEEPEST {
            return Err(at(from, io::Error::other("its folders nest too deeply")));
        }
        fs::create_dir_all(to).map_err(|error| at(to, error))?;
        for entry in fs::read_dir(from).map_err(|error| at(from, error))? {
            if (self.stopped)() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let name = entry.map_err(|error| at(from, error))?.file_name();
            let (source, copy) = (from.join(&name), to.join(&name));
            if self.is_left_out(&source) {
                continue;
            }
            let copied = match self.entry(&source, &copy) {
                Ok(Some((source, metadata))) if metadata.is_dir() => {
                    self.folder(&source, &copy, depth + 1, files)?;
                    continue;
                }
                Ok(Some((source, metadata))) if metadata.is_file() => {
                    file(&source, &copy, &metadata).map(|time| files.push((time, copy)))
                }
                // A socket or a pipe means nothing without the process behind it.
                other => other.map(drop),
            };
            // An editor's or a build's file may be gone by now.
            copied.or_else(|error| {
                if error.kind() == io::ErrorKind::NotFound {
                    Ok(())
                } else {
                    Err(at(&source, error))
                }
            })?;
        }
        // A build script that watches a folder goes by its time.
        if let Ok(metadata) = fs::metadata(from) {
            files.push((
                take_time(to, &metadata).map_err(|error| at(to, error))?,
                to.to_owned(),
            ));
        }
        Ok(())
    }

    fn is_left_out(&self, path: &Path) -> bool {
        let name = path
            .file_name()
            .and_then(|name| name.to_str())
            .unwrap_or_default();
        let beside = |other: &str| path.with_file_name(other).exists();
        // Cargo's test programs hold the paths that they were built at, and rustc's increments are
        // of no use elsewhere.
        let cargo_output = (name == "target" && beside("Cargo.toml"))
            || (name == "incremental" && beside(".fingerprint"));
        NEVER_COPIED.contains(&name)
            || cargo_output
            || self.skip.iter().any(|skipped| skipped == path)
    }

    /// Makes the copy of a link. For anything else, returns what there is to copy.
    fn entry(&self, source: &Path, copy: &Path) -> io::Result<Option<(PathBuf, Metadata)>> {
        let metadata = fs::symlink_metadata(source)?;
        if !metadata.is_symlink() {
            return Ok(Some((source.to_owned(), metadata)));
        }
        let written = source.with_file_name("").join(fs::read_link(source)?);
        let target = resolve(&written);
        match target.strip_prefix(self.root) {
            Ok(inside) => symlink(self.copy.join(inside), copy)?,
            Err(_)
                if self.touched.iter().any(|path| path.starts_with(copy))
                    && !self.root.starts_with(&target) =>
            {
                return Ok(Some((target.clone(), fs::metadata(target)?)));
            }
            Err(_) => symlink(written, copy)?,
        }
        Ok(None)
    }
}

/// Where a path leads, even if its end does not exist yet.
pub fn resolve(path: &Path) -> PathBuf {
    let known = |start: &Path| {
        Some(
            start
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(start).ok()?),
        )
    };
    path.ancestors()
        .find_map(known)
        .map_or_else(|| path.to_owned(), |path| path.components().collect())
}

fn file(source: &Path, copy: &Path, metadata: &Metadata) -> io::Result<SystemTime> {
    fs::copy(source, copy)?;
    fs::set_permissions(
        copy,
        Permissions::from_mode(metadata.permissions().mode() & 0o777 | 0o600),
    )?;
    take_time(copy, metadata)
}

fn take_time(copy: &Path, original: &Metadata) -> io::Result<SystemTime> {
    let time = original.modified()?;
    File::open(copy)?.set_modified(time)?;
    Ok(time)
}

fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}
