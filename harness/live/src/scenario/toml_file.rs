//! Other TOML files that users write, read as scenarios are and with the same errors.

use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;

use super::error::Flaw;
use super::{ScenarioError, source};

pub struct TomlFile {
    name: String,
    pub text: String,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<TomlFile, ScenarioError> {
        Ok(TomlFile {
            name: path.to_string_lossy().into_owned(),
            text: source::read_text(path)?,
        })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ScenarioError> {
        toml::from_str(&self.text)
            .map_err(|error| Flaw::from(error).in_text(Some(&self.name), &self.text))
    }

    /// An error that points at these bytes of the text.
    pub fn error(&self, span: Range<usize>, message: impl Into<String>) -> ScenarioError {
        Flaw {
            span: Some(span),
            message: message.into(),
        }
        .in_text(Some(&self.name), &self.text)
    }
}
