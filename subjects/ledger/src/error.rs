//! Why the ledger did not do what it was asked. Like diagnostics, errors repeat nothing that they
//! were given.

use crate::{Diagnostic, Stage};

/// After any of these, this operation has dispatched nothing. An earlier one with the same id may
/// have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the store failed ({0}); it is safe to ask again with the same id")]
    Store(Diagnostic),
    #[error("nothing was sent ({0}), and the id is still free")]
    NotSent(Diagnostic),
    #[error("this id belongs to a call with other arguments; give a new call a new id")]
    Conflict,
    #[error(
        "this id belongs to a call that an earlier version sent with its numbers rounded; \
         see what the provider got before you give this one a new id"
    )]
    Rounded,
    #[error("no call has this id")]
    NoSuchCall,
    #[error("the stored call is damaged or does not match its digest; restore it from a backup")]
    Corrupt,
    #[error("the call is settled already, and cannot be resolved again")]
    Settled,
    #[error("the call may still be in flight; resolve it after its deadline")]
    InFlight,
}

impl Error {
    pub(crate) fn at(stage: Stage) -> impl FnOnce(subject_store::Error) -> Self {
        move |cause| Self::Store(stage.failed(cause))
    }
}

/// Input that cannot be used, and what to give in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) &'static str);
