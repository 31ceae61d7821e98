//! A TOML file that a user wrote, however it was saved: a scenario, or an audit's guards. Its
//! errors point at their lines.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use atmostonce_links::table::Flaw;
use atmostonce_model::words;
use serde::de::DeserializeOwned;

use crate::error::ScenarioError;

const LONGEST: u64 = 1024 * 1024;

pub struct TomlFile {
    name: String,
    /// With no byte order mark, and with Unix line ends.
    pub text: String,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<TomlFile, ScenarioError> {
        let name = path.to_string_lossy().into_owned();
        let refuse = |why: &str| ScenarioError(format!("cannot read {name}: {why}"));
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(LONGEST + 1).read_to_end(&mut bytes));
        if read.map_err(|error| refuse(&error.to_string()))? as u64 > LONGEST {
            let why =
                "it is over 1 MiB. Put large replies in files of their own, with `reply.file`";
            return Err(refuse(why));
        }
        let text = words::decode(&bytes)
            .ok_or_else(|| refuse("it is not UTF-8 text; save it as UTF-8"))?;
        let text = text.replace('\r', "\n");
        Ok(TomlFile { name, text })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ScenarioError> {
        toml::from_str(&self.text).map_err(|error| self.flawed(error.into()))
    }

    /// An error that points at these bytes of the text.
    pub fn error(&self, span: Range<usize>, message: impl Into<String>) -> ScenarioError {
        self.flawed(Flaw {
            span: Some(span),
            message: message.into(),
        })
    }

    pub(super) fn flawed(&self, flaw: Flaw) -> ScenarioError {
        ScenarioError::of(flaw, Some(&self.name), &self.text)
    }
}
