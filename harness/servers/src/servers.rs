//! The servers of one run, and the choice between native, container and the user's own.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::process::{self, Installed, Source};
use crate::spec::{Kind, Mode, Spec};
use crate::template::{Stock, Template};
use crate::turns::{Company, Turns};
use crate::waiting::lock;
use crate::watcher::Sighting;
use crate::{redis, sql};

/// Starts each server when it is first needed. A server stops when this and all that came from it
/// are dropped.
pub struct Servers {
    mode: Mode,
    turns: Arc<Turns>,
    /// The harness's own. It is locked while a template is built, since that may change its server.
    sql: Mutex<SqlServers>,
    redis: Mutex<BTreeMap<Source, Arc<redis::Pool>>>,
    notes: Mutex<Vec<String>>,
}

type SqlServers = BTreeMap<(Kind, Source), Arc<sql::Server>>;

impl Servers {
    pub fn new(mode: Mode) -> Servers {
        let (turns, sql, redis, notes) = Default::default();
        Servers {
            mode,
            turns,
            sql,
            redis,
            notes,
        }
    }

    pub fn template(&self, spec: &Spec) -> Result<Template> {
        self.migrated_template(spec, |_| Ok(()))
    }

    /// Calls `migrate` once, after the schema is loaded, with the URL of the database that trials
    /// get copies of.
    pub fn migrated_template(
        &self,
        spec: &Spec,
        migrate: impl FnOnce(&str) -> Result<()>,
    ) -> Result<Template> {
        let sighting = Sighting::default();
        let stock = match (spec.engine.kind(), &spec.url) {
            (Kind::Redis, Some(url)) => {
                Stock::UsersRedis(Endpoint::find(Kind::Redis, url, spec.allow_remote)?)
            }
            (Kind::Redis, None) => Stock::Redis(self.redis(spec)?),
            (Kind::Postgres | Kind::Mysql, _) => {
                let schema = spec
                    .schema
                    .as_deref()
                    .map(|path| sql::Schema::read(spec.engine.kind(), path))
                    .transpose()?;
                let mut own = lock(&self.sql);
                let server = match &spec.url {
                    Some(url) => Arc::new(sql::Server::join(Endpoint::find(
                        spec.engine.kind(),
                        url,
                        spec.allow_remote,
                    )?)?),
                    None => self.own_sql(&mut own, spec)?,
                };
                let _turn = self.turns.take(Company::Shared);
                let pool = sql::Pool::new(server, schema.as_ref(), migrate, &sighting)?;
                lock(&self.notes).extend(pool.note.clone());
                Stock::Sql(Arc::new(pool))
            }
        };
        Ok(Template::new(stock, self.turns.clone(), sighting))
    }

    /// What the user should be told about the servers that were chosen since the last call.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.notes))
    }

    /// A server that is as it was at its start. One that is not stays with the templates that are
    /// on it.
    fn own_sql(&self, own: &mut SqlServers, spec: &Spec) -> Result<Arc<sql::Server>> {
        let key = (spec.engine.kind(), self.choose(spec)?);
        let fit = own
            .remove(&key)
            .filter(|server| server.is_fit_for_another_template(Arc::strong_count(server) > 1));
        let server = fit.map_or_else(
            || sql::Server::start(spec.engine.kind(), &key.1).map(Arc::new),
            Ok,
        )?;
        own.insert(key, server.clone());
        Ok(server)
    }

    fn redis(&self, spec: &Spec) -> Result<Arc<redis::Pool>> {
        let source = self.choose(spec)?;
        let mut pools = lock(&self.redis);
        if let Some(pool) = pools.get(&source) {
            return Ok(pool.clone());
        }
        let pool = Arc::new(redis::Pool::start(source.clone())?);
        pools.insert(source, pool.clone());
        Ok(pool)
    }

    fn choose(&self, spec: &Spec) -> Result<Source> {
        let kind = spec.engine.kind();
        let image = spec.image.clone().unwrap_or_else(|| kind.image());
        let instead = |installed, why: &str| {
            lock(&self.notes).push(format!(
                "{kind} runs natively, not in a container of {image}: {why}."
            ));
            Ok(Source::Native(installed))
        };
        match (self.mode, Installed::find(kind)) {
            (Mode::Native, Ok(installed)) if spec.image.is_some() => {
                instead(installed, "--db native asks for that")
            }
            (Mode::Native, installed) => installed.map(Source::Native),
            (Mode::Auto, Ok(installed)) if spec.image.is_none() => Ok(Source::Native(installed)),
            (Mode::Auto, Ok(installed)) if process::docker_version().is_err() => {
                instead(installed, "Docker is not there")
            }
            (Mode::Auto, Err(missing)) => match process::docker_version() {
                Ok(_) => Ok(Source::Image(image)),
                Err(docker) => {
                    Err(
                        Error::new(format!("{}, and {}", missing.message, docker.message)).hint(
                            format!("{} Or start Docker.", missing.hint.unwrap_or_default()),
                        ),
                    )
                }
            },
            (Mode::Container, Ok(installed))
                if kind == Kind::Redis && !process::has_image(&image) =>
            {
                instead(installed, "that image is not on this machine")
            }
            (Mode::Auto | Mode::Container, _) => Ok(Source::Image(image)),
        }
    }
}
