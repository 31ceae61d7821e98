//! One Postgres or MySQL server, the harness's or the user's.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use super::{Dialect, Session, dialect};
use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};
use crate::process::{Running, Source, random_word};
use crate::spec::Kind;
use crate::sweeper::Sweeper;
use crate::waiting::lock;

pub(crate) struct Server {
    pub(super) endpoint: Endpoint,
    /// The names of this run's databases start with it, and no others do.
    prefix: String,
    named: AtomicU64,
    admins: Mutex<Vec<Session>>,
    /// Held for writing during a restart.
    up: RwLock<()>,
    /// What came with the server or with a template, out of [`Dialect::server_wide`].
    expected: Mutex<BTreeSet<String>>,
    owner: Owner,
}

enum Owner {
    Harness(Running),
    User { _sweeper: Sweeper },
}

impl Server {
    pub fn start(kind: Kind, source: &Source) -> Result<Server> {
        let running = Running::start(kind, source)?;
        let server = Server::new(running.endpoint.clone(), new_prefix(), Owner::Harness(running));
        server.wait_until_ready()?;
        *lock(&server.expected) = server.server_wide()?;
        Ok(server)
    }

    pub fn join(mut endpoint: Endpoint) -> Result<Server> {
        if endpoint.kind == Kind::Postgres && endpoint.url.path().len() <= 1 {
            endpoint = endpoint.database("postgres");
        }
        let doing = format!("cannot use the {} server at {}", endpoint.kind, endpoint.address);
        Session::new(endpoint.clone()).run("select 1").context(doing)?;
        let prefix = new_prefix();
        let owner = Owner::User { _sweeper: Sweeper::of_databases(&endpoint, &prefix)? };
        Ok(Server::new(endpoint, prefix, owner))
    }

    fn new(endpoint: Endpoint, prefix: String, owner: Owner) -> Server {
        let (named, admins, up, expected) = Default::default();
        Server { endpoint, prefix, named, admins, up, expected, owner }
    }

    pub(super) fn dialect(&self) -> &'static dyn Dialect {
        dialect(self.endpoint.kind)
    }

    pub(super) fn is_own(&self) -> bool {
        matches!(self.owner, Owner::Harness(_))
    }

    /// All have one length, so that none is the start of another.
    pub(super) fn new_name(&self) -> String {
        format!("{}{:07}", self.prefix, self.named.fetch_add(1, Ordering::Relaxed))
    }

    /// Lends a session that is on none of the harness's databases.
    pub(super) fn admin<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let idle = lock(&self.admins).pop();
        let mut session = idle.unwrap_or_else(|| Session::new(self.endpoint.clone()));
        session.refresh();
        let result = work(&mut session);
        lock(&self.admins).push(session);
        result
    }

    pub(super) fn drop_database(&self, session: Session, name: &str) -> Result<()> {
        self.admin(|admin| drop_database(self.endpoint.kind, admin, session, name))
    }

    /// No restart begins or is under way while the result lives.
    pub(super) fn hold_up(&self) -> RwLockReadGuard<'_, ()> {
        self.up.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn restart(&self) -> Result<()> {
        let Owner::Harness(running) = &self.owner else {
            return Err(Error::new("a server of the user's cannot be restarted").hint("Leave out `url` or `restart`."));
        };
        let _down = self.up.write().unwrap_or_else(PoisonError::into_inner);
        running.kill_and_start()?;
        self.wait_until_ready()
    }

    /// Logging in also fills MySQL's `caching_sha2_password` cache, without which a client that has no TLS would
    /// need the server's RSA key.
    fn wait_until_ready(&self) -> Result<()> {
        let Owner::Harness(running) = &self.owner else { return Ok(()) };
        lock(&self.admins).clear();
        running.wait_for(|| self.admin(|admin| admin.run("select 1").map(drop)))
    }

    pub(super) fn explain(&self, error: Error) -> Error {
        match &self.owner {
            Owner::Harness(running) => running.explain(error),
            Owner::User { .. } => error,
        }
    }

    /// Runs `build`, and adds the roles and the like that it made to `made`. [`Server::sweep`] spares those.
    pub(super) fn adopting(&self, made: &mut Vec<String>, build: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut expected = lock(&self.expected);
        let before = self.server_wide()?;
        let built = build();
        made.extend(self.server_wide()?.difference(&before).cloned());
        expected.extend(made.iter().cloned());
        built
    }

    /// Removes what was adopted, so that the next scenario's schema can make it again.
    pub(super) fn disown(&self, made: &[String]) {
        lock(&self.expected).retain(|removal| !made.contains(removal));
        self.remove(made.iter());
    }

    /// Removes what trials made outside their databases. No other trial may be running.
    pub(super) fn sweep(&self) -> Result<()> {
        self.remove(self.server_wide()?.difference(&lock(&self.expected)));
        Ok(())
    }

    /// One may fail because something still depends on it. A later sweep tries it again.
    fn remove<'a>(&self, removals: impl Iterator<Item = &'a String>) {
        removals.for_each(|removal| drop(self.admin(|admin| admin.run(removal))));
    }

    /// On a user's server, nothing there is the harness's to remove.
    fn server_wide(&self) -> Result<BTreeSet<String>> {
        if !self.is_own() {
            return Ok(BTreeSet::new());
        }
        let all = self.admin(|admin| self.dialect().server_wide(admin))?;
        Ok(all.into_iter().filter(|removal| !removal.contains(&self.prefix)).collect())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !self.is_own() {
            let _ = drop_databases(&self.endpoint, &self.prefix);
        }
    }
}

fn new_prefix() -> String {
    format!("atmostonce_{}_", random_word())
}

/// Drops every database of one run.
pub(crate) fn drop_databases(endpoint: &Endpoint, prefix: &str) -> Result<()> {
    if !prefix.starts_with("atmostonce_") || prefix.len() != new_prefix().len() {
        return Err(Error::new("that is not the prefix of a run"));
    }
    let mut admin = Session::new(endpoint.clone());
    let is_ours = |name: &String| name.strip_prefix(prefix).is_some_and(|number| number.parse::<u64>().is_ok());
    let mut result = Ok(());
    for name in admin.column(dialect(endpoint.kind).databases())?.into_iter().filter(is_ours) {
        result = result.and(drop_database(endpoint.kind, &mut admin, Session::new(endpoint.database(&name)), &name));
    }
    result
}

/// `session` is on that database.
fn drop_database(kind: Kind, admin: &mut Session, mut session: Session, name: &str) -> Result<()> {
    // This fails on a database that takes no connections, and then has nothing to do.
    let _ = dialect(kind).evict(&mut session, name);
    session.close();
    let sql = match kind {
        Kind::Postgres => format!("drop database if exists {name} with (force)"),
        _ => format!("{}; drop database if exists {name}", super::mysql::IMPATIENT),
    };
    admin.run(&sql).map(drop)
}
