//! Stands for `container` in a build without it.

use super::handle::Process;
use crate::error::{Error, Result};
use crate::product::Product;

const WHY: &str = "this build has no container support: the cargo feature `containers` is off";

pub fn docker_version() -> Result<String> {
    Err(Error::new(WHY))
}

pub fn has_image(_: &str) -> bool {
    false
}

pub(super) fn start(_: &Product, _: &str, _: &str) -> Result<Box<dyn Process>> {
    Err(Error::new(WHY))
}
