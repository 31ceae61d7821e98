//! What an engine gives a `Template`, and what that lends to a `Database`. The methods that those
//! pass on are described there.

use std::sync::Arc;
use std::time::Duration;

use atmostonce_model::Collection;
use atmostonce_sandbox::ServerClock;

use crate::contents::Rows;
use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::turns::Company;
use crate::watcher::Watcher;

pub(crate) const QUERY_LIMIT: Duration = Duration::from_secs(30);

/// The source of one link's databases.
pub trait Stock: Send + Sync {
    fn lend(self: Arc<Self>, company: Company) -> Result<Box<dyn Loan>>;

    /// Whether all trials get the same database, and so must take turns.
    fn is_shared(&self) -> bool {
        false
    }

    /// Whether its servers follow their trials' clocks. It then has a server for each trial that
    /// does not share one, and needs no turns.
    fn follows_clock(&self) -> bool {
        false
    }

    fn server_wide_use(&self) -> Option<&str> {
        None
    }

    fn refusal(&self) -> Option<&str> {
        None
    }
}

/// One trial's database. Dropping it cleans that.
pub trait Loan: Send + Sync {
    /// What the trial's programs get.
    fn endpoint(&self) -> &Endpoint;

    fn contents(&self, link: &str, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Collection>>;

    fn is_stuck(&self) -> Result<bool>;

    fn query(&self, _sql: &str, _limit: Duration) -> Result<Rows> {
        Err(Error::new(format!(
            "{} takes no SQL",
            self.endpoint().product
        )))
    }

    fn restart(&self) -> Result<()> {
        Err(Error::new(format!(
            "{} cannot be restarted",
            self.endpoint().product
        )))
    }

    fn clock(&self) -> Option<&Arc<ServerClock>> {
        None
    }

    fn watcher(&self) -> Watcher {
        Watcher::default()
    }

    /// Whether this trial or another has used something of the whole server's.
    fn saw_server_wide_use(&self) -> bool {
        false
    }
}
