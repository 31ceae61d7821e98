//! A template database, its idle copies, and the loan of one to a trial.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::proxy::{Proxy, Refusal};
use super::{Mould, Rows, Schema, Server, Session, mysql};
use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};
use crate::spec::Kind;
use crate::turns::Company;
use crate::waiting::lock;
use crate::watcher::{Sighting, Watcher};

/// Each reset leaves a little waste in the server's catalogs.
const MOST_USES: u32 = 200;

/// How the servers say that a privilege is missing.
const DENIALS: &[&str] = &[
    "denied",
    "must be owner",
    "must be superuser",
    "must be member",
    "must have",
    "privilege",
];
const CONFINED: &str = "On a server of yours, this runs as an account that can use its own database and nothing else. \
                        Take out what reaches beyond that, or leave out `url` to get a throw-away server.";

pub(crate) struct Pool {
    mould: Box<dyn Mould>,
    idle: Mutex<Vec<Copy>>,
    original: Original,
    refusal: Refusal,
    /// What the user should know about how the schema was loaded.
    pub note: Option<String>,
}

/// The template database. Dropping this drops that, also if it was never finished.
struct Original {
    server: Arc<Server>,
    name: String,
}

struct Copy {
    name: String,
    session: Session,
    when_clean: Vec<String>,
    uses: u32,
}

pub(crate) struct Loan {
    /// What the trial's programs get.
    pub endpoint: Endpoint,
    copy: Mutex<Option<Copy>>,
    confined: Option<Confined>,
    company: Company,
    pool: Arc<Pool>,
}

/// A trial's ways into a user's server, both as the link's account.
struct Confined {
    _proxy: Proxy,
    /// For the scenario's own queries.
    observer: Mutex<Session>,
}

impl Pool {
    pub fn new(
        server: Arc<Server>,
        schema: Option<&Schema>,
        migrate: impl FnOnce(&str) -> Result<()>,
        sighting: &Sighting,
    ) -> Result<Pool> {
        let kind = server.endpoint.kind;
        let original = Original {
            name: server.new_name(),
            server: server.clone(),
        };
        let name = &original.name;
        let created = server
            .create_database(name, "")
            .context(format!("cannot create a database on {kind}"));
        created.map_err(|error| server.explain(error))?;
        let refusal = Refusal::default();
        let note = original.build(schema, migrate, &refusal)?;
        let changes = server.accept_changes()?;
        // A MySQL program reaches another database through the same connection, and all trials
        // would share it.
        let other = changes
            .iter()
            .find_map(|subject| subject.strip_prefix(mysql::DATABASE));
        if let Some(other) = other.filter(|_| kind == Kind::Mysql) {
            return Err(Error::new(format!(
                "the schema or the migration made a second database, {other}"
            ))
            .hint("Only one is copied for each trial. Give each database a link of its own."));
        }
        let watcher = Watcher::new(kind, name, sighting.clone());
        let mould = server
            .dialect()
            .capture(&server, server.cleaner(name), name, watcher);
        let mould = mould.context("cannot read the schema back")?;
        Ok(Pool {
            mould,
            idle: Mutex::default(),
            original,
            refusal,
            note,
        })
    }

    pub fn lend(self: &Arc<Self>, company: Company) -> Result<Loan> {
        let server = &self.original.server;
        let restored = if company == Company::Alone {
            server.restore()
        } else {
            Ok(())
        };
        let copy = restored.and_then(|()| {
            let idle = lock(&self.idle).pop();
            idle.map_or_else(|| self.cast(), Ok)
        });
        let copy = copy
            .context("cannot make a clean database")
            .map_err(|error| server.explain(error))?;
        let endpoint = server.login(&copy.name);
        let mut loan = Loan {
            endpoint,
            copy: Mutex::new(Some(copy)),
            confined: None,
            company,
            pool: self.clone(),
        };
        if !server.is_own() {
            let proxy = Proxy::start(server, loan.endpoint.database_name(), &self.refusal)?;
            let direct = std::mem::replace(&mut loan.endpoint, proxy.endpoint.clone());
            loan.confined = Some(Confined {
                _proxy: proxy,
                observer: Mutex::new(Session::new(direct)),
            });
        }
        Ok(loan)
    }

    /// Why a client was first kept from a user's server.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.get().map(String::as_str)
    }

    fn cast(&self) -> Result<Copy> {
        let server = &self.original.server;
        let name = server.new_name();
        let mut session = server.cleaner(&name);
        let when_clean = self.mould.cast(server, &mut session, &name)?;
        Ok(Copy {
            name,
            session,
            when_clean,
            uses: 0,
        })
    }

    fn take_back(&self, mut copy: Copy, company: Company) {
        let server = &self.original.server;
        copy.uses += 1;
        copy.session.refresh();
        let is_vacant = server
            .dialect()
            .evict(&mut copy.session, &copy.name)
            .is_ok();
        let is_restored = company == Company::Shared || server.restore().is_ok();
        if is_vacant && is_restored && self.reset(&mut copy).unwrap_or(false) {
            return lock(&self.idle).push(copy);
        }
        self.discard(copy);
        if !is_restored {
            // A role cannot go while it owns something in the copy. If this fails too, the next
            // trial reports it.
            let _ = server.restore();
        }
    }

    fn reset(&self, copy: &mut Copy) -> Result<bool> {
        copy.session.refresh();
        Ok(copy.uses < MOST_USES
            && self
                .mould
                .reset(&mut copy.session, &copy.name, &mut copy.when_clean)?)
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

impl Original {
    /// Returns the schema's note.
    fn build(
        &self,
        schema: Option<&Schema>,
        migrate: impl FnOnce(&str) -> Result<()>,
        refusal: &Refusal,
    ) -> Result<Option<String>> {
        let server = &self.server;
        let fill = |login: &Endpoint| {
            let note = schema.map_or(Ok(None), |schema| schema.load(server, login))?;
            migrate(&login.url_at(login.address)).map(|()| note)
        };
        let Some(account) = server.account() else {
            return fill(&server.login(&self.name));
        };
        let granted = server
            .dialect()
            .accounts()
            .begin_build(account, &self.name)?;
        let built = fill(&Proxy::start(server, &self.name, refusal)?.endpoint);
        let note = built.map_err(|error| {
            match DENIALS.iter().any(|words| error.message.contains(words)) {
                true => error.hint(CONFINED),
                false => error,
            }
        })?;
        if let Some(withdrawal) = granted {
            let mut admin = account.admin_on(&self.name);
            admin.run(&withdrawal)?;
            admin.close();
        }
        Ok(note)
    }
}

impl Drop for Original {
    fn drop(&mut self) {
        let _ = self
            .server
            .drop_database(self.server.cleaner(&self.name), &self.name);
    }
}

impl Loan {
    pub fn query(&self, sql: &str, limit: Duration) -> Result<Rows> {
        let server = &self.pool.original.server;
        let _up = server.hold_up();
        let run = |session: &mut Session| {
            session.refresh();
            match self.endpoint.kind {
                Kind::Mysql => mysql::check_query(session, sql)?,
                // A policy that would hide rows, and with them a duplicate, is an error instead.
                _ if self.confined.is_some() => drop(session.run("set row_security = off")?),
                _ => {}
            }
            session.run_within(sql, limit)
        };
        let rows = match &self.confined {
            Some(confined) => run(&mut lock(&confined.observer)),
            None => run(&mut lock(&self.copy)
                .as_mut()
                .ok_or_else(|| Error::new("the trial is over"))?
                .session),
        };
        rows.map_err(|error| server.explain(error))
    }

    pub fn is_stuck(&self) -> Result<bool> {
        let server = &self.pool.original.server;
        let _up = server.hold_up();
        let waits =
            server.admin(|admin| server.dialect().waits(admin, self.endpoint.database_name()))?;
        Ok(!waits.is_empty() && waits.iter().all(|waits| *waits))
    }

    /// Something outside the run's databases that is not as trials should find it.
    pub fn change_to_server(&self) -> Option<String> {
        // A change can be what keeps the harness from looking.
        self.pool
            .original
            .server
            .changes()
            .map_or(Some("the server".into()), |changes| {
                changes.into_iter().next()
            })
    }

    pub fn restart(&self) -> Result<()> {
        self.pool.original.server.restart()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(confined) = self.confined.take() {
            lock(&confined.observer).close();
        }
        if let Some(copy) = lock(&self.copy).take() {
            self.pool.take_back(copy, self.company);
        }
    }
}
