//! The ways into one SQL server, and the names of the run's databases there. This is all that a
//! dialect's code is given of it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::session::{Connect, Session};
use crate::endpoint::Endpoint;
use crate::error::Result;
use crate::waiting::lock;

pub(crate) struct Server {
    /// With the login that makes and drops databases.
    pub endpoint: Endpoint,
    /// The link's account, on a user's server.
    pub account: Option<Account>,
    /// The names of this run's databases start with it, and no others do.
    pub prefix: String,
    connect: Connect,
    named: Arc<AtomicU64>,
    admins: Mutex<Vec<Session>>,
}

pub(crate) struct Account {
    pub name: String,
    pub login: Endpoint,
}

impl Server {
    /// `login` is that of the account called `name`, if there is one.
    pub(super) fn new(
        connect: Connect,
        endpoint: Endpoint,
        name: String,
        login: Option<Endpoint>,
    ) -> Server {
        Server {
            endpoint,
            prefix: format!("{name}_"),
            account: login.map(|login| Account { name, login }),
            connect,
            named: Arc::default(),
            admins: Mutex::default(),
        }
    }

    /// One that was started from a copy of this one's data, and so has its databases.
    pub(super) fn copy_at(&self, endpoint: Endpoint) -> Server {
        Server {
            endpoint,
            account: None,
            prefix: self.prefix.clone(),
            connect: self.connect,
            named: self.named.clone(),
            admins: Mutex::default(),
        }
    }

    pub fn is_own(&self) -> bool {
        self.account.is_none()
    }

    /// The login for all SQL that is not the harness's own.
    pub fn login(&self, database: &str) -> Endpoint {
        let account = self.account.as_ref();
        account
            .map_or(&self.endpoint, |account| &account.login)
            .database(database)
    }

    pub fn session(&self, login: Endpoint) -> Session {
        Session::new(self.connect, login)
    }

    /// A new session of the account that makes and drops databases.
    pub fn admin_on(&self, database: &str) -> Session {
        self.session(self.endpoint.database(database))
    }

    /// Lends a session that is on none of the harness's databases.
    pub fn admin<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let idle = lock(&self.admins).pop();
        let mut session = idle.unwrap_or_else(|| self.session(self.endpoint.clone()));
        session.refresh();
        let result = work(&mut session);
        lock(&self.admins).push(session);
        result
    }

    /// Runs statements in such a session.
    pub fn execute(&self, sql: &str) -> Result<()> {
        self.admin(|admin| admin.execute(sql))
    }

    pub(super) fn forget_sessions(&self) {
        lock(&self.admins).clear();
    }

    /// All have one length, so that none is the start of another.
    pub fn new_name(&self) -> String {
        let number = self.named.fetch_add(1, Ordering::Relaxed);
        format!("{}{number:07}", self.prefix)
    }
}
