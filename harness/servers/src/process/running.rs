//! A running server, native or in a container.

use std::path::PathBuf;
use std::sync::Arc;

use atmostonce_sandbox::{ServerClock, Timeouts};

use super::container;
use super::handle::Process;
use super::native::{Native, Recipe, SavedData};
use crate::endpoint::Endpoint;
use crate::error::{Error, Result, with_log};
use crate::private::random_word;
use crate::product::Product;
use crate::waiting::{START_LIMIT, poll};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Native(PathBuf),
    Image(String),
}

pub(crate) struct Running {
    pub endpoint: Endpoint,
    host: Host,
}

enum Host {
    Native(Box<Native>),
    Container(Box<dyn Process>),
}

impl Host {
    fn process(&self) -> &dyn Process {
        match self {
            Host::Native(native) => &**native,
            Host::Container(container) => &**container,
        }
    }
}

impl Running {
    /// The server keeps real time. It may not be ready yet.
    pub fn start(product: &'static Product, source: &Source) -> Result<Running> {
        Running::start_on_clock(product, source, None)
    }

    /// With `timeouts`, a native server gets a clock that trials can move.
    pub fn start_on_clock(
        product: &'static Product,
        source: &Source,
        timeouts: Option<Timeouts>,
    ) -> Result<Running> {
        tracing::info!(server = product.title, ?source, "starting a server");
        let password = random_word() + &random_word();
        let host = match source {
            Source::Native(program) => {
                let recipe = Recipe {
                    product,
                    program: program.clone(),
                    password: password.clone(),
                    timeouts,
                };
                Host::Native(Box::new(recipe.start()?))
            }
            Source::Image(image) => Host::Container(container::start(product, image, &password)?),
        };
        Running::new(product, host, &password)
    }

    pub fn start_from(saved: &SavedData) -> Result<Running> {
        let recipe = &saved.recipe;
        tracing::info!(server = recipe.product.title, "starting one more server");
        let host = Host::Native(Box::new(saved.start()?));
        Running::new(recipe.product, host, &recipe.password)
    }

    fn new(product: &'static Product, host: Host, password: &str) -> Result<Running> {
        Ok(Running {
            endpoint: Endpoint::own(product, host.process().port(), password)?,
            host,
        })
    }

    /// `None` if the server, which is ready, keeps real time.
    pub fn clock(&self) -> Option<&Arc<ServerClock>> {
        self.native()?.clock()
    }

    pub fn save(&self) -> Result<SavedData> {
        let native = self.native();
        native
            .ok_or(Error::new("a container cannot be copied"))?
            .save()
    }

    fn native(&self) -> Option<&Native> {
        match &self.host {
            Host::Native(native) => Some(native),
            Host::Container(_) => None,
        }
    }

    /// Tries `greet` until the server answers it.
    pub fn wait_for<T>(&self, mut greet: impl FnMut() -> Result<T>) -> Result<T> {
        let product = self.endpoint.product;
        let mut last = Err(Error::new("no answer"));
        poll(START_LIMIT, || {
            last = greet();
            if last.is_err() && self.host.process().has_ended() {
                return Err(self.with_log("could not start"));
            }
            Ok(last.is_ok())
        })?;
        tracing::debug!(server = product.title, ready = last.is_ok(), "waited");
        self.native().inspect(|native| native.note_ready());
        let limit = START_LIMIT.as_secs();
        last.map_err(|error| self.with_log(&format!("was not ready in {limit} s ({error})")))
    }

    pub fn kill_and_start(&self) -> Result<()> {
        tracing::info!(
            server = self.endpoint.product.title,
            "killing and restarting"
        );
        self.host.process().kill_and_start()
    }

    /// If the server has ended, that is the real cause of any error.
    pub fn explain(&self, error: Error) -> Error {
        match self.host.process().has_ended() {
            true => self.with_log("has stopped"),
            false => error,
        }
    }

    fn with_log(&self, what: &str) -> Error {
        with_log(
            &format!("{} {what}", self.endpoint.product),
            &self.host.process().log(),
        )
    }
}
