//! Build output, kept from one audit to the next.
//!
//! ```text
//! ~/.cache/atmostonce/audit/PROJECT-N/
//!     lock           held by the audit that uses this place; another takes the next N
//!     work/          the copy, while an audit runs; compilers want the same path each time
//!     kept/          the cache folders and stamps.json, while none does
//! ```
//!
//! Build tools go by the times of files. A source gets the time that it had at the end of the last
//! audit if it has the same contents as then, and otherwise the present. A folder's contents are
//! the names in it. An audit that is killed keeps nothing.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use atmostonce_links::fingerprint;

const MOST_AT_ONCE: u32 = 64;
const STAMPS: &str = "stamps-1.json";

/// How long the janitor of an audit that was killed may still be at work.
const SWEEP: Duration = Duration::from_secs(20);

/// For each source, the hash of its contents and its time.
type Stamps = HashMap<String, (u64, SystemTime)>;

pub struct BuildCache {
    place: PathBuf,
    _lock: File,
}

impl BuildCache {
    /// `None` if there is nowhere to keep anything.
    pub fn claim(root: &Path) -> Option<BuildCache> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from);
        let folder = |name| variable(name).filter(|path| path.is_absolute());
        let home = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?;
        let project = fingerprint(&[root.as_os_str().as_encoded_bytes()]);
        let cache = (1..=MOST_AT_ONCE).find_map(|number| {
            let place = home.join(format!("atmostonce/audit/{project:016x}-{number}"));
            fs::create_dir_all(&place).ok()?;
            let _lock = File::create(place.join("lock")).ok()?;
            _lock.try_lock().ok()?;
            let place = place.canonicalize().ok()?;
            Some(BuildCache { place, _lock })
        })?;
        let started = Instant::now();
        while cache.work().exists() && started.elapsed() < SWEEP {
            std::thread::sleep(Duration::from_millis(50));
        }
        let _ = fs::remove_dir_all(cache.work());
        fs::create_dir(cache.work()).ok().map(|()| cache)
    }

    pub fn work(&self) -> PathBuf {
        self.place.join("work")
    }

    /// Moves what was kept into the copy, and returns the stamps that go with it.
    pub fn take(&self, copy: &Path, folders: &[PathBuf]) -> io::Result<Stamps> {
        let taken = self.work().join("kept");
        if fs::rename(self.place.join("kept"), &taken).is_err() {
            return Ok(Stamps::new());
        }
        relocate(folders, &taken.join("folders"), copy)?;
        let stamps = fs::read(taken.join(STAMPS)).unwrap_or_default();
        Ok(serde_json::from_slice(&stamps).unwrap_or_default())
    }

    /// Keeps all of it or nothing.
    pub fn keep(&self, copy: &Path, folders: &[PathBuf], sources: &[PathBuf]) -> io::Result<()> {
        let stamp = |path: &PathBuf| {
            let time = fs::metadata(path).ok()?.modified().ok()?;
            Some((key(path), (hash(path).ok()?, time)))
        };
        let stamps: Stamps = sources.iter().filter_map(stamp).collect();
        let ready = self.work().join("to-keep");
        fs::create_dir(&ready)?;
        relocate(folders, copy, &ready.join("folders"))?;
        fs::write(ready.join(STAMPS), serde_json::to_vec(&stamps)?)?;
        fs::rename(ready, self.place.join("kept"))
    }
}

/// Sources come oldest first, and the new ones keep that order.
pub fn restamp(sources: &[PathBuf], stamps: &Stamps) -> io::Result<()> {
    for path in sources {
        let known = stamps
            .get(&key(path))
            .filter(|(known, _)| hash(path).is_ok_and(|now| now == *known));
        File::open(path)?.set_modified(known.map_or_else(SystemTime::now, |(_, time)| *time))?;
    }
    Ok(())
}

/// Moves those of the folders that there are.
fn relocate(folders: &[PathBuf], from: &Path, to: &Path) -> io::Result<()> {
    for folder in folders.iter().filter(|folder| from.join(folder).is_dir()) {
        let moved = to.join(folder);
        moved.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::rename(from.join(folder), moved)?;
    }
    Ok(())
}

fn key(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    bytes.escape_ascii().to_string()
}

/// Of a file's contents, or of the names in a folder.
pub fn hash(path: &Path) -> io::Result<u64> {
    if path.is_dir() {
        let mut names = fs::read_dir(path)?
            .map(|entry| Ok(entry?.file_name()))
            .collect::<io::Result<Vec<_>>>()?;
        names.sort();
        let names = Vec::from_iter(names.iter().map(|name| name.as_encoded_bytes()));
        return Ok(fingerprint(&names));
    }
    let mut file = File::open(path)?;
    let mut chunk = Vec::new();
    let mut hash = 0u64;
    while file.by_ref().take(1 << 20).read_to_end(&mut chunk)? > 0 {
        hash = fingerprint(&[&hash.to_le_bytes(), &chunk]);
        chunk.clear();
    }
    Ok(hash)
}
