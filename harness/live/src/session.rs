//! What all the scenarios of one run share.

use std::ffi::{OsStr, OsString};
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use atmostonce_links::tls::{Authority, trust};
use atmostonce_model::{Stop, Unreadable};
use atmostonce_sandbox::Janitor;
use atmostonce_servers::{Mode, Servers};

use crate::debugging::Debugging;

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The number of trials at once. By default it follows the load.
    pub jobs: Option<NonZeroUsize>,
    pub budget: Option<Duration>,
    pub db: DbChoice,
    pub allow_remote: bool,
    pub no_sandbox: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DbChoice {
    #[default]
    Auto,
    Native,
    Container,
}

impl FromStr for DbChoice {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        match text.trim().to_lowercase().as_str() {
            "auto" => Ok(DbChoice::Auto),
            "native" => Ok(DbChoice::Native),
            "container" => Ok(DbChoice::Container),
            _ => Err(Unreadable("write auto, native or container".into())),
        }
    }
}

/// Set from anywhere, a signal handler included, to end the run early.
pub type Halt = Arc<AtomicBool>;

pub struct Session {
    pub(crate) options: Options,
    started: Instant,
    halt: Halt,
    scratch: PathBuf,
    /// What every command gets beside the harness's own environment.
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) servers: Servers,
    pub(crate) authority: Arc<Authority>,
    /// Whether programs can be confined on this machine, once that has been tried.
    pub(crate) sandbox_works: OnceLock<Result<(), String>>,
    pub(crate) debugging: Option<Debugging>,
    _janitor: Janitor,
}

impl Session {
    pub fn start(options: Options, halt: Halt) -> io::Result<Session> {
        atmostonce_sandbox::raise_file_limit();
        let scratch = tempfile::TempDir::with_prefix("atmostonce-")?;
        let scratch = scratch.keep().canonicalize()?;
        let janitor = Janitor::start(std::slice::from_ref(&scratch), &[])?;

        // Scripts call `atmostonce`, and must get this very one, whatever it is called and wherever
        // it is.
        let bin = scratch.join("bin");
        std::fs::create_dir(&bin)?;
        std::os::unix::fs::symlink(std::env::current_exe()?, bin.join("atmostonce"))?;
        let inherited = std::env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
        let mut env = vec![("PATH".into(), own_first(&scratch, &inherited)?)];
        env.extend(proxy_exceptions());
        let authority = Arc::new(Authority::new()?);
        let inherited = |name: &str| std::env::var_os(name);
        env.extend(trust::variables(
            &authority,
            &scratch.join("trust"),
            inherited,
        )?);
        let servers = Servers::new(match options.db {
            DbChoice::Auto => Mode::Auto,
            DbChoice::Native => Mode::Native,
            DbChoice::Container => Mode::Container,
        });
        Ok(Session {
            options,
            started: Instant::now(),
            halt,
            scratch,
            env,
            servers,
            authority,
            sandbox_works: OnceLock::new(),
            debugging: None,
            _janitor: janitor,
        })
    }

    /// Gives every command these variables too. `atmostonce` stays first on a `PATH` among them.
    pub fn add_env(&mut self, variables: &[(OsString, OsString)]) -> io::Result<()> {
        for (name, value) in variables {
            let value = if name == "PATH" {
                own_first(&self.scratch, value)?
            } else {
                value.clone()
            };
            self.env.retain(|(other, _)| other != name);
            self.env.push((name.clone(), value));
        }
        Ok(())
    }

    /// Gives the harness's terminal to the first trial after the baseline. Returns false if there is
    /// none to give.
    pub fn lend_terminal(&mut self) -> bool {
        self.debugging = Debugging::at_own_terminal();
        self.debugging.is_some()
    }

    /// Why no more trials are to be run, if there is a reason.
    pub fn stop(&self) -> Option<Stop> {
        if self.halt.load(Ordering::Relaxed) {
            return Some(Stop::Interrupted);
        }
        self.options
            .budget
            .filter(|budget| self.started.elapsed() >= *budget)
            .map(|_| Stop::Budget)
    }

    /// A folder that is removed when the run ends, however it ends.
    pub(crate) fn scratch(&self) -> &Path {
        &self.scratch
    }
}

fn own_first(scratch: &Path, path: &OsStr) -> io::Result<OsString> {
    let folders = std::iter::once(scratch.join("bin")).chain(std::env::split_paths(path));
    std::env::join_paths(folders).map_err(io::Error::other)
}

/// Behind a company proxy, clients would send even loopback requests to it, and never reach a link.
fn proxy_exceptions() -> Vec<(OsString, OsString)> {
    let value = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    if ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]
        .into_iter()
        .all(|name| value(name).is_none())
    {
        return Vec::new();
    }
    let exceptions = match value("no_proxy").or_else(|| value("NO_PROXY")) {
        Some(all) if all == "*" => all,
        Some(others) => format!("{others},127.0.0.1"),
        None => "127.0.0.1".to_owned(),
    };
    ["no_proxy", "NO_PROXY"]
        .map(|name| (name.into(), exceptions.clone().into()))
        .into()
}
