//! A kind of server, and what a caller asks of one.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use url::Url;

use crate::contents::Rows;
use crate::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::fleet::Fleet;
use crate::process;
use crate::product::Product;
use crate::stock::Stock;

/// It is called once, with the URL of the database that trials get copies of.
pub(crate) type Migrate<'a> = Box<dyn FnOnce(&str) -> Result<()> + 'a>;

/// It is displayed as its title in messages.
pub trait Engine: Sync {
    /// How its servers are found and started.
    fn product(&self) -> &'static Product;

    /// Prepares what a link's trials start from, on the user's server or on one of the fleet's.
    fn stock(
        &'static self,
        spec: &Spec,
        fleet: &mut Fleet,
        migrate: Migrate,
    ) -> Result<Arc<dyn Stock>>;

    /// Runs SQL in the database whose URL `migrate` was given.
    fn query(&self, _template: &Url, _sql: &str) -> Result<Rows> {
        Err(Error::new(format!("{} takes no SQL", self.product())))
    }

    /// Removes an account that a killed run has left on a user's server.
    fn remove_account(&self, _server: &Endpoint, _name: &str) -> Result<()> {
        Ok(())
    }

    /// The name of its table in a scenario.
    fn name(&self) -> &'static str {
        self.product().name
    }

    /// The image that a scenario gets if it names none.
    fn image(&self) -> String {
        self.product().default_image()
    }

    /// The version and path of the server that native mode would start.
    fn native_version(&self) -> Result<String> {
        process::native_version(self.product())
    }
}

impl fmt::Display for dyn Engine + '_ {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.product().fmt(f)
    }
}

/// The database that each trial starts with.
#[derive(Clone)]
pub struct Spec {
    pub engine: &'static dyn Engine,
    /// A SQL file.
    pub schema: Option<PathBuf>,
    /// A server of the user's.
    pub url: Option<String>,
    /// Whether `url` may name another machine.
    pub allow_remote: bool,
    pub image: Option<String>,
    /// Whether trials may skip time, so that a server which can follow their clocks should.
    pub skips: bool,
}

impl Spec {
    pub fn new(engine: &'static dyn Engine) -> Spec {
        Spec {
            engine,
            schema: None,
            url: None,
            allow_remote: false,
            image: None,
            skips: false,
        }
    }

    pub(crate) fn users_server(&self) -> Result<Option<Endpoint>> {
        let find = |url| Endpoint::find(self.engine.product(), url, self.allow_remote);
        self.url.as_deref().map(find).transpose()
    }
}
