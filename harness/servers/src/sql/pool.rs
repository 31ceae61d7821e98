//! A template database, its idle copies, and the loan of one to a trial.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{Mould, Rows, Schema, Server, Session};
use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};
use crate::spec::Kind;
use crate::turns::Company;
use crate::waiting::lock;
use crate::watcher::{Sighting, Watcher};

/// Each reset leaves a little waste in the server's catalogs.
const MOST_USES: u32 = 200;

pub(crate) struct Pool {
    mould: Box<dyn Mould>,
    idle: Mutex<Vec<Copy>>,
    original: Original,
}

/// The template database. Dropping this drops that, also if it was never finished.
struct Original {
    server: Arc<Server>,
    name: String,
    /// What its schema made outside it.
    adopted: Vec<String>,
}

struct Copy {
    name: String,
    session: Session,
    when_clean: Vec<String>,
    uses: u32,
}

pub(crate) struct Loan {
    pub endpoint: Endpoint,
    copy: Mutex<Option<Copy>>,
    company: Company,
    pool: Arc<Pool>,
}

impl Pool {
    pub fn new(
        server: Arc<Server>,
        schema: Option<&Schema>,
        migrate: impl FnOnce(&str) -> Result<()>,
        sighting: &Sighting,
    ) -> Result<Pool> {
        let mut original = Original { name: server.new_name(), server: server.clone(), adopted: Vec::new() };
        let (name, endpoint) = (&original.name, server.endpoint.database(&original.name));
        let created = server.admin(|admin| admin.run(&format!("create database {name}")));
        created.context(format!("cannot create a database on {}", endpoint.kind)).map_err(|e| server.explain(e))?;
        server.adopting(&mut original.adopted, || {
            schema.map_or(Ok(()), |schema| schema.load(Session::new(endpoint.clone())))?;
            migrate(&endpoint.url_at(endpoint.address))
        })?;
        // A MySQL program reaches another database through the same connection, and all trials would share it.
        let other = original.adopted.iter().find_map(|removal| removal.strip_prefix("drop database "));
        if let Some(other) = other.filter(|_| endpoint.kind == Kind::Mysql) {
            return Err(Error::new(format!("the schema or the migration made a second database, {other}"))
                .hint("Only one is copied for each trial. Give each database a link of its own."));
        }
        let watcher = Watcher::new(endpoint.kind, sighting.clone());
        let mould = server.dialect().capture(&server, Session::new(endpoint), name, watcher);
        Ok(Pool { mould: mould.context("cannot read the schema back")?, idle: Mutex::default(), original })
    }

    pub fn lend(self: &Arc<Self>, company: Company) -> Result<Loan> {
        let server = &self.original.server;
        let swept = if company == Company::Alone { server.sweep() } else { Ok(()) };
        let idle = lock(&self.idle).pop();
        let copy = idle.map_or_else(|| self.cast(), Ok).and_then(|copy| swept.map(|()| copy));
        let copy = copy.context("cannot make a clean database").map_err(|error| server.explain(error))?;
        let endpoint = server.endpoint.database(&copy.name);
        Ok(Loan { endpoint, copy: Mutex::new(Some(copy)), company, pool: self.clone() })
    }

    fn cast(&self) -> Result<Copy> {
        let server = &self.original.server;
        let name = server.new_name();
        let mut session = Session::new(server.endpoint.database(&name));
        let when_clean = self.mould.cast(server, &mut session, &name)?;
        Ok(Copy { name, session, when_clean, uses: 0 })
    }

    fn take_back(&self, mut copy: Copy, company: Company) {
        copy.uses += 1;
        if self.clean(&mut copy, company).unwrap_or(false) {
            lock(&self.idle).push(copy);
        } else {
            self.discard(copy);
        }
    }

    fn clean(&self, copy: &mut Copy, company: Company) -> Result<bool> {
        let server = &self.original.server;
        copy.session.refresh();
        server.dialect().evict(&mut copy.session, &copy.name)?;
        if company == Company::Alone {
            server.sweep()?;
        }
        Ok(copy.uses < MOST_USES && self.mould.reset(&mut copy.session, &copy.name, &mut copy.when_clean)?)
    }

    /// If this fails, the copy goes when the run ends.
    fn discard(&self, copy: Copy) {
        let _ = self.original.server.drop_database(copy.session, &copy.name);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let idle = std::mem::take(&mut *lock(&self.idle));
        idle.into_iter().for_each(|copy| self.discard(copy));
    }
}

impl Drop for Original {
    fn drop(&mut self) {
        let _ = self.server.drop_database(Session::new(self.server.endpoint.database(&self.name)), &self.name);
        self.server.disown(&self.adopted);
    }
}

impl Loan {
    pub fn query(&self, sql: &str, limit: Duration) -> Result<Rows> {
        let server = &self.pool.original.server;
        let _up = server.hold_up();
        let mut copy = lock(&self.copy);
        let session = &mut copy.as_mut().ok_or_else(|| Error::new("the trial is over"))?.session;
        session.refresh();
        session.run_within(sql, limit).map_err(|error| server.explain(error))
    }

    pub fn is_stuck(&self) -> Result<bool> {
        let server = &self.pool.original.server;
        let _up = server.hold_up();
        let name = self.endpoint.url.path().trim_start_matches('/');
        let waits = server.admin(|admin| server.dialect().waits(admin, name))?;
        Ok(!waits.is_empty() && waits.iter().all(|waits| *waits))
    }

    pub fn restart(&self) -> Result<()> {
        self.pool.original.server.restart()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(copy) = lock(&self.copy).take() {
            self.pool.take_back(copy, self.company);
        }
    }
}
