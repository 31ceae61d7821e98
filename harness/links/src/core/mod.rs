//! What every protocol shares: the injector that knows the plan, and what each fault does.

pub(crate) mod carry;
pub(crate) mod control;
pub(crate) mod gate;
pub(crate) mod injector;
pub(crate) mod late;
pub(crate) mod redact;
#[cfg(feature = "databases")]
pub(crate) mod relay;
pub(crate) mod spool;
pub(crate) mod stream;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod trouble;
