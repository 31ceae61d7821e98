//! A file of the verdict cache. It may be committed, so each entry has a line of its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::guard::Judgement;
use crate::stored::{self, FORMAT, GENERATOR};
use crate::{Error, Folder};

#[derive(Default, Deserialize)]
pub struct CachedVerdicts {
    /// By the name of the guard or mutant.
    pub verdicts: BTreeMap<String, CachedVerdict>,
}

#[derive(Serialize, Deserialize)]
pub struct CachedVerdict {
    /// A hash of all that the verdict depends on.
    pub key: String,
    pub judgement: Judgement,
}

impl CachedVerdicts {
    pub fn read(folder: &Folder, name: &str) -> Result<CachedVerdicts, Error> {
        let path = folder.path().join(name);
        if !path.exists() {
            return Ok(CachedVerdicts::default());
        }
        stored::read(&path, "a verdict cache", u64::MAX)
    }

    pub fn write(&self, folder: &Folder, name: &str) -> Result<(), Error> {
        folder.put(name, |out| {
            let header = format!(r#""format": {FORMAT}, "generator": "{GENERATOR}""#);
            write!(out, r#"{{{header}, "verdicts": {{"#)?;
            let mut separator = "";
            for (name, verdict) in &self.verdicts {
                write!(out, "{separator}\n{}: ", serde_json::to_string(name)?)?;
                serde_json::to_writer(&mut *out, verdict)?;
                separator = ",";
            }
            writeln!(out, "\n}}}}")
        })
    }
}
