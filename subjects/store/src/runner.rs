//! Where transactions run.

use std::{any::Any, pin::Pin};

use crate::Error;

/// Whether a transaction may change anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// What a transaction's body returned. A runner can only pass it on or drop it.
pub struct Output(pub(crate) Box<dyn Any + Send>);

/// A whole transaction, from taking a connection to the commit. It does nothing until it is polled.
pub type Work = Pin<Box<dyn Future<Output = Result<Output, Error>> + Send>>;

/// Decides where and when each transaction runs: on a runtime of its own, under a meter, behind a
/// circuit breaker.
///
/// A runner that returns an error of its own must be truthful: [`Error::NotCommitted`] only if
/// `work` will never be polled, and otherwise [`Error::Unknown`].
pub trait Runner: Send + Sync + 'static {
    fn run(&self, name: &'static str, access: Access, work: Work) -> Work;
}

/// Runs each transaction in its caller's task.
pub(crate) struct InPlace;

impl Runner for InPlace {
    fn run(&self, _name: &'static str, _access: Access, work: Work) -> Work {
        work
    }
}
