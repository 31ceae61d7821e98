//! One Postgres or MySQL server: the harness's own, which links share, or one link's use of a
//! user's.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use super::account::{self, Account};
use super::snapshot::Snapshot;
use super::{Dialect, Session, dialect, drop_database, mysql};
use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};
use crate::process::{Running, Source};
use crate::spec::Kind;
use crate::version;
use crate::waiting::lock;

pub(crate) struct Server {
    /// With the login that makes and drops databases.
    pub(super) endpoint: Endpoint,
    /// The names of this run's databases start with it, and no others do.
    prefix: String,
    named: AtomicU64,
    admins: Mutex<Vec<Session>>,
    /// Held for writing during a restart.
    up: RwLock<()>,
    /// Since the last restore.
    has_restarted: AtomicBool,
    /// The server as it was at first, and then as a template has left it, if that is different.
    /// Trials start from the last.
    snapshots: Mutex<Vec<Snapshot>>,
    owner: Owner,
}

enum Owner {
    Harness(Running),
    User(Box<Account>),
}

impl Server {
    pub fn start(kind: Kind, source: &Source) -> Result<Server> {
        let running = Running::start(kind, source)?;
        let server = Server::new(
            running.endpoint.clone(),
            &account::new_name(),
            Owner::Harness(running),
        );
        server.wait_until_ready()?;
        server.admin(|admin| check_version(kind, admin))?;
        if kind == Kind::Mysql {
            server
                .admin(mysql::load_time_zones)
                .context("cannot load MySQL's time zones")?;
        }
        server.take_snapshot()?;
        Ok(server)
    }

    pub fn join(mut endpoint: Endpoint) -> Result<Server> {
        if endpoint.kind == Kind::Postgres && endpoint.url.path().len() <= 1 {
            endpoint = endpoint.database("postgres");
        }
        let doing = format!(
            "cannot use the {} server at {}",
            endpoint.kind, endpoint.address
        );
        let mut admin = Session::new(endpoint.clone());
        check_version(endpoint.kind, &mut admin).context(&doing)?;
        admin.close();
        let name = account::new_name();
        let account = Account::create(&endpoint, &name).context(&doing)?;
        let server = Server::new(endpoint, &name, Owner::User(Box::new(account)));
        server.take_snapshot()?;
        Ok(server)
    }

    fn new(endpoint: Endpoint, name: &str, owner: Owner) -> Server {
        Server {
            endpoint,
            prefix: format!("{name}_"),
            named: AtomicU64::default(),
            admins: Mutex::default(),
            up: RwLock::default(),
            has_restarted: AtomicBool::default(),
            snapshots: Mutex::default(),
            owner,
        }
    }

    pub(super) fn dialect(&self) -> &'static dyn Dialect {
        dialect(self.endpoint.kind)
    }

    pub(super) fn is_own(&self) -> bool {
        self.account().is_none()
    }

    pub(super) fn account(&self) -> Option<&Account> {
        match &self.owner {
            Owner::Harness(_) => None,
            Owner::User(account) => Some(account),
        }
    }

    /// The login for all SQL that is not the harness's own.
    pub(super) fn login(&self, database: &str) -> Endpoint {
        self.account()
            .map_or(&self.endpoint, |account| &account.login)
            .database(database)
    }

    /// A session for copying and cleaning a database. On Postgres that takes more than owning it.
    /// On MySQL, owning it is enough, and the account in a user's URL may not be allowed to end
    /// another's sessions.
    pub(super) fn cleaner(&self, database: &str) -> Session {
        Session::new(if self.endpoint.kind == Kind::Mysql {
            self.login(database)
        } else {
            self.endpoint.database(database)
        })
    }

    pub(super) fn prefix(&self) -> &str {
        &self.prefix
    }

    /// All have one length, so that none is the start of another.
    pub(super) fn new_name(&self) -> String {
        format!(
            "{}{:07}",
            self.prefix,
            self.named.fetch_add(1, Ordering::Relaxed)
        )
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

    /// `options` follow its name.
    pub(super) fn create_database(&self, name: &str, options: &str) -> Result<()> {
        self.admin(|admin| match self.account() {
            Some(account) => {
                self.dialect()
                    .accounts()
                    .create_database(admin, &account.name, name, options)
            }
            None => admin
                .run(&format!("create database {name} {options}"))
                .map(drop),
        })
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
            return Err(Error::new("a server of the user's cannot be restarted")
                .hint("Leave out `url` or `restart`."));
        };
        let _down = self.up.write().unwrap_or_else(PoisonError::into_inner);
        self.has_restarted.store(true, Ordering::Relaxed);
        running.kill_and_start()?;
        self.wait_until_ready()
    }

    /// Logging in also fills MySQL's `caching_sha2_password` cache, without which a client that has
    /// no TLS would need the server's RSA key.
    fn wait_until_ready(&self) -> Result<()> {
        let Owner::Harness(running) = &self.owner else {
            return Ok(());
        };
        lock(&self.admins).clear();
        running.wait_for(|| self.admin(|admin| admin.run("select 1").map(drop)))
    }

    pub(super) fn explain(&self, error: Error) -> Error {
        match &self.owner {
            Owner::Harness(running) => running.explain(error),
            Owner::User(_) => error,
        }
    }

    /// Whether a new template would find it as it was at first. If no other is on it, it is made
    /// so.
    pub fn is_fit_for_another_template(&self, is_in_use: bool) -> bool {
        let mut snapshots = lock(&self.snapshots);
        if is_in_use {
            return matches!(&snapshots[..], [first] if first.matches(self).unwrap_or(false));
        }
        snapshots
            .drain(1..)
            .for_each(|snapshot| snapshot.discard(self));
        drop(snapshots);
        self.restore().is_ok()
    }

    /// Takes what a template has done to the server for what its trials start from. Returns the
    /// subjects of that.
    pub(super) fn accept_changes(&self) -> Result<Vec<String>> {
        if self.with_snapshot(|snapshot| snapshot.matches(self))? {
            return Ok(Vec::new());
        }
        let changes = self.changes()?;
        self.dialect().reload(self)?;
        self.take_snapshot()?;
        Ok(changes)
    }

    /// What is not as trials should find it.
    pub(super) fn changes(&self) -> Result<Vec<String>> {
        self.with_snapshot(|snapshot| snapshot.changes(self))
    }

    /// Undoes what trials did outside their databases. No trial may be running.
    pub(super) fn restore(&self) -> Result<()> {
        let had_changed = self.with_snapshot(|snapshot| snapshot.restore(self))?;
        // Some of Postgres's settings are read only at a start, so a restart may have put a trial's
        // into effect.
        if self.has_restarted.load(Ordering::Relaxed)
            && had_changed
            && self.endpoint.kind == Kind::Postgres
        {
            self.restart()?;
        }
        self.has_restarted.store(false, Ordering::Relaxed);
        // A session that is open can undo even a change of the password.
        self.admin(|admin| admin.run("select 1").map(drop))
    }

    fn take_snapshot(&self) -> Result<()> {
        let snapshot =
            Snapshot::take(self).context("cannot read the server's settings and roles")?;
        lock(&self.snapshots).push(snapshot);
        Ok(())
    }

    fn with_snapshot<T>(&self, work: impl FnOnce(&mut Snapshot) -> Result<T>) -> Result<T> {
        work(
            lock(&self.snapshots)
                .last_mut()
                .ok_or_else(|| Error::new("the server has not started"))?,
        )
    }
}

fn check_version(kind: Kind, admin: &mut Session) -> Result<()> {
    version::check(kind, &admin.column("select version()")?.concat())
}
