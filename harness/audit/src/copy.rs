//! The temporary copy of a project. It goes away however the audit ends.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use atmostonce_sandbox::Janitor;

use crate::build_cache::{self, BuildCache};
use crate::file::Project;
use crate::python;
use crate::tree::{Copier, resolve};

pub struct Copy {
    /// The copy of `root`.
    pub dir: PathBuf,
    /// For the audit's own files.
    pub scratch: PathBuf,
    root: PathBuf,
    cached: Vec<PathBuf>,
    sources: Vec<PathBuf>,
    // The janitor has finished by the time that the cache's lock is let go.
    _janitor: Janitor,
    cache: Option<BuildCache>,
}

impl Copy {
    pub fn make(project: &Project, stopped: &dyn Fn() -> bool) -> io::Result<Copy> {
        let root = project.root.canonicalize()?;
        let has_cache = !project.cache.is_empty();
        let cache = has_cache.then(|| BuildCache::claim(&root)).flatten();
        let scratch = match &cache {
            Some(cache) => cache.work(),
            None => {
                let folder = tempfile::TempDir::with_prefix("atmostonce-audit-")?;
                folder.keep().canonicalize()?
            }
        };
        let janitor = Janitor::start(std::slice::from_ref(&scratch), &[])?;
        let name = root.file_name().unwrap_or("root".as_ref());
        let dir = scratch.join("copy").join(name);
        fs::create_dir_all(&dir)?;

        let not_copied = project.exclude.iter().chain(&project.cache);
        let mut skip = Vec::from_iter(not_copied.map(|path| root.join(path)));
        let all_caches = cache.as_ref().and(scratch.ancestors().nth(2));
        skip.push(all_caches.unwrap_or(&scratch).to_owned());
        let touched = Vec::from_iter(project.touched().map(|path| dir.join(path)));
        let copier = Copier {
            root: &root,
            copy: &dir,
            skip: &skip,
            touched: &touched,
            stopped,
        };
        let mut stamps = match &cache {
            Some(cache) => cache.take(&dir, &project.cache)?,
            None => Default::default(),
        };
        for folder in project.cache.iter().filter(|it| !dir.join(it).exists()) {
            let moved = env::var_os("CARGO_TARGET_DIR").filter(|_| folder == Path::new("target"));
            let users = moved.map_or_else(|| root.join(folder), PathBuf::from);
            if users.is_dir() {
                copier.copy(&users, &dir.join(folder))?;
                // What the user built has the user's paths in it, so all of the project's own code
                // is built again.
                stamps.clear();
            }
        }
        let sources = copier.copy(&root, &dir)?;
        if has_cache {
            build_cache::restamp(&sources, &stamps)?;
        }
        Ok(Copy {
            dir,
            scratch,
            root,
            cached: project.cache.clone(),
            sources,
            _janitor: janitor,
            cache,
        })
    }

    /// What commands need so that they use the copy, and not the project.
    pub fn env(&self, project: &Project) -> io::Result<Vec<(OsString, OsString)>> {
        let into_copy = |path: PathBuf| {
            let inside = self.counterpart(&path).filter(|_| path.is_absolute());
            inside.unwrap_or(path)
        };
        let mut variables = Vec::new();
        for (name, value) in env::vars_os() {
            let text = name.to_str().unwrap_or_default();
            if text.ends_with("PATH") && !text.starts_with("GITHUB_") {
                let first = project.path.iter().filter(|_| name == "PATH");
                let first = first.map(|folder| self.dir.join(folder));
                let value = env::join_paths(first.chain(env::split_paths(&value).map(into_copy)));
                variables.push((name, value.map_err(io::Error::other)?));
            }
        }
        let mut extensions = project.guards.iter().flat_map(|it| it.file.extension());
        if extensions.any(|extension| extension == "py") {
            let installed = python::import_folders(&self.root);
            let mut installed = Vec::from_iter(installed.into_iter().map(into_copy));
            installed.retain(|folder| folder.starts_with(&self.dir));
            if !installed.is_empty() {
                let own = env::var_os("PYTHONPATH");
                let own = own.iter().flat_map(env::split_paths).map(into_copy);
                let value = env::join_paths(own.chain(installed));
                variables.retain(|(name, _)| name != "PYTHONPATH");
                variables.push(("PYTHONPATH".into(), value.map_err(io::Error::other)?));
            }
        }
        // Changed code must never be built into a folder that the user's own builds use.
        for name in [
            "CARGO_TARGET_DIR",
            "CARGO_BUILD_TARGET_DIR",
            "CARGO_BUILD_BUILD_DIR",
        ] {
            if self.dir.join("Cargo.toml").is_file() || env::var_os(name).is_some() {
                variables.push((name.into(), self.dir.join("target").into()));
            }
        }
        // insta could be set to accept whatever changed code prints, and a test's own runs are no
        // part of the summary.
        let fixed = [
            ("INSTA_UPDATE", "no"),
            ("INSTA_FORCE_PASS", "0"),
            ("GITHUB_STEP_SUMMARY", ""),
        ];
        variables.extend(fixed.map(|(name, value)| (name.into(), value.into())));
        Ok(variables)
    }

    /// Where the copy has this path of the project's, if it is one.
    pub fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        let path = resolve(&std::path::absolute(path).ok()?);
        Some(self.dir.join(path.strip_prefix(&self.root).ok()?))
    }

    /// Whether a path is really in the copy, wherever its links lead.
    pub fn holds(&self, path: &Path) -> bool {
        resolve(&self.dir.join(path)).starts_with(&self.dir)
    }

    /// Python and others compare times in whole seconds, so the file gets a second in which nothing
    /// has run yet.
    pub fn rewrite(&self, path: &Path, contents: &[u8], last_ran: SystemTime) -> io::Result<()> {
        let since_epoch = last_ran.duration_since(UNIX_EPOCH).unwrap_or_default();
        let next = UNIX_EPOCH + Duration::from_secs(since_epoch.as_secs() + 1);
        // The times that the kernel gives to files lag behind the clock.
        let wait = (next + Duration::from_millis(20)).duration_since(SystemTime::now());
        std::thread::sleep(wait.unwrap_or_default().min(Duration::from_secs(2)));
        let mut file = File::create(self.dir.join(path))?;
        file.write_all(contents)?;
        file.set_modified(next)
    }

    /// Text with the copy's path taken out, since that path will be gone when it is read.
    pub fn without_path(&self, text: &str) -> String {
        let dir = self.dir.to_string_lossy();
        text.replace(&format!("{dir}/"), "").replace(&*dir, ".")
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        if let Some(cache) = &self.cache {
            // Without it the next audit is only slower.
            let _ = cache.keep(&self.dir, &self.cached, &self.sources);
        }
    }
}
