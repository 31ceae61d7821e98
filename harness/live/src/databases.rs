//! Where database links join a trial.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use atmostonce_model::{Collection, FaultKind, Plan};
use atmostonce_sandbox::ServerClock;
use atmostonce_scenario::{Link, Readings, Scenario};
use atmostonce_servers::{self as servers, Company, Database, Engine, Rows, Template, Watcher};
use url::Url;

/// How often a server is asked whether its clients are stuck.
const LOOK_EVERY: Duration = Duration::from_millis(15);

/// One look may come just before the server reads a request that will set everything going again.
const LOOKS: u32 = 3;

/// A request that takes this long is taken to be blocked, whatever the server says, or if it will
/// not say.
const BLOCKED_ANYWAY: Duration = Duration::from_secs(5);

type Build = Box<dyn Fn(&Link) -> Result<Template, String> + Send + Sync>;

/// For each database link of a scenario, what its trials start from.
pub(crate) struct Templates {
    build: Build,
    built: Mutex<BTreeMap<String, Arc<Template>>>,
    migration: Option<Migration>,
}

/// The database that is to be a link's template, while its `migrate` command runs.
#[derive(Clone)]
pub(crate) struct Migration {
    pub link: String,
    pub engine: &'static dyn Engine,
    pub url: Url,
}

/// One trial's databases. It is made and dropped on the trial's thread, outside its runtime and its
/// timeout.
pub(crate) struct Databases {
    lent: RefCell<BTreeMap<String, Arc<Database>>>,
    company: Company,
    migration: Option<Migration>,
}

pub(crate) fn restarts(plan: &Plan) -> bool {
    plan.faults()
        .any(|fault| matches!(fault.kind, FaultKind::Restart | FaultKind::RestartAfter))
}

impl Templates {
    pub fn new(
        build: impl Fn(&Link) -> Result<Template, String> + Send + Sync + 'static,
    ) -> Templates {
        Templates {
            build: Box::new(build),
            built: Mutex::default(),
            migration: None,
        }
    }

    /// Those of a trial that only runs `migrate`, and has no database but that one.
    pub fn of_migration(migration: Option<Migration>) -> Templates {
        Templates {
            migration,
            ..Templates::new(|link| Err(format!("`{}` is not up yet", link.name)))
        }
    }

    /// Builds those of the scenario's links, unless that is done.
    pub fn prepare(&self, scenario: &Scenario) -> Result<Vec<(String, Arc<Template>)>, String> {
        let links = scenario
            .links
            .iter()
            .filter(|link| link.managed().is_some() && self.migration.is_none());
        links
            .map(|link| Ok((link.name.clone(), self.of(link)?)))
            .collect()
    }

    /// Whether the server behind this link keeps real time, whatever a trial's clock does.
    pub fn keeps_real_time(&self, link: &Link) -> bool {
        let follows = |template: &Arc<Template>| template.follows_clock();
        link.leads_outside() && !self.built().get(&link.name).is_some_and(follows)
    }

    /// Whether a trial that skips time has some server to itself.
    pub fn any_follows_clock(&self) -> bool {
        self.built().values().any(|it| it.follows_clock())
    }

    pub fn checkout(
        &self,
        scenario: &Scenario,
        plan: &Plan,
        skips: bool,
    ) -> Result<Databases, String> {
        let (links, templates): (Vec<_>, Vec<_>) = self.prepare(scenario)?.into_iter().unzip();
        let templates: Vec<&Template> = templates.iter().map(Arc::as_ref).collect();
        let company = if restarts(plan) {
            Company::Alone
        } else if skips {
            Company::OwnClock
        } else {
            Company::Shared
        };
        let databases =
            Template::checkout_all(&templates, company).map_err(|error| error.to_string())?;
        let lent = links.into_iter().zip(databases.into_iter().map(Arc::new));
        Ok(Databases {
            lent: RefCell::new(lent.collect()),
            company,
            migration: self.migration.clone(),
        })
    }

    /// What the summary should say about how trials shared the servers.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (link, template) in &*self.built() {
            let reason_for_turns = template
                .server_wide_use()
                .filter(|_| !template.follows_clock());
            notes.extend(reason_for_turns.map(|what| {
                format!(
                    "Trials ran one at a time, because {what} on `{link}` reaches the whole server."
                )
            }));
            notes.extend(template.refusal().map(|why| format!("On `{link}`, {why}.")));
        }
        notes
    }

    fn of(&self, link: &Link) -> Result<Arc<Template>, String> {
        let mut built = self.built();
        if !built.contains_key(&link.name) {
            built.insert(link.name.clone(), Arc::new((self.build)(link)?));
        }
        Ok(built[&link.name].clone())
    }

    fn built(&self) -> MutexGuard<'_, BTreeMap<String, Arc<Template>>> {
        self.built.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Databases {
    /// The link whose `migrate` command this trial is for, if it is for one.
    pub fn migrated_link(&self) -> Option<&str> {
        self.migration.as_ref().map(|migration| &*migration.link)
    }

    /// Gets a database for an automatic link, in the middle of the trial.
    pub async fn add(&self, templates: &Arc<Templates>, link: &Link) -> Result<(), String> {
        let other = self.lent.borrow().values().next().cloned();
        let templates = templates.clone();
        let wanted = link.clone();
        let company = self.company;
        let lend = tokio::task::spawn_blocking(move || {
            let template = templates.of(&wanted)?;
            let databases = match other {
                Some(other) => template.checkout_beside(&other, company).map(|it| vec![it]),
                None => Template::checkout_all(&[&template], company),
            };
            databases.map_err(|error| error.to_string())
        });
        let databases = lend.await.map_err(|error| error.to_string())??;
        let named = |database| (link.name.clone(), Arc::new(database));
        self.lent
            .borrow_mut()
            .extend(databases.into_iter().map(named));
        Ok(())
    }

    /// The clock of a link's server, if it is this trial's to move.
    pub fn clock(&self, link: &str) -> Option<Arc<ServerClock>> {
        self.lent.borrow().get(link)?.clock().cloned()
    }

    /// The URL of a link's database, with its account. `None` if the link has none.
    pub fn url(&self, link: &str) -> Option<Url> {
        match &self.migration {
            Some(migration) => (migration.link == link).then(|| migration.url.clone()),
            None => self.of(link).ok()?.url().parse().ok(),
        }
    }

    /// The same, through a link that listens on this loopback port.
    pub fn url_through(&self, link: &str, port: u16) -> Option<String> {
        let mut url = self.url(link)?;
        url.set_host(Some("127.0.0.1")).ok()?;
        url.set_port(Some(port)).ok()?;
        Some(url.into())
    }

    /// Where a link connects, and what is to read the connection.
    pub fn address(&self, link: &str) -> io::Result<(SocketAddr, Option<Watcher>)> {
        if let Some(migration) = &self.migration {
            let address = migration.url.socket_addrs(|| None)?.pop();
            return Ok((address.ok_or(io::ErrorKind::AddrNotAvailable)?, None));
        }
        let database = self.of(link).map_err(io::Error::other)?;
        Ok((database.address(), Some(database.watcher())))
    }

    /// Rows of text, with NULL as `None`.
    pub async fn query(&self, link: &str, sql: &str) -> Result<Rows, String> {
        let sql = sql.to_owned();
        if let Some(Migration { engine, url, .. }) = self.migration.clone() {
            return aside(move || engine.query(&url, &sql)).await;
        }
        self.ask(link, move |database| database.query(&sql)).await
    }

    /// All that this link's database holds, or as much of it as `readings` asks for.
    pub async fn contents(
        &self,
        link: &str,
        readings: &Readings,
    ) -> Result<Vec<Collection>, String> {
        let name = link.to_owned();
        let readings = readings.clone();
        self.ask(link, move |database| {
            database.contents(&name, &|table| readings.has_table(&name, table))
        })
        .await
    }

    pub async fn restart(&self, link: &str) -> Result<(), String> {
        self.ask(link, Database::restart)
            .await
            .map_err(|why| format!("link `{link}`: {why}"))
    }

    /// Ends once a session of this link's database waits for another. The server is asked, because
    /// on a busy machine a request that is only slow would look the same.
    pub async fn blocked(&self, link: &str) {
        let started = Instant::now();
        let mut stuck = 0;
        while stuck < LOOKS && started.elapsed() < BLOCKED_ANYWAY {
            tokio::time::sleep(LOOK_EVERY).await;
            stuck = if self.ask(link, Database::is_stuck).await == Ok(true) {
                stuck + 1
            } else {
                0
            };
        }
    }

    /// Whether the trial ran beside others that may have got in its way, and so must be run again.
    pub fn were_disturbed(&self) -> bool {
        self.lent
            .borrow()
            .values()
            .any(|database| database.was_disturbed())
    }

    fn of(&self, link: &str) -> Result<Arc<Database>, String> {
        self.lent
            .borrow()
            .get(link)
            .cloned()
            .ok_or_else(|| match link {
                "" => "no program has connected to a database that speaks SQL".to_owned(),
                _ => format!("there is no database `{link}`"),
            })
    }

    /// The links go on working meanwhile.
    async fn ask<T: Send + 'static>(
        &self,
        link: &str,
        call: impl FnOnce(&Database) -> Result<T, servers::Error> + Send + 'static,
    ) -> Result<T, String> {
        let database = self.of(link)?;
        aside(move || call(&database)).await
    }
}

async fn aside<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, servers::Error> + Send + 'static,
) -> Result<T, String> {
    let answer = tokio::task::spawn_blocking(call).await;
    answer
        .map_err(|error| error.to_string())?
        .map_err(|error| error.to_string())
}
