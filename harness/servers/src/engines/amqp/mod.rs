//! The AMQP engine: RabbitMQ.

mod broker;
mod orders;
mod product;

use std::sync::Arc;

use self::broker::{Broker, UsersBroker};
use crate::engine::{Engine, Migrate, Spec};
use crate::error::Result;
use crate::fleet::Fleet;
use crate::process::find_program;
use crate::product::Product;
use crate::stock::Stock;

pub(super) struct RabbitMq;

impl Engine for RabbitMq {
    fn product(&self) -> &'static Product {
        &product::PRODUCT
    }

    fn stock(&self, spec: &Spec, fleet: &mut Fleet, _: Migrate) -> Result<Arc<dyn Stock>> {
        if let Some(endpoint) = spec.users_server()? {
            return Ok(Arc::new(UsersBroker(endpoint)));
        }
        let image = spec.image.as_deref();
        Ok(fleet.provide(self.product(), image, |_| true, Broker::start)?)
    }

    /// The server takes `--version` for an order to start, and `rabbitmqctl` leaves epmd running.
    fn native_version(&self) -> Result<String> {
        let program = find_program(self.product())?;
        let version = product::installed_version(&program);
        let version = version.as_deref().unwrap_or("an unknown version");
        Ok(format!("{version} at {}", program.display()))
    }
}
