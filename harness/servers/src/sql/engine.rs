//! Makes an engine of every SQL dialect.

use std::sync::Arc;

use url::Url;

use super::account;
use super::dialect::Dialect;
use super::instance::Instance;
use super::pool::Pool;
use super::schema::Schema;
use super::session::Session;
use crate::contents::Rows;
use crate::endpoint::Endpoint;
use crate::engine::{Engine, Migrate, Spec};
use crate::error::{Error, Result};
use crate::fleet::Fleet;
use crate::product::Product;
use crate::stock::Stock;
use crate::turns::Company;

impl Engine for Dialect {
    fn product(&self) -> &'static Product {
        self.product
    }

    fn stock(
        &'static self,
        spec: &Spec,
        fleet: &mut Fleet,
        migrate: Migrate,
    ) -> Result<Arc<dyn Stock>> {
        let schema = spec.schema.as_ref().map(|path| Schema::read(self, path));
        let schema = schema.transpose()?;
        let instance = match spec.users_server()? {
            Some(endpoint) => Arc::new(Instance::join(self, endpoint)?),
            None => fleet.provide(
                self.product,
                spec.image.as_deref(),
                |own: &Arc<Instance>| {
                    own.skips == spec.skips
                        && own.is_fit_for_another_template(Arc::strong_count(own) > 1)
                },
                |source| Instance::start(self, source, spec.skips),
            )?,
        };
        let _turn = fleet.turns.take(Company::Shared);
        let pool = Pool::new(instance, schema.as_ref(), migrate)?;
        fleet.notes.extend(pool.note.clone());
        Ok(Arc::new(pool))
    }

    fn query(&self, template: &Url, sql: &str) -> Result<Rows> {
        let address = template.socket_addrs(|| None).map_err(Error::new)?.pop();
        let endpoint = Endpoint {
            product: self.product,
            address: address.ok_or(Error::new("the URL has no address"))?,
            url: template.clone(),
        };
        let mut session = Session::new(self.connect, endpoint);
        let rows = session.run(sql);
        session.close();
        rows
    }

    fn remove_account(&self, server: &Endpoint, name: &str) -> Result<()> {
        account::remove(self, server, name)
    }
}
