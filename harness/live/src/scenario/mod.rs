//! A scenario, read and checked. Everything that can be wrong with one is found here, before
//! anything runs.

mod build;
mod error;
mod folders;
mod links;
mod one_line;
mod secrets;
mod shell;
mod source;
mod syntax;
mod toml_file;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use atmostonce_links::protocols::http;
use atmostonce_model::{Claim, Settings, Unreadable};
pub use error::ScenarioError;
pub use one_line::OneLine;
pub use secrets::learn_from_toml;
pub use source::find_scenarios;
pub use syntax::json_schema;
pub use toml_file::TomlFile;

use crate::contents::{Extent, Readings};

/// The time that a cancelled run has to end.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct Scenario {
    /// What the explorer needs. Options of the command line are applied to it.
    pub settings: Settings,
    /// The same for the same text, however it was saved.
    pub digest: String,
    pub timeout: Option<Duration>,
    pub stall: Option<Duration>,
    pub clock: ClockChoice,
    /// Where its commands run.
    pub(crate) dir: PathBuf,
    pub(crate) setup: Option<Command>,
    pub(crate) parallel: bool,
    pub(crate) linger: Option<Duration>,
    pub(crate) secrets: secrets::Secrets,
    pub(crate) jobs: Vec<Job>,
    pub(crate) services: Vec<Service>,
    pub(crate) links: Vec<Link>,
    /// Each `[files.X]`: its name, and its path as written.
    pub(crate) folders: Vec<(String, String)>,
    pub(crate) effects: Option<Query>,
    pub(crate) claims: Option<Query>,
    pub(crate) readings: Readings,
    pub(crate) claim_map: Option<BTreeMap<String, Claim>>,
    pub(crate) check: Option<Command>,
    pub(crate) actions: BTreeMap<String, Command>,
}

impl Scenario {
    pub fn action_names(&self) -> Vec<String> {
        self.actions.keys().cloned().collect()
    }

    /// Whether effects are inferred from what databases and upstreams' tools do, since it declares
    /// none.
    pub(crate) fn infers_effects(&self) -> bool {
        self.links.iter().any(|link| match &link.kind {
            LinkKind::Http { config, upstream } => config.counts_tools && upstream.is_some(),
            LinkKind::Database(_) => self.readings.contents == Extent::Everything,
        })
    }

    pub(crate) fn infer_effects(&mut self, infers: bool) {
        self.readings.contents = if infers {
            Extent::Everything
        } else {
            Extent::Only(Default::default())
        };
        for link in &mut self.links {
            if let LinkKind::Http { config, .. } = &mut link.kind {
                config.counts_tools = infers;
            }
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ClockChoice {
    #[default]
    Auto,
    Skip,
    Real,
}

impl FromStr for ClockChoice {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        match text.trim().to_lowercase().as_str() {
            "auto" => Ok(ClockChoice::Auto),
            "skip" => Ok(ClockChoice::Skip),
            "real" => Ok(ClockChoice::Real),
            _ => Err(Unreadable(format!(
                "`{text}` is not a clock; write auto, skip or real"
            ))),
        }
    }
}

impl fmt::Display for ClockChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            ClockChoice::Auto => "auto",
            ClockChoice::Skip => "skip",
            ClockChoice::Real => "real",
        })
    }
}

/// A program and its arguments. A string in a scenario becomes `sh -c STRING`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Command(pub Vec<String>);

#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub name: String,
    pub command: Command,
    pub recover: Option<Command>,
    pub attempts: u32,
    pub env: BTreeMap<String, String>,
    pub after: Option<String>,
    pub deadline: Option<Duration>,
    pub grace: Duration,
    pub pause: Option<Duration>,
}

#[derive(Debug, Clone)]
pub(crate) struct Service {
    pub name: String,
    pub command: Command,
    pub env: BTreeMap<String, String>,
    pub ready: Option<Command>,
    pub grace: Duration,
}

#[derive(Debug, Clone)]
pub(crate) struct Link {
    pub name: String,
    /// The variable that gets its address.
    pub env: String,
    pub kind: LinkKind,
}

impl Link {
    pub fn leads_to(&self, service: &str) -> bool {
        matches!(&self.kind, LinkKind::Http { upstream: Some(Upstream::Service(name)), .. } if name == service)
    }
}

#[derive(Debug, Clone)]
pub(crate) enum LinkKind {
    Http {
        config: http::Config,
        upstream: Option<Upstream>,
    },
    Database(Database),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Upstream {
    Service(String),
    Server { host: url::Host, port: u16 },
}

#[derive(Debug, Clone)]
pub(crate) struct Database {
    pub engine: Engine,
    pub schema: Option<PathBuf>,
    pub migrate: Option<Command>,
    /// A server of the user's: `url`, or Redis's `upstream`.
    pub url: Option<String>,
    pub image: Option<String>,
    pub restart: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Engine {
    Postgres,
    Mysql,
    Redis,
}

/// How `[effects]` or `[claims]` is read.
#[derive(Debug, Clone)]
pub(crate) enum Query {
    Command(Command),
    Sql { link: String, sql: String },
}
