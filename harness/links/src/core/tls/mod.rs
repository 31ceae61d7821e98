//! TLS on both sides of a link. The run's [`Authority`] vouches for whatever host a client asks
//! for, and [`trust`] has programs believe it. Protocols see only a plain
//! [`Stream`](crate::Stream).

mod accept;
mod authority;
mod crypto;
mod encrypted;
mod key_store;
#[cfg(test)]
pub(crate) mod tests;
pub mod trust;
mod unverified;
mod upstream;

pub use self::accept::{Acceptor, Secured, TlsError};
pub use self::authority::Authority;
pub(crate) use self::unverified::connect_unverified;
pub use self::upstream::connect;
