//! A running server, native or in a container.

use std::path::PathBuf;

use super::handle::Process;
use super::{container, native};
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
    process: Box<dyn Process>,
}

impl Running {
    /// The server may not be ready yet.
    pub fn start(product: &'static Product, source: &Source) -> Result<Running> {
        tracing::info!(server = product.title, ?source, "starting a server");
        let password = random_word() + &random_word();
        let process = match source {
            Source::Native(program) => native::start(product, program, &password)?,
            Source::Image(image) => container::start(product, image, &password)?,
        };
        Ok(Running {
            endpoint: Endpoint::own(product, process.port(), &password)?,
            process,
        })
    }

    /// Tries `greet` until the server answers it.
    pub fn wait_for<T>(&self, mut greet: impl FnMut() -> Result<T>) -> Result<T> {
        let product = self.endpoint.product;
        let mut last = Err(Error::new("no answer"));
        poll(START_LIMIT, || {
            last = greet();
            if last.is_err() && self.process.has_ended() {
                return Err(self.with_log("could not start"));
            }
            Ok(last.is_ok())
        })?;
        tracing::debug!(server = product.title, ready = last.is_ok(), "waited");
        let limit = START_LIMIT.as_secs();
        last.map_err(|error| self.with_log(&format!("was not ready in {limit} s ({error})")))
    }

    pub fn kill_and_start(&self) -> Result<()> {
        tracing::info!(
            server = self.endpoint.product.title,
            "killing and restarting"
        );
        self.process.kill_and_start()
    }

    /// If the server has ended, that is the real cause of any error.
    pub fn explain(&self, error: Error) -> Error {
        match self.process.has_ended() {
            true => self.with_log("has stopped"),
            false => error,
        }
    }

    fn with_log(&self, what: &str) -> Error {
        with_log(
            &format!("{} {what}", self.endpoint.product),
            &self.process.log(),
        )
    }
}
