//! Where database links join a trial.

mod migrate;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use atmostonce_model::{Collection, FaultKind, Plan};
use atmostonce_servers::{self as servers, Company, Database, Rows, Spec, Template};

use crate::Session;
use atmostonce_scenario::{Readings, Scenario};

/// How often a server is asked whether its clients are stuck.
const LOOK_EVERY: Duration = Duration::from_millis(15);

/// One look may come just before the server reads a request that will set everything going again.
const LOOKS: u32 = 3;

/// A request that takes this long is taken to be blocked, whatever the server says, or if it will
/// not say.
const BLOCKED_ANYWAY: Duration = Duration::from_secs(5);

/// For each database link of a scenario, what its trials start from.
pub(crate) struct Templates(BTreeMap<String, Template>);

/// One trial's databases. It is made and dropped on the trial's thread, outside its runtime and its
/// timeout.
pub(crate) struct Databases(BTreeMap<String, Arc<Database>>);

pub(crate) fn restarts(plan: &Plan) -> bool {
    plan.faults()
        .any(|fault| matches!(fault.kind, FaultKind::Restart | FaultKind::RestartAfter))
}

impl Templates {
    pub fn prepare(
        session: &Session,
        scenario: &Scenario,
        notes: &mut Vec<String>,
    ) -> Result<Templates, String> {
        let mut templates = BTreeMap::new();
        for link in &scenario.links {
            let Some(database) = link.managed() else {
                continue;
            };
            let engine = servers::engine(link.about.table);
            let spec = Spec {
                engine: engine
                    .ok_or_else(|| format!("there is no server for {}", link.about.title))?,
                schema: database.schema.clone(),
                url: database.url.clone(),
                allow_remote: session.options.allow_remote,
                image: database.image.clone(),
            };
            let template =
                session
                    .servers
                    .migrated_template(&spec, |url| match &database.migrate {
                        Some(command) => migrate::run(
                            session,
                            scenario,
                            command,
                            (link.env.as_deref().unwrap_or_default(), url),
                        )
                        .map_err(servers::Error::new),
                        None => Ok(()),
                    });
            notes.extend(session.servers.take_notes());
            let template = template.map_err(|error| format!("link `{}`: {error}", link.name))?;
            templates.insert(link.name.clone(), template);
        }
        Ok(Templates(templates))
    }

    pub fn checkout(&self, plan: &Plan) -> Result<Databases, String> {
        let templates: Vec<_> = self.0.values().collect();
        let company = if restarts(plan) {
            Company::Alone
        } else {
            Company::Shared
        };
        let databases =
            Template::checkout_all(&templates, company).map_err(|error| error.to_string())?;
        let links = self.0.keys().cloned();
        Ok(Databases(
            links.zip(databases.into_iter().map(Arc::new)).collect(),
        ))
    }

    /// What the summary should say about how trials shared the servers.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|(link, template)| {
            let turns = template.server_wide_use().map(|what| {
                format!(
                    "Trials ran one at a time, because {what} on `{link}` reaches the whole server."
                )
            });
            turns
                .into_iter()
                .chain(template.refusal().map(|why| format!("On `{link}`, {why}.")))
        })
    }
}

impl Databases {
    /// The database of a link that has one.
    pub fn of(&self, link: &str) -> &Database {
        &self.0[link]
    }

    /// Rows of text, with NULL as `None`.
    pub async fn query(&self, link: &str, sql: &str) -> Result<Rows, String> {
        let sql = sql.to_owned();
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
        let (started, mut stuck) = (Instant::now(), 0);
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
        self.0.values().any(|database| database.was_disturbed())
    }

    /// The links go on working meanwhile.
    async fn ask<T: Send + 'static>(
        &self,
        link: &str,
        call: impl FnOnce(&Database) -> Result<T, servers::Error> + Send + 'static,
    ) -> Result<T, String> {
        let database = self
            .0
            .get(link)
            .ok_or_else(|| format!("there is no database `{link}`"))?
            .clone();
        let answer = tokio::task::spawn_blocking(move || call(&database)).await;
        answer
            .map_err(|error| error.to_string())?
            .map_err(|error| error.to_string())
    }
}
