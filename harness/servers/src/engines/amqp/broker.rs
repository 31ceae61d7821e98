//! A broker takes seconds to start, so a run has one, and each trial gets a virtual host on it.
//! Exchanges, queues and messages all belong to a virtual host.

use std::sync::Arc;

use atmostonce_model::Collection;

use super::orders::{self, Order};
use super::product::PRODUCT;
use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};
use crate::private::random_word;
use crate::process::{Running, Source};
use crate::stock::{Loan, Stock};
use crate::turns::Company;

pub(super) struct Broker(Running);

/// Shared as it is: the harness changes nothing there.
pub(super) struct UsersBroker(pub Endpoint);

struct VirtualHost {
    endpoint: Endpoint,
    /// `None` if it is the user's.
    broker: Option<Arc<Broker>>,
}

impl Broker {
    pub fn start(source: &Source) -> Result<Broker> {
        let broker = Broker(Running::start(&PRODUCT, source)?);
        broker.wait_until_ready()?;
        Ok(broker)
    }

    fn wait_until_ready(&self) -> Result<()> {
        self.0.wait_for(|| self.give(Order::Nothing))
    }

    fn give(&self, order: Order) -> Result<()> {
        orders::give(&self.0.endpoint, order).context("cannot log in to RabbitMQ")
    }
}

impl Stock for Broker {
    fn lend(self: Arc<Self>, _: Company) -> Result<Box<dyn Loan>> {
        let name = format!("trial-{}", random_word());
        let added = self.give(Order::Add(&name));
        added.map_err(|error| self.0.explain(error))?;
        Ok(Box::new(VirtualHost {
            endpoint: self.0.endpoint.database(&name),
            broker: Some(self),
        }))
    }
}

impl Stock for UsersBroker {
    fn lend(self: Arc<Self>, _: Company) -> Result<Box<dyn Loan>> {
        Ok(Box::new(VirtualHost {
            endpoint: self.0.clone(),
            broker: None,
        }))
    }

    fn is_shared(&self) -> bool {
        true
    }
}

impl Loan for VirtualHost {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The link counts messages as they pass, since a queue forgets those that were consumed.
    fn contents(&self, _: &str, _: &dyn Fn(&str) -> bool) -> Result<Vec<Collection>> {
        Ok(Vec::new())
    }

    /// A broker has no locks for which one client could wait on another.
    fn is_stuck(&self) -> Result<bool> {
        Ok(false)
    }

    fn restart(&self) -> Result<()> {
        let Some(broker) = &self.broker else {
            return Err(Error::new("a broker of your own cannot be restarted"));
        };
        broker.0.kill_and_start()?;
        broker.wait_until_ready()
    }
}

impl Drop for VirtualHost {
    fn drop(&mut self) {
        if let Some(broker) = &self.broker {
            // One that stays behind is in nobody's way, and goes with the broker.
            let _ = broker.give(Order::Remove(self.endpoint.database_name()));
        }
    }
}
