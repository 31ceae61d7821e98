//! A scenario as trials use it: every name resolved, and every default filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use atmostonce_links::protocols::script;
use atmostonce_links::table::Command;
use atmostonce_links::{About, Counted, LinkSpec, ManagedServer, Redactor, Server, redactor};
use atmostonce_model::{Claim, Settings, Unreadable};

use crate::hosts::HostPattern;
use crate::names::expand;
use crate::sandbox::Sandbox;

#[derive(Clone)]
pub struct Scenario {
    /// What the explorer needs. Options of the command line are applied to it.
    pub settings: Settings,
    /// The same for the same text, however it was saved.
    pub digest: String,
    pub timeout: Option<Duration>,
    pub stall: Option<Duration>,
    pub clock: ClockChoice,
    /// Where its commands run.
    pub dir: PathBuf,
    pub setup: Option<Command>,
    pub parallel: bool,
    pub linger: Option<Duration>,
    /// The variables that `secrets` lists, and their values.
    pub secrets: Vec<(String, String)>,
    pub jobs: Vec<Job>,
    pub services: Vec<Service>,
    pub links: Vec<Link>,
    /// `None` under `--no-sandbox`.
    pub sandbox: Option<Sandbox>,
    /// Each `[files.X]`: its name, and its path as written.
    pub folders: Vec<(String, String)>,
    pub effects: Option<Query>,
    pub claims: Option<Query>,
    pub counted: Counted,
    pub readings: Readings,
    pub claim_map: Option<BTreeMap<String, Claim>>,
    pub check: Option<Command>,
    pub actions: BTreeMap<String, Command>,
}

impl Scenario {
    pub fn action_names(&self) -> Vec<String> {
        self.actions.keys().cloned().collect()
    }

    /// Whether effects are inferred from what databases and upstreams' tools do, since it declares
    /// none.
    pub fn infers_effects(&self) -> bool {
        let has_server = |link: &Link| !matches!(link.spec.server, Server::Stub);
        self.counted == Counted::Inferred && self.links.iter().any(has_server)
    }

    pub fn has_mocks(&self) -> bool {
        self.jobs.iter().any(|job| job.mocks)
    }

    /// Every place that `host`, `ignore` and `allow` name.
    pub fn hosts_mut(&mut self) -> impl Iterator<Item = &mut HostPattern> {
        let of_links = self.links.iter_mut().flat_map(|link| &mut link.hosts);
        of_links.chain(self.sandbox.iter_mut().flat_map(Sandbox::hosts_mut))
    }

    /// Whether `[effects]` or `[claims]` is for an automatic link that is not known yet.
    pub fn awaits_a_database(&self) -> bool {
        let is_waiting =
            |query: &Query| matches!(query, Query::Sql { link, .. } if link.is_empty());
        self.effects.iter().chain(&self.claims).any(is_waiting)
    }

    /// Whether a link, a folder or the scripts' helper goes by this name in points.
    pub fn has_name(&self, name: &str) -> bool {
        let links = self.links.iter().map(|link| &link.name);
        let mut names = links.chain(self.folders.iter().map(|(name, _)| name));
        name == script::LINK || names.any(|other| other == name)
    }

    /// A path as it was written, in a trial with this `$TRIAL_DIR`.
    pub fn path(&self, written: &str, trial_dir: &Path) -> PathBuf {
        let variable = (
            "TRIAL_DIR".to_owned(),
            trial_dir.to_string_lossy().into_owned(),
        );
        let path = self.dir.join(expand(written, &[variable]));
        std::path::absolute(&path).unwrap_or(path)
    }

    /// The scenario in which this link's `migrate` command is all that runs.
    pub fn only_setting_up(&self, link: &Link, command: &Command) -> Scenario {
        let mut scenario = Scenario {
            setup: Some(command.clone()),
            jobs: Vec::new(),
            services: Vec::new(),
            folders: Vec::new(),
            effects: None,
            claims: None,
            check: None,
            timeout: None,
            linger: Some(Duration::ZERO),
            ..self.clone()
        };
        scenario.infer_no_effects();
        if !self.has_name(&link.name) {
            scenario.links.push(link.clone());
        }
        scenario
    }

    /// Takes in an automatic link, as if its table had been written.
    pub fn adopt(&mut self, link: Link) {
        let rules = &mut self.settings.rules;
        let harmless = link.spec.harmless.iter();
        rules
            .harmless
            .extend(harmless.map(|operation| (link.name.clone(), operation.to_string())));
        for query in [&mut self.effects, &mut self.claims].into_iter().flatten() {
            if let Query::Sql { link: name, .. } = query
                && name.is_empty()
                && link.about.takes_sql
            {
                name.clone_from(&link.name);
            }
        }
        if let Some(Query::Sql { link, sql }) = &self.effects {
            rules.effects_sql = Some((link.clone(), sql.clone()));
        }
        self.links.push(link);
    }

    /// It turns out to declare effects.
    pub fn infer_no_effects(&mut self) {
        self.counted = Counted::Declared;
        self.readings.contents = Extent::Only(BTreeSet::new());
    }

    /// The links whose servers' contents are read.
    pub fn links_to_read(&self) -> impl Iterator<Item = &Link> {
        let is_read = |link: &&Link| link.managed().is_some() && self.readings.has_link(&link.name);
        self.links.iter().filter(is_read)
    }

    pub fn redactor(&self) -> Redactor {
        redactor().declaring(self.secrets.iter().map(|(_, value)| value.clone()))
    }

    /// The harness's own variables that hold this scenario's secrets, or credentials that have been
    /// sent.
    pub fn credential_variables(&self) -> Vec<String> {
        let inherited = std::env::vars_os();
        let inherited = inherited
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let needed = inherited
            .filter(|variable| self.secrets.contains(variable) || redactor().was_sent(&variable.1));
        needed.map(|(name, _)| name).collect()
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

#[derive(Debug, Clone)]
pub struct Job {
    pub name: String,
    pub command: Command,
    pub recover: Option<Command>,
    pub attempts: u32,
    pub env: BTreeMap<String, String>,
    /// As it was written.
    pub cwd: Option<String>,
    pub after: Option<String>,
    pub deadline: Option<Duration>,
    pub grace: Duration,
    pub pause: Option<Duration>,
    pub mocks: bool,
    pub must_pass: bool,
}

#[derive(Debug, Clone)]
pub struct Service {
    pub name: String,
    pub command: Command,
    pub env: BTreeMap<String, String>,
    /// As it was written.
    pub cwd: Option<String>,
    pub ready: Option<Command>,
    pub grace: Duration,
}

#[derive(Clone)]
pub struct Link {
    pub name: String,
    pub about: About,
    /// The variable that gets its URL.
    pub env: Option<String>,
    pub hosts: Vec<HostPattern>,
    pub spec: LinkSpec,
}

impl Link {
    pub fn leads_to(&self, service: &str) -> bool {
        matches!(&self.spec.server, Server::Service(name) if name == service)
    }

    pub fn is_stub(&self) -> bool {
        matches!(self.spec.server, Server::Stub)
    }

    /// Whether its server is a process that a trial cannot see.
    pub fn leads_outside(&self) -> bool {
        matches!(
            self.spec.server,
            Server::Outside { .. } | Server::Managed(_)
        )
    }

    pub fn managed(&self) -> Option<&ManagedServer> {
        match &self.spec.server {
            Server::Managed(server) => Some(server),
            _ => None,
        }
    }

    /// Whether every trial would talk to the same state.
    pub fn is_shared(&self) -> bool {
        matches!(self.spec.server, Server::Outside { .. })
            || self.managed().is_some_and(|server| server.is_shared)
    }

    /// Its variable and the value, for a server on this loopback port that takes no login.
    pub fn variable(&self, port: u16) -> Option<(String, String)> {
        let url = format!("{}://127.0.0.1:{port}", self.about.scheme);
        Some((self.env.clone()?, url))
    }
}

/// What trials read beside `[claims]` and `[effects]` themselves. The baseline reads everything,
/// and shows what the other trials can do without.
#[derive(Debug, Clone)]
pub struct Readings {
    /// `[claims]` and `[effects]` are also read before the jobs start.
    pub seeded_claims: bool,
    pub seeded_effects: bool,
    pub contents: Extent,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Extent {
    Everything,
    /// Links, and the names of tables or keys there.
    Only(BTreeSet<(String, String)>),
}

impl Readings {
    fn has_link(&self, link: &str) -> bool {
        match &self.contents {
            Extent::Everything => true,
            Extent::Only(places) => places.iter().any(|(other, _)| other == link),
        }
    }

    pub fn has_table(&self, link: &str, table: &str) -> bool {
        match &self.contents {
            Extent::Everything => true,
            Extent::Only(places) => places.contains(&(link.to_owned(), table.to_owned())),
        }
    }
}

/// How `[effects]` or `[claims]` is read.
#[derive(Debug, Clone)]
pub enum Query {
    Command(Command),
    /// With an empty `link`, it is for the automatic link that the baseline will show.
    Sql {
        link: String,
        sql: String,
    },
}
