//! The life of one SQL server: the harness's own, which links share, or one link's use of a user's.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError, RwLock, RwLockReadGuard};

use super::account::{self, AccountGuard};
use super::dialect::Dialect;
use super::server::Server;
use super::session::Session;
use super::snapshot::Snapshot;
use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};
use crate::process::{Running, Source};
use crate::waiting::lock;

pub(super) struct Instance {
    pub dialect: &'static Dialect,
    pub server: Server,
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
    User { _account: Box<AccountGuard> },
}

impl Instance {
    pub fn start(dialect: &'static Dialect, source: &Source) -> Result<Instance> {
        let running = Running::start(dialect.product, source)?;
        let endpoint = running.endpoint.clone();
        let server = Server::new(dialect.connect, endpoint, account::new_name(), None);
        let instance = Instance::new(dialect, server, Owner::Harness(running));
        instance.wait_until_ready()?;
        instance.server.admin(|it| check_version(dialect, it))?;
        (dialect.after_start)(&instance.server)?;
        instance.take_snapshot()?;
        Ok(instance)
    }

    pub fn join(dialect: &'static Dialect, mut endpoint: Endpoint) -> Result<Instance> {
        let product = dialect.product;
        if endpoint.url.path().len() <= 1 && !product.first_database.is_empty() {
            endpoint = endpoint.database(product.first_database);
        }
        let doing = format!("cannot use the {product} server at {}", endpoint.address);
        let mut admin = Session::new(dialect.connect, endpoint.clone());
        check_version(dialect, &mut admin).context(&doing)?;
        admin.close();
        let name = account::new_name();
        let (guard, login) = account::create(dialect, &endpoint, &name).context(&doing)?;
        let server = Server::new(dialect.connect, endpoint, name, Some(login));
        let _account = Box::new(guard);
        let instance = Instance::new(dialect, server, Owner::User { _account });
        instance.take_snapshot()?;
        Ok(instance)
    }

    fn new(dialect: &'static Dialect, server: Server, owner: Owner) -> Instance {
        Instance {
            dialect,
            server,
            up: RwLock::default(),
            has_restarted: AtomicBool::default(),
            snapshots: Mutex::default(),
            owner,
        }
    }

    /// A session for copying and cleaning a database.
    pub fn cleaner(&self, database: &str) -> Session {
        match self.dialect.owner_cleans {
            true => self.server.session(self.server.login(database)),
            false => self.server.admin_on(database),
        }
    }

    pub fn drop_database(&self, session: Session, name: &str) -> Result<()> {
        self.server
            .admin(|admin| self.dialect.evict_and_drop(admin, session, name))
    }

    /// No restart begins or is under way while the result lives.
    pub fn hold_up(&self) -> RwLockReadGuard<'_, ()> {
        self.up.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn restart(&self) -> Result<()> {
        let Owner::Harness(running) = &self.owner else {
            return Err(Error::new("a server of the user's cannot be restarted")
                .hint("Leave out `url` or `restart`."));
        };
        let _down = self.up.write().unwrap_or_else(PoisonError::into_inner);
        self.has_restarted.store(true, Ordering::Relaxed);
        running.kill_and_start()?;
        self.wait_until_ready()
    }

    /// Logging in also fills any cache of passwords, without which a client may need TLS.
    fn wait_until_ready(&self) -> Result<()> {
        let Owner::Harness(running) = &self.owner else {
            return Ok(());
        };
        self.server.forget_sessions();
        running.wait_for(|| self.server.execute("select 1"))
    }

    pub fn explain(&self, error: Error) -> Error {
        match &self.owner {
            Owner::Harness(running) => running.explain(error),
            Owner::User { .. } => error,
        }
    }

    /// Whether a new template would find it as it was at first. If no other is on it, it is made
    /// so.
    pub fn is_fit_for_another_template(&self, is_in_use: bool) -> bool {
        let mut snapshots = lock(&self.snapshots);
        if is_in_use {
            let is_as_now = |it: &Snapshot| it.matches(&self.server).unwrap_or(false);
            return matches!(&snapshots[..], [first] if is_as_now(first));
        }
        snapshots
            .drain(1..)
            .for_each(|snapshot| snapshot.discard(&self.server));
        drop(snapshots);
        self.restore().is_ok()
    }

    /// Takes what a template has done to the server for what its trials start from. Returns the
    /// subjects of that.
    pub fn accept_changes(&self) -> Result<Vec<String>> {
        if self.with_snapshot(|snapshot| snapshot.matches(&self.server))? {
            return Ok(Vec::new());
        }
        let changes = self.changes()?;
        (self.dialect.reload)(&self.server)?;
        self.take_snapshot()?;
        Ok(changes)
    }

    /// What is not as trials should find it.
    pub fn changes(&self) -> Result<Vec<String>> {
        self.with_snapshot(|snapshot| snapshot.changes(&self.server))
    }

    /// Undoes what trials did outside their databases. No trial may be running.
    pub fn restore(&self) -> Result<()> {
        let had_changed = self.with_snapshot(|snapshot| snapshot.restore(&self.server))?;
        if self.has_restarted.load(Ordering::Relaxed)
            && had_changed
            && self.dialect.reads_settings_at_start
        {
            self.restart()?;
        }
        self.has_restarted.store(false, Ordering::Relaxed);
        // A session that is open can undo even a change of the password.
        self.server.execute("select 1")
    }

    fn take_snapshot(&self) -> Result<()> {
        let snapshot = Snapshot::take(self.dialect, &self.server)
            .context("cannot read the server's settings and roles")?;
        lock(&self.snapshots).push(snapshot);
        Ok(())
    }

    fn with_snapshot<T>(&self, work: impl FnOnce(&mut Snapshot) -> Result<T>) -> Result<T> {
        let mut snapshots = lock(&self.snapshots);
        let last = snapshots.last_mut();
        work(last.ok_or_else(|| Error::new("the server has not started"))?)
    }
}

fn check_version(dialect: &Dialect, admin: &mut Session) -> Result<()> {
    let version = admin.value("select version()")?;
    dialect.product.check_version(&version)
}
