//! What every protocol shares: the injector that knows the plan, and what each fault does.

#[cfg(all(test, feature = "live"))]
pub(crate) mod bench;
pub(crate) mod carry;
pub(crate) mod control;
#[cfg(feature = "live")]
pub(crate) mod dialled;
pub(crate) mod digest;
#[cfg(feature = "live")]
pub mod front;
pub(crate) mod gate;
pub(crate) mod injector;
pub(crate) mod json_rpc;
pub(crate) mod lasting;
pub(crate) mod late;
pub(crate) mod operation;
#[cfg(feature = "live")]
pub mod program;
#[cfg(feature = "live")]
pub(crate) mod protocol;
#[cfg(feature = "live")]
pub(crate) mod recognition;
pub(crate) mod redact;
#[cfg(feature = "live")]
pub(crate) mod relay;
#[cfg(feature = "live")]
pub(crate) mod rewound;
pub mod routing;
pub(crate) mod spool;
pub(crate) mod stream;
#[cfg(feature = "live")]
pub mod table;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(feature = "live")]
pub mod tls;
