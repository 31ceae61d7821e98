//! A running server, native or in a container.

#[cfg(feature = "containers")]
mod container;
mod installed;
mod native;
mod settings;

use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

#[cfg(not(feature = "containers"))]
use absent as container;
#[cfg(feature = "containers")]
pub(crate) use container::remove as remove_container;
pub use container::{docker_version, has_image};
pub(crate) use installed::Installed;
pub use installed::native_version;

use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::spec::Kind;
use crate::waiting::poll;

const START_LIMIT: Duration = Duration::from_secs(180);
const LOG_LINES: usize = 15;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Native(Installed),
    Image(String),
}

/// Dropping one stops the server and removes its data.
trait Process: Send + Sync {
    fn port(&self) -> u16;
    fn has_ended(&self) -> bool;
    /// The end of the log, at least.
    fn log(&self) -> String;
    /// Returns when SIGKILL has ended the old server. The new one has the same data and port.
    fn kill_and_start(&self) -> Result<()>;
}

pub(crate) struct Running {
    pub endpoint: Endpoint,
    process: Box<dyn Process>,
}

impl Running {
    /// The server may not be ready yet.
    pub fn start(kind: Kind, source: &Source) -> Result<Running> {
        let password = random_word() + &random_word();
        let process = match source {
            Source::Native(installed) => native::start(installed, &password)?,
            Source::Image(image) => container::start(kind, image, &password)?,
        };
        Ok(Running {
            endpoint: Endpoint::own(kind, process.port(), &password)?,
            process,
        })
    }

    /// Tries `greet` until the server answers it.
    pub fn wait_for<T>(&self, mut greet: impl FnMut() -> Result<T>) -> Result<T> {
        let mut last = Err(Error::new("no answer"));
        poll(START_LIMIT, || {
            last = greet();
            if last.is_err() && self.process.has_ended() {
                return Err(with_log(
                    &format!("{} could not start", self.endpoint.kind),
                    &self.process.log(),
                ));
            }
            Ok(last.is_ok())
        })?;
        let (kind, limit) = (self.endpoint.kind, START_LIMIT.as_secs());
        last.map_err(|error| {
            with_log(
                &format!("{kind} was not ready in {limit} s ({error})"),
                &self.process.log(),
            )
        })
    }

    pub fn kill_and_start(&self) -> Result<()> {
        self.process.kill_and_start()
    }

    /// If the server has ended, that is the real cause of any error.
    pub fn explain(&self, error: Error) -> Error {
        match self.process.has_ended() {
            true => with_log(
                &format!("{} has stopped", self.endpoint.kind),
                &self.process.log(),
            ),
            false => error,
        }
    }
}

fn with_log(what: &str, log: &str) -> Error {
    let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    match &lines[lines.len().saturating_sub(LOG_LINES)..] {
        [] => Error::new(format!("{what}, and its log is empty")),
        last => Error::new(format!("{what}. Its log ends:\n  {}", last.join("\n  "))),
    }
}

/// Sixteen hexadecimal digits. The standard library takes each hasher's key from the operating
/// system.
pub(crate) fn random_word() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

pub(crate) fn private_folder(parent: &Path) -> std::io::Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix("atmostonce-db-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(parent)
}

#[cfg(not(feature = "containers"))]
mod absent {
    use super::{Error, Kind, Process, Result};

    const WHY: &str = "this build has no container support: the cargo feature `containers` is off";

    pub fn docker_version() -> Result<String> {
        Err(Error::new(WHY))
    }

    pub fn has_image(_: &str) -> bool {
        false
    }

    pub(super) fn start(_: Kind, _: &str, _: &str) -> Result<Box<dyn Process>> {
        Err(Error::new(WHY))
    }
}
