//! The Redis engine, which also takes Valkey.

mod keys;
mod pool;
mod product;

use std::sync::Arc;

use self::pool::{Pool, UsersServer};
use crate::engine::{Engine, Migrate, Spec};
use crate::error::Result;
use crate::fleet::Fleet;
use crate::product::Product;
use crate::stock::Stock;

pub(super) struct Redis;

impl Engine for Redis {
    fn product(&self) -> &'static Product {
        &product::PRODUCT
    }

    fn stock(&self, spec: &Spec, fleet: &mut Fleet, _: Migrate) -> Result<Arc<dyn Stock>> {
        if let Some(endpoint) = spec.users_server()? {
            return Ok(Arc::new(UsersServer(endpoint)));
        }
        let image = spec.image.as_deref();
        let is_fit = |pool: &Arc<Pool>| pool.skips == spec.skips;
        let start = |source: &_| Pool::start(source, spec.skips);
        Ok(fleet.provide(self.product(), image, is_fit, start)?)
    }
}
