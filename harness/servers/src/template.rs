//! What every trial of a link starts from, and the database that one trial gets.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use atmostonce_model::Collection;
use atmostonce_sandbox::ServerClock;

use crate::contents::Rows;
use crate::error::{Error, Result};
use crate::stock::{Loan, QUERY_LIMIT, Stock};
use crate::turns::{Company, Turn, Turns};
use crate::watcher::Watcher;

pub struct Template {
    pub(crate) stock: Arc<dyn Stock>,
    pub(crate) turns: Arc<Turns>,
}

/// Dropping it ends every session on it, and takes back whatever the trial did.
pub struct Database {
    loan: Box<dyn Loan>,
    company: Company,
    /// After `loan`, so that the next trial finds the cleaning done.
    turn: Arc<Turn>,
}

impl Template {
    /// A clean database, beside any others.
    pub fn checkout(&self) -> Result<Database> {
        let turn = self
            .turns
            .take(Template::turn_for(&[self], Company::Shared));
        self.lend(Company::Shared, Arc::new(turn))
    }

    /// One more database for the trial that has `other`, which must not wait for its own turn.
    pub fn checkout_beside(&self, other: &Database, company: Company) -> Result<Database> {
        self.lend(company, other.turn.clone())
    }

    /// A database of each template, for one trial. The templates are of one
    /// [`Servers`](crate::Servers). A trial that is not to share may wait until all other databases
    /// have been dropped, so the caller must hold none.
    pub fn checkout_all(templates: &[&Template], company: Company) -> Result<Vec<Database>> {
        let Some(first) = templates.first() else {
            return Ok(Vec::new());
        };
        let turn = Arc::new(first.turns.take(Template::turn_for(templates, company)));
        let lend = |template: &&Template| template.lend(company, turn.clone());
        templates.iter().map(lend).collect()
    }

    /// Whether a trial that asks for [`Company::OwnClock`] gets a server that follows its clock.
    pub fn follows_clock(&self) -> bool {
        self.stock.follows_clock()
    }

    /// What showed that its trials use something of the whole server's. From then on none shares a
    /// server: they take turns, unless it follows the clock.
    pub fn server_wide_use(&self) -> Option<&str> {
        self.stock.server_wide_use()
    }

    /// Why a client was first kept from the user's server.
    pub fn refusal(&self) -> Option<&str> {
        self.stock.refusal()
    }

    fn company(&self, wanted: Company) -> Company {
        if self.stock.is_shared() || self.server_wide_use().is_some() {
            Company::Alone
        } else {
            wanted
        }
    }

    fn turn_for(templates: &[&Template], wanted: Company) -> Company {
        let takes_turns =
            |it: &&Template| !it.follows_clock() && it.company(wanted) == Company::Alone;
        match templates.iter().any(takes_turns) {
            true => Company::Alone,
            false => Company::Shared,
        }
    }

    fn lend(&self, wanted: Company, turn: Arc<Turn>) -> Result<Database> {
        let company = match self.follows_clock() {
            true => self.company(wanted),
            false => turn.company,
        };
        Ok(Database {
            loan: self.stock.clone().lend(company)?,
            company,
            turn,
        })
    }
}

impl Database {
    /// Where links connect. A restart does not change it.
    pub fn address(&self) -> SocketAddr {
        self.loan.endpoint().address
    }

    /// The URL of a connection that goes through no link.
    pub fn url(&self) -> String {
        self.loan.endpoint().url_at(self.address())
    }

    /// The URL of a connection through a link that listens on this loopback port.
    pub fn url_through(&self, port: u16) -> String {
        self.loan
            .endpoint()
            .url_at((Ipv4Addr::LOCALHOST, port).into())
    }

    /// Runs SQL directly, and gives each value as the server writes it. It waits for at most 30 s.
    pub fn query(&self, sql: &str) -> Result<Rows> {
        self.query_within(sql, QUERY_LIMIT)
    }

    pub fn query_within(&self, sql: &str, limit: Duration) -> Result<Rows> {
        self.loan.query(sql, limit)
    }

    /// All that it holds, for the link of this name. Tables that are not `wanted` may be left out.
    pub fn contents(&self, link: &str, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Collection>> {
        self.loan.contents(link, wanted)
    }

    /// Whether, by the server's own account, a client is waiting for another and none is being
    /// worked for.
    pub fn is_stuck(&self) -> Result<bool> {
        self.loan.is_stuck()
    }

    /// Kills the server, starts it again, and returns when it takes connections. It needs
    /// [`Company::Alone`].
    pub fn restart(&self) -> Result<()> {
        if self.company != Company::Alone {
            return Err(Error::new(
                "a server that other trials may be using cannot be restarted",
            ));
        }
        self.loan.restart()
    }

    /// The server's clock, if it has one that is this trial's to move.
    pub fn clock(&self) -> Option<&Arc<ServerClock>> {
        self.loan
            .clock()
            .filter(|_| self.company != Company::Shared)
    }

    /// A reader for what a program sends on one connection.
    pub fn watcher(&self) -> Watcher {
        self.loan.watcher()
    }

    /// Whether this trial ran beside others although it should not have, as a [`Watcher`] has seen
    /// or the server's state now shows. If so it proves nothing, and must be run again.
    pub fn was_disturbed(&self) -> bool {
        self.company == Company::Shared && self.loan.saw_server_wide_use()
    }
}
