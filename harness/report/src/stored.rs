//! What all stored JSON has in common: a version, and a mark that says who wrote it. Every stored
//! file is read through here, so that one from a later release is refused in plain words.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The version of every format that is written today.
pub(crate) const FORMAT: u32 = 1;

/// Near the start of every file that the harness writes.
pub(crate) const GENERATOR: &str = "atmostonce";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}. Choose another folder with --out", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("{} is not {what}: {why}", path.display())]
    Malformed {
        path: PathBuf,
        what: &'static str,
        why: String,
    },
    #[error(
        "{} has format {format}, and this release reads format {FORMAT}; upgrade atmostonce",
        path.display()
    )]
    Newer { path: PathBuf, format: u32 },
    #[error(
        "{} was not written by atmostonce, and would be overwritten. Choose another folder with \
         --out",
        .0.display()
    )]
    Foreign(PathBuf),
    #[error("{0}")]
    Unmergeable(String),
}

pub(crate) fn read<T: DeserializeOwned>(
    path: &Path,
    what: &'static str,
    longest: u64,
) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }

    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(longest).read_to_end(&mut bytes));
    read.map_err(|source| Error::Read {
        path: path.to_owned(),
        source,
    })?;
    let text = atmostonce_model::words::decode(&bytes).unwrap_or_default();
    let malformed = |error: serde_json::Error| Error::Malformed {
        path: path.to_owned(),
        what,
        why: error.to_string(),
    };
    let Version { format } = serde_json::from_str(&text).map_err(malformed)?;
    if format > FORMAT {
        let path = path.to_owned();
        return Err(Error::Newer { path, format });
    }
    serde_json::from_str(&text).map_err(malformed)
}
