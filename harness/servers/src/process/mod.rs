//! Finds, starts and kills the server of any engine, by what its `Product` declares.

#[cfg_attr(not(feature = "containers"), path = "no_container.rs")]
mod container;
mod handle;
mod installed;
mod native;
mod running;

#[cfg(feature = "containers")]
pub(crate) use container::remove as remove_container;
pub use container::{docker_version, has_image};
pub(crate) use installed::{find_program, is_executable, native_version};
pub(crate) use native::SavedData;
pub(crate) use running::{Running, Source};
