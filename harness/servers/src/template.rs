//! What every trial of a link starts from, and the database that one trial gets.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::sql::Rows;
use crate::turns::{Company, Turn, Turns};
use crate::watcher::{Sighting, Watcher};
use crate::{redis, sql};

const QUERY_LIMIT: Duration = Duration::from_secs(30);

pub struct Template {
    stock: Stock,
    turns: Arc<Turns>,
    sighting: Sighting,
}

pub(crate) enum Stock {
    Sql(Arc<sql::Pool>),
    Redis(Arc<redis::Pool>),
    /// Shared as it is: the harness changes nothing there.
    UsersRedis(Endpoint),
}

/// Dropping it ends every session on it, and takes back whatever the trial did.
pub struct Database {
    endpoint: Endpoint,
    loan: Loan,
    sighting: Sighting,
    /// After `loan`, so that the next trial finds the cleaning done.
    turn: Arc<Turn>,
}

enum Loan {
    Sql(Box<sql::Loan>),
    Redis { _server: Option<Box<redis::Loan>> },
}

impl Template {
    pub(crate) fn new(stock: Stock, turns: Arc<Turns>, sighting: Sighting) -> Template {
        Template {
            stock,
            turns,
            sighting,
        }
    }

    /// A clean database, beside any others.
    pub fn checkout(&self) -> Result<Database> {
        self.lend(Arc::new(self.turns.take(self.company())))
    }

    /// One more database for the trial that has `other`, which must not wait for its own turn.
    pub fn checkout_beside(&self, other: &Database) -> Result<Database> {
        self.lend(other.turn.clone())
    }

    /// A database of each template, for one trial. The templates are of one
    /// [`Servers`](crate::Servers). [`Company::Alone`] waits until all its other databases have
    /// been dropped, so the caller must hold none.
    pub fn checkout_all(templates: &[&Template], company: Company) -> Result<Vec<Database>> {
        let Some(first) = templates.first() else {
            return Ok(Vec::new());
        };
        let alone = templates
            .iter()
            .any(|template| template.company() == Company::Alone);
        let turn = Arc::new(
            first
                .turns
                .take(if alone { Company::Alone } else { company }),
        );
        templates
            .iter()
            .map(|template| template.lend(turn.clone()))
            .collect()
    }

    /// What showed that its trials use something of the whole server's. From then on they take
    /// turns.
    pub fn server_wide_use(&self) -> Option<&str> {
        self.sighting.get().map(String::as_str)
    }

    /// Why a client was first kept from the user's server.
    pub fn refusal(&self) -> Option<&str> {
        match &self.stock {
            Stock::Sql(pool) => pool.refusal(),
            Stock::Redis(_) | Stock::UsersRedis(_) => None,
        }
    }

    fn company(&self) -> Company {
        let shares = matches!(self.stock, Stock::UsersRedis(_)) || self.server_wide_use().is_some();
        if shares {
            Company::Alone
        } else {
            Company::Shared
        }
    }

    fn lend(&self, turn: Arc<Turn>) -> Result<Database> {
        let (endpoint, loan) = match &self.stock {
            Stock::Sql(pool) => {
                let loan = pool.lend(turn.company)?;
                (loan.endpoint.clone(), Loan::Sql(Box::new(loan)))
            }
            Stock::Redis(pool) => {
                let loan = pool.lend()?;
                (
                    loan.endpoint.clone(),
                    Loan::Redis {
                        _server: Some(Box::new(loan)),
                    },
                )
            }
            Stock::UsersRedis(endpoint) => (endpoint.clone(), Loan::Redis { _server: None }),
        };
        Ok(Database {
            endpoint,
            loan,
            sighting: self.sighting.clone(),
            turn,
        })
    }
}

impl Database {
    /// Where links connect. A restart does not change it.
    pub fn address(&self) -> SocketAddr {
        self.endpoint.address
    }

    /// The URL of a connection that goes through no link.
    pub fn url(&self) -> String {
        self.endpoint.url_at(self.address())
    }

    /// The URL of a connection through a link that listens on this loopback port.
    pub fn url_through(&self, port: u16) -> String {
        self.endpoint.url_at((Ipv4Addr::LOCALHOST, port).into())
    }

    /// Runs SQL directly, and gives each value as the server writes it. It waits for at most 30 s.
    pub fn query(&self, sql: &str) -> Result<Rows> {
        self.query_within(sql, QUERY_LIMIT)
    }

    pub fn query_within(&self, sql: &str, limit: Duration) -> Result<Rows> {
        self.sql()?.query(sql, limit)
    }

    /// All that it holds, for the link of this name. Tables that are not `wanted` may be left out.
    pub fn contents(
        &self,
        link: &str,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<atmostonce_model::Collection>> {
        let columns = match (&self.loan, self.endpoint.kind) {
            (Loan::Redis { _server: own }, _) => {
                return crate::keys::read(link, &self.url(), own.is_some()).map_err(Error::new);
            }
            (_, crate::Kind::Postgres) => sql::tables::POSTGRES_COLUMNS,
            _ => sql::tables::MYSQL_COLUMNS,
        };
        sql::tables::read(link, columns, wanted, |sql| self.query(sql))
    }

    /// Whether, by the server's own account, a client is waiting for another and none is being
    /// worked for.
    pub fn is_stuck(&self) -> Result<bool> {
        match &self.loan {
            Loan::Sql(loan) => loan.is_stuck(),
            Loan::Redis { .. } => redis::has_blocked_clients(self.address()),
        }
    }

    /// Kills the server, starts it again, and returns when it takes connections. It needs
    /// [`Company::Alone`].
    pub fn restart(&self) -> Result<()> {
        if self.turn.company == Company::Shared {
            return Err(Error::new(
                "a server that other trials may be using cannot be restarted",
            ));
        }
        self.sql()?.restart()
    }

    /// A reader for what a program sends on one connection.
    pub fn watcher(&self) -> Watcher {
        Watcher::new(
            self.endpoint.kind,
            self.endpoint.database_name(),
            self.sighting.clone(),
        )
    }

    /// Whether this trial ran beside others although it should not have, as a [`Watcher`] has seen
    /// or the server's state now shows. If so it proves nothing, and must be run again.
    pub fn was_disturbed(&self) -> bool {
        if self.turn.company == Company::Alone {
            return false;
        }
        if let (None, Loan::Sql(loan)) = (self.sighting.get(), &self.loan)
            && let Some(subject) = loan.change_to_server()
        {
            let _ = self.sighting.set(format!("a change to {subject}"));
        }
        self.sighting.get().is_some()
    }

    fn sql(&self) -> Result<&sql::Loan> {
        match &self.loan {
            Loan::Sql(loan) => Ok(loan),
            Loan::Redis { .. } => Err(Error::new("that needs Postgres or MySQL, not Redis")),
        }
    }
}
