//! A template database, and the loan of a copy of it to a trial.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use atmostonce_model::Collection;
use atmostonce_sandbox::ServerClock;

use super::dialect::DatabaseCloner;
use super::instance::Instance;
use super::members::{Copy, Member, Members};
use super::proxy::{Proxy, Refusal};
use super::schema::Schema;
use super::session::Session;
use super::tables;
use crate::contents::Rows;
use crate::endpoint::Endpoint;
use crate::engine::Migrate;
use crate::error::{Context, Error, Result};
use crate::stock::{Loan, QUERY_LIMIT, Stock};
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
const CONFINED: &str = "On a server of yours, this runs as an account that can use its own \
    database and nothing else. Take out what reaches beyond that, or leave out `url` to get a \
    throw-away server.";

pub(super) struct Pool {
    cloner: Box<dyn DatabaseCloner>,
    members: Members,
    _original: Original,
    refusal: Refusal,
    sighting: Sighting,
    /// What the user should know about how the schema was loaded.
    pub note: Option<String>,
}

/// The template database. Dropping this drops that, also if it was never finished.
struct Original {
    instance: Arc<Instance>,
    name: String,
}

struct LentCopy {
    endpoint: Endpoint,
    copy: Mutex<Option<Copy>>,
    confined: Option<Confined>,
    company: Company,
    member: Arc<Member>,
    pool: Arc<Pool>,
}

/// A trial's ways into a user's server, both as the link's account.
struct Confined {
    _proxy: Proxy,
    /// For the scenario's own queries.
    observer: Mutex<Session>,
}

impl Stock for Pool {
    fn lend(self: Arc<Self>, company: Company) -> Result<Box<dyn Loan>> {
        let member = self.members.take(company)?;
        let instance = &member.instance;
        // From here on, dropping it gives the server back.
        let mut loan = LentCopy {
            endpoint: instance.server.endpoint.clone(),
            copy: Mutex::default(),
            confined: None,
            company,
            member: member.clone(),
            pool: self.clone(),
        };
        let copy = self
            .clean_copy(&member, company)
            .context("cannot make a clean database");
        let copy = copy.map_err(|error| instance.explain(error))?;
        loan.endpoint = instance.server.login(&copy.name);
        loan.copy = Mutex::new(Some(copy));
        if !instance.server.is_own() {
            let proxy = start_proxy(instance, loan.endpoint.database_name(), &self.refusal)?;
            let direct = std::mem::replace(&mut loan.endpoint, proxy.endpoint.clone());
            loan.confined = Some(Confined {
                _proxy: proxy,
                observer: Mutex::new(instance.server.session(direct)),
            });
        }
        Ok(Box::new(loan))
    }

    fn follows_clock(&self) -> bool {
        self.members.first.instance.clock().is_some()
    }

    fn server_wide_use(&self) -> Option<&str> {
        self.sighting.get().map(String::as_str)
    }

    fn refusal(&self) -> Option<&str> {
        self.refusal.get().map(String::as_str)
    }
}

fn start_proxy(instance: &Instance, database: &str, refusal: &Refusal) -> Result<Proxy> {
    let serve = (instance.dialect.proxy)(&instance.server)?;
    Proxy::start(&instance.server, serve, database, refusal)
}

impl Pool {
    pub fn new(instance: Arc<Instance>, schema: Option<&Schema>, migrate: Migrate) -> Result<Pool> {
        let Instance {
            dialect, server, ..
        } = &*instance;
        let original = Original {
            name: server.new_name(),
            instance: instance.clone(),
        };
        let name = &original.name;
        tracing::info!(server = dialect.product.title, name, "building a template");
        (dialect.accounts.create_database)(server, name)
            .context(format!("cannot create a database on {}", dialect.product))
            .map_err(|error| instance.explain(error))?;
        let refusal = Refusal::default();
        let note = original.build(schema, migrate, &refusal)?;
        (dialect.check_changes)(&instance.accept_changes()?)?;
        let mut session = instance.cleaner(name);
        let can_be_copied =
            instance.clock().is_some() && session.run(dialect.lost_in_a_copy)?.is_empty();
        let sighting = Sighting::default();
        let watcher = dialect.watcher(name, &sighting);
        let cloner = (dialect.capture)(server, session, name, watcher);
        Ok(Pool {
            cloner: cloner.context("cannot read the schema back")?,
            members: Members::new(instance, can_be_copied),
            _original: original,
            refusal,
            sighting,
            note,
        })
    }

    fn clean_copy(&self, member: &Member, company: Company) -> Result<Copy> {
        let instance = &member.instance;
        match company {
            Company::Shared => instance.note_shared(),
            Company::OwnClock | Company::Alone => instance.restore_if_need_be()?,
        }
        if let Some(idle) = lock(&member.idle).pop() {
            return Ok(idle);
        }
        let server = &instance.server;
        let name = server.new_name();
        tracing::debug!(name, "cloning the template");
        let mut session = instance.cleaner(&name);
        let when_clean = self.cloner.clone_to(server, &mut session, &name)?;
        Ok(Copy {
            name,
            session,
            when_clean,
            uses: 0,
        })
    }

    fn take_back(&self, member: &Member, mut copy: Copy, company: Company) {
        let instance = &member.instance;
        // If it does not come up again, the next trial reports that.
        let _ = instance.rewind();
        copy.uses += 1;
        copy.session.refresh();
        let is_vacant = (instance.dialect.evict)(&mut copy.session, &copy.name).is_ok();
        let needs_restoring = match company {
            Company::Shared => false,
            Company::OwnClock => self.sighting.get().is_some() || !instance.looks_unchanged(),
            Company::Alone => true,
        };
        let is_restored = !needs_restoring || instance.restore().is_ok();
        if is_vacant && is_restored && self.reset(&mut copy).unwrap_or(false) {
            return lock(&member.idle).push(copy);
        }
        tracing::debug!(copy.name, is_vacant, is_restored, "dropping a used copy");
        discard(instance, copy);
        if !is_restored {
            // A role cannot go while it owns something in the copy. If this fails too, the next
            // trial reports it.
            let _ = instance.restore();
        }
    }

    fn reset(&self, copy: &mut Copy) -> Result<bool> {
        copy.session.refresh();
        Ok(copy.uses < MOST_USES
            && self
                .cloner
                .reset(&mut copy.session, &copy.name, &mut copy.when_clean)?)
    }
}

/// If this fails, the copy goes when the run ends.
fn discard(instance: &Instance, copy: Copy) {
    let _ = instance.drop_database(copy.session, &copy.name);
}

impl Drop for Pool {
    /// Only the first server outlives it.
    fn drop(&mut self) {
        let first = &self.members.first;
        for copy in std::mem::take(&mut *lock(&first.idle)) {
            discard(&first.instance, copy);
        }
    }
}

impl Original {
    /// Returns the schema's note.
    fn build(
        &self,
        schema: Option<&Schema>,
        migrate: Migrate,
        refusal: &Refusal,
    ) -> Result<Option<String>> {
        let Instance {
            dialect, server, ..
        } = &*self.instance;
        let fill = |login: &Endpoint| {
            let note = schema.map_or(Ok(None), |schema| schema.load(dialect, server, login))?;
            migrate(&login.url_at(login.address)).map(|()| note)
        };
        if server.is_own() {
            return fill(&server.login(&self.name));
        }
        let granted = (dialect.accounts.begin_build)(server, &self.name)?;
        let built = fill(&start_proxy(&self.instance, &self.name, refusal)?.endpoint);
        let note = built.map_err(|error| {
            match DENIALS.iter().any(|words| error.message.contains(words)) {
                true => error.hint(CONFINED),
                false => error,
            }
        })?;
        if let Some(withdrawal) = granted {
            let mut admin = server.admin_on(&self.name);
            admin.run(withdrawal)?;
            admin.close();
        }
        Ok(note)
    }
}

impl Drop for Original {
    fn drop(&mut self) {
        let session = self.instance.cleaner(&self.name);
        let _ = self.instance.drop_database(session, &self.name);
    }
}

impl Loan for LentCopy {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn query(&self, sql: &str, limit: Duration) -> Result<Rows> {
        let instance = &self.member.instance;
        let _up = instance.hold_up();
        let run = |session: &mut Session| {
            session.refresh();
            (instance.dialect.before_query)(&instance.server, session, sql)?;
            session.run_within(sql, limit)
        };
        let rows = match &self.confined {
            Some(confined) => run(&mut lock(&confined.observer)),
            None => match &mut *lock(&self.copy) {
                Some(copy) => run(&mut copy.session),
                None => Err(Error::new("the trial is over")),
            },
        };
        rows.map_err(|error| instance.explain(error))
    }

    fn contents(&self, link: &str, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Collection>> {
        let columns = self.member.instance.dialect.columns;
        tables::read(link, columns, wanted, |sql| self.query(sql, QUERY_LIMIT))
    }

    fn is_stuck(&self) -> Result<bool> {
        let instance = &self.member.instance;
        let _up = instance.hold_up();
        let name = self.endpoint.database_name();
        let waits = instance
            .server
            .admin(|admin| (instance.dialect.waits)(admin, name))?;
        Ok(!waits.is_empty() && waits.iter().all(|waits| *waits))
    }

    fn restart(&self) -> Result<()> {
        self.member.instance.restart()
    }

    fn clock(&self) -> Option<&Arc<ServerClock>> {
        self.member.instance.clock()
    }

    fn watcher(&self) -> Watcher {
        let dialect = self.member.instance.dialect;
        dialect.watcher(self.endpoint.database_name(), &self.pool.sighting)
    }

    fn saw_server_wide_use(&self) -> bool {
        let sighting = &self.pool.sighting;
        if sighting.get().is_none() {
            // A change can be what keeps the harness from looking.
            let changes = self.member.instance.changes();
            if let Some(subject) = changes
                .unwrap_or_else(|_| vec!["the server".into()])
                .first()
            {
                let _ = sighting.set(format!("a change to {subject}"));
            }
        }
        sighting.get().is_some()
    }
}

impl Drop for LentCopy {
    fn drop(&mut self) {
        if let Some(confined) = self.confined.take() {
            lock(&confined.observer).close();
        }
        if let Some(copy) = lock(&self.copy).take() {
            self.pool.take_back(&self.member, copy, self.company);
        }
        self.pool.members.give_back(&self.member);
    }
}
