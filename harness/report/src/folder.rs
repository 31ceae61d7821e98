//! The folder that `--out` names. Only files that the harness wrote are ever replaced or removed.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::stored::{self, Error, FORMAT, GENERATOR};
use crate::{Record, ReplayNames, Saved, html, json, junit};

const REPORT: &str = "report.json";
pub(crate) const JUNIT: &str = "junit.xml";
pub(crate) const PAGE: &str = "index.html";
pub(crate) const DETAILS: &str = "details.json";

/// Near the start of each kind of file that the harness writes. Its name alone could be in a user's
/// file too.
const MARKS: [&str; 4] = [
    r#""generator": "atmostonce""#,
    r#""generator":"atmostonce""#,
    r#"<testsuites name="atmostonce""#,
    r#"<meta name="generator" content="atmostonce">"#,
];

/// `details.json`: the whole of each record, timelines and output included, for `merge`.
#[derive(Serialize, Deserialize)]
struct Details<R> {
    format: u32,
    generator: String,
    records: R,
}

pub struct Folder(PathBuf);

fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    |source| Error::Write { path, source }
}

impl Folder {
    /// Makes the folder, and checks now, before any work is spent, that reports can be written to
    /// it.
    pub fn prepare(path: &Path) -> Result<Folder, Error> {
        let writable = fs::create_dir_all(path).and_then(|()| tempfile::tempfile_in(path));
        writable.map_err(cannot_write(path))?;
        let folder = Folder(path.to_owned());
        for name in [REPORT, JUNIT, PAGE, DETAILS] {
            folder.check_is_ours(name)?;
        }
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The records of an earlier run.
    pub fn read(path: &Path) -> Result<Vec<Record>, Error> {
        let folder = path.parent().filter(|_| path.is_file()).unwrap_or(path);
        let details = stored::read(&folder.join(DETAILS), "the details of a run", u64::MAX);
        details.map(|all: Details<_>| all.records)
    }

    /// Keeps `merge` from taking an earlier run's shard for that of a run that never gets to write
    /// its own.
    pub fn withdraw_shard(path: &Path) -> Result<(), Error> {
        let details = path.join(DETAILS);
        if !details.is_file() {
            return Ok(());
        }
        Folder(path.to_owned()).check_is_ours(DETAILS)?;
        fs::remove_file(&details).map_err(cannot_write(&details))
    }

    pub fn write(&self, records: &[Record]) -> Result<(), Error> {
        self.remove_earlier_replays();
        let mut names = ReplayNames::default();
        let outcomes = || records.iter().map(|record| &record.outcome);
        let replays: Vec<Vec<Saved>> = outcomes().map(|outcome| names.next(outcome)).collect();
        for (record, saved) in records.iter().zip(&replays) {
            for each in saved {
                self.put_json(&each.path, &record.replay(each.plan, each.check))?;
            }
        }
        let report = json::Report::of(outcomes().zip(replays.iter().map(Vec::as_slice)));
        self.put_json(REPORT, &report)?;
        self.put(JUNIT, |out| junit::write(out, outcomes().map(junit::suite)))?;
        self.put(PAGE, |out| html::run(out, records, &replays, &self.0))?;
        let details = Details {
            format: FORMAT,
            generator: GENERATOR.to_owned(),
            records,
        };
        self.put(DETAILS, |out| Ok(serde_json::to_writer(out, &details)?))
    }

    pub fn put_json(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        self.put(name, |out| {
            serde_json::to_writer_pretty(&mut *out, value)?;
            out.write_all(b"\n")
        })
    }

    /// Writes one file, whole or not at all. One of the [`MARKS`] must be near its start.
    pub(crate) fn put(
        &self,
        name: &str,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Error> {
        self.check_is_ours(name)?;
        let path = self.0.join(name);
        let write = || {
            let folder = path.parent().unwrap_or(&self.0);
            fs::create_dir_all(folder)?;
            let file = tempfile::Builder::new()
                .permissions(fs::Permissions::from_mode(0o666))
                .tempfile_in(folder)?;
            let mut out = BufWriter::new(file);
            contents(&mut out)?;
            out.into_inner()?.persist(&path)?;
            io::Result::Ok(())
        };
        write().map_err(cannot_write(&path))
    }

    fn check_is_ours(&self, name: &str) -> Result<(), Error> {
        let path = self.0.join(name);
        let mut start = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(512).read_to_end(&mut start));
        let start = String::from_utf8_lossy(&start);
        match read {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            // Nothing is lost with an empty file.
            Ok(0) => Ok(()),
            Ok(_) if MARKS.iter().any(|mark| start.contains(mark)) => Ok(()),
            _ => Err(Error::Foreign(path)),
        }
    }

    /// A replay that a user has kept under another name is in no report, and stays.
    fn remove_earlier_replays(&self) {
        let Ok(earlier) = stored::read::<json::Earlier>(&self.0.join(REPORT), "a report", u64::MAX)
        else {
            return;
        };
        for name in earlier.replays() {
            if Path::new(&name).parent() == Some(Path::new("replays"))
                && self.check_is_ours(&name).is_ok()
            {
                // One that stays behind does no harm.
                let _ = fs::remove_file(self.0.join(name));
            }
        }
    }
}
