//! The life of one SQL server: the harness's own, or one link's use of a user's.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use atmostonce_sandbox::ServerClock;

use super::account::{self, AccountGuard};
use super::dialect::Dialect;
use super::server::Server;
use super::session::Session;
use super::snapshot::Snapshot;
use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};
use crate::process::{Running, SavedData, Source};
use crate::waiting::lock;

/// What one more server costs apart from its own start: copying the data, and the template there.
const COPYING: Duration = Duration::from_millis(400);

pub(super) struct Instance {
    pub dialect: &'static Dialect,
    pub server: Server,
    /// It was started for trials that may skip time.
    pub skips: bool,
    /// About how long it takes to have another like it.
    pub cost: Duration,
    /// No trial can have left anything outside its database.
    is_restored: AtomicBool,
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
    pub fn start(dialect: &'static Dialect, source: &Source, skips: bool) -> Result<Instance> {
        let timeouts = skips.then_some(dialect.timeouts);
        let running = Running::start_on_clock(dialect.product, source, timeouts)?;
        let started = Instant::now();
        let endpoint = running.endpoint.clone();
        let server = Server::new(dialect.connect, endpoint, account::new_name(), None);
        let mut instance = Instance::new(dialect, server, Owner::Harness(running));
        instance.wait_until_ready()?;
        instance.skips = skips;
        instance.cost += started.elapsed();
        instance.server.admin(|it| check_version(dialect, it))?;
        (dialect.after_start)(&instance.server)?;
        instance.take_snapshot()?;
        Ok(instance)
    }

    /// No trial may be running.
    pub fn save(&self) -> Result<SavedData> {
        self.restore_if_need_be()?;
        self.server.execute(self.dialect.flush)?;
        self.running()?.save()
    }

    /// Starts a server that is like this one, whose data was saved.
    pub fn start_another(&self, saved: &SavedData) -> Result<Instance> {
        let running = Running::start_from(saved)?;
        let server = self.server.copy_at(running.endpoint.clone());
        let other = Instance::new(self.dialect, server, Owner::Harness(running));
        other.wait_until_ready()?;
        // What the template has set may have been in memory only.
        let lacking = match &lock(&self.snapshots)[..] {
            [first, .., last] => last.lacking(first, &other.server)?,
            _ => Vec::new(),
        };
        lacking
            .iter()
            .try_for_each(|sql| other.server.execute(sql))?;
        other.take_snapshot()?;
        Ok(other)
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
            skips: false,
            cost: COPYING,
            is_restored: AtomicBool::new(true),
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

    fn running(&self) -> Result<&Running> {
        match &self.owner {
            Owner::Harness(running) => Ok(running),
            Owner::User { .. } => Err(Error::new("a server of the user's cannot be restarted")
                .hint("Leave out `url` or `restart`.")),
        }
    }

    /// `None` if it keeps real time.
    pub fn clock(&self) -> Option<&Arc<ServerClock>> {
        self.running().ok()?.clock()
    }

    /// Brings it back to the present, after a trial that had it alone.
    pub fn rewind(&self) -> Result<()> {
        let Some(clock) = self.clock() else {
            return Ok(());
        };
        clock.rewind();
        match clock.is_far_ahead() {
            true => self.restart(),
            false => Ok(()),
        }
    }

    pub fn restart(&self) -> Result<()> {
        let running = self.running()?;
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
        running.wait_for(|| self.server.execute("select 1"))?;
        if let (Some(renewal), Some(_)) = (self.dialect.renew_schedulers, running.clock()) {
            // A trial may have left settings that forbid it.
            let _ = self.server.admin(|admin| admin.attempt(renewal));
        }
        Ok(())
    }

    pub fn explain(&self, error: Error) -> Error {
        match &self.owner {
            Owner::Harness(running) => running.explain(error),
            Owner::User { .. } => error,
        }
    }

    /// Whether a new template would find it as it was at first. If no other is on it, it is made
    /// so. One that follows a clock is for one link at a time.
    pub fn is_fit_for_another_template(&self, is_in_use: bool) -> bool {
        let mut snapshots = lock(&self.snapshots);
        if is_in_use {
            let is_as_now = |it: &Snapshot| it.matches(&self.server).unwrap_or(false);
            return self.clock().is_none() && matches!(&snapshots[..], [first] if is_as_now(first));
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

    /// Whether it is as trials should find it, as far as that is quick to see.
    pub fn looks_unchanged(&self) -> bool {
        !self.has_restarted.load(Ordering::Relaxed) && self.changes().is_ok_and(|it| it.is_empty())
    }

    /// Says that trials share it, after which nobody restores it.
    pub fn note_shared(&self) {
        self.is_restored.store(false, Ordering::Relaxed);
    }

    pub fn restore_if_need_be(&self) -> Result<()> {
        match self.is_restored.load(Ordering::Relaxed) {
            true => Ok(()),
            false => self.restore(),
        }
    }

    /// Undoes what trials did outside their databases. No trial may be running.
    pub fn restore(&self) -> Result<()> {
        self.is_restored.store(false, Ordering::Relaxed);
        let had_changed = self.with_snapshot(|snapshot| snapshot.restore(&self.server))?;
        if self.has_restarted.load(Ordering::Relaxed)
            && had_changed
            && self.dialect.reads_settings_at_start
        {
            self.restart()?;
        }
        self.has_restarted.store(false, Ordering::Relaxed);
        // A session that is open can undo even a change of the password.
        self.server.execute("select 1")?;
        self.is_restored.store(true, Ordering::Relaxed);
        Ok(())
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
