//! Finding and opening the store's database and the journal.

use std::{
    env,
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};
use subject_runs::{JOURNAL_SCHEMA, Journal};
use subject_store::{OpenError, Store, Unnamed, sqlite_url};

use crate::{
    arguments::{Database, StoreUrl, Writer},
    exit::Exit,
};

const JOURNAL_IN_FOLDER: &str = "runs-journal.db";

impl Database {
    /// There is no default: a store that is started on another database takes every run for a new
    /// one.
    pub fn url(&self) -> Result<&str, Exit> {
        self.database
            .as_deref()
            .ok_or_else(|| Exit::usage(Unnamed::new("DATABASE_URL", "runs.db")))
    }
}

impl Writer {
    /// The journal, which is made if it is missing.
    pub async fn journal(&self) -> Result<Journal, Exit> {
        let url = match &self.journal {
            Some(url) => url.clone(),
            None => {
                let path = self.store.default_journal()?;
                let made = path
                    .parent()
                    .map(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder));
                made.transpose()
                    .map_err(|error| Exit::usage(format!("the journal {path:?}: {error}")))?;
                sqlite_url(&path)
            }
        };
        opened(Store::open(&url, &JOURNAL_SCHEMA).await)
    }

    /// The journal, for a command that would take a new one for one with nothing unknown.
    pub async fn existing_journal(&self) -> Result<Journal, Exit> {
        let url = match &self.journal {
            Some(url) => url.clone(),
            None => sqlite_url(&self.store.default_journal()?),
        };
        opened(Store::open_existing(&url, &JOURNAL_SCHEMA).await)
    }
}

impl StoreUrl {
    /// One for each user and store, since two stores can have runs of one name.
    pub fn default_journal(&self) -> Result<PathBuf, Exit> {
        // It may hold unknown writes, which must not be forgotten.
        if let Ok(path) = Path::new(JOURNAL_IN_FOLDER).canonicalize() {
            return Ok(path);
        }
        let absolute = |name| {
            env::var_os(name)
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
        };
        let state =
            absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
        let state = state
            .ok_or_else(|| Exit::usage("there is no HOME to keep a journal in; set JOURNAL_URL"))?;
        let store = hex::encode(&Sha256::digest(self.url.as_str())[..8]);
        Ok(state.join(format!("runs/journal-{store}.db")))
    }
}

fn opened(store: Result<Store, OpenError>) -> Result<Journal, Exit> {
    store
        .map(Journal::new)
        .map_err(|error| Exit::usage(format!("the journal: {error}")))
}
