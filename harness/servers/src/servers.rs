//! Where a run begins with this crate: it makes a template for each link.

use std::sync::Mutex;

use crate::engine::Spec;
use crate::error::Result;
use crate::fleet::{Fleet, Mode};
use crate::template::Template;
use crate::waiting::lock;

/// Starts each server when it is first needed. A server stops when this and all that came from it
/// are dropped.
pub struct Servers {
    /// It is locked while a template is built, since that may change its server.
    fleet: Mutex<Fleet>,
}

impl Servers {
    pub fn new(mode: Mode) -> Servers {
        let mut fleet = Fleet::default();
        fleet.mode = mode;
        Servers {
            fleet: Mutex::new(fleet),
        }
    }

    pub fn template(&self, spec: &Spec) -> Result<Template> {
        self.migrated_template(spec, |_| Ok(()))
    }

    /// Calls `migrate` once, after the schema is loaded, with the URL of the database that trials
    /// get copies of.
    pub fn migrated_template(
        &self,
        spec: &Spec,
        migrate: impl FnOnce(&str) -> Result<()>,
    ) -> Result<Template> {
        let mut fleet = lock(&self.fleet);
        let stock = spec.engine.stock(spec, &mut fleet, Box::new(migrate))?;
        Ok(Template {
            stock,
            turns: fleet.turns.clone(),
        })
    }

    /// What the user should be told about the servers that were chosen since the last call.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.fleet).notes)
    }
}
