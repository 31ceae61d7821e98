//! What ends an audit without a report. What is wrong with one guard is a verdict instead.

/// The message names the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    File(#[from] atmostonce_scenario::ScenarioError),
    #[error(transparent)]
    Report(#[from] atmostonce_report::Error),
    #[error("{0}")]
    Other(String),
}

impl From<String> for Error {
    fn from(message: String) -> Error {
        Error::Other(message)
    }
}
