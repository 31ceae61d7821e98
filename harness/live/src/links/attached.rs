//! The links that one trial has, each with its protocol's state: those of the scenario from the
//! start, and automatic ones from their first use.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use atmostonce_links::table::Context;
use atmostonce_links::{About, Dialled, Handler, Injector, LocalFuture};
use atmostonce_sandbox::Network;
use atmostonce_scenario::{Link, Scenario};
use atmostonce_trial::Timeout;

use super::KeptPorts;
use super::mocks::{Listening, Mocks};
use super::services::ServiceAddresses;
use crate::clock::Clock;
use crate::config::TrialConfig;
use crate::databases::Databases;

/// What links need of their trial.
pub(crate) struct Surroundings {
    pub config: TrialConfig,
    pub injector: Rc<Injector>,
    pub timeout: Rc<Timeout>,
    pub clock: Rc<Clock>,
    pub network: Option<Network>,
    pub databases: Rc<Databases>,
    pub services: Rc<ServiceAddresses>,
    pub kept_ports: Option<Arc<KeptPorts>>,
    /// Ends once the trial's programs have nothing to do.
    pub until_asleep: Box<dyn Fn() -> LocalFuture<'static>>,
    pub listening_on: Box<dyn Fn(u16) -> Option<Listening>>,
    /// Called before anything is read from a program's connection.
    pub on_connection: Box<dyn Fn()>,
}

type Served = (Rc<Link>, Rc<dyn Handler>);

pub(super) struct Attached {
    pub around: Surroundings,
    pub mocks: Mocks,
    links: RefCell<Vec<Served>>,
    /// Held while a database is being fetched, so that a link gets only one.
    attaching: tokio::sync::Mutex<()>,
}

impl Attached {
    pub fn new(around: Surroundings) -> Attached {
        let scenario = &around.config.scenario;
        let links = scenario
            .links
            .iter()
            .map(|link| start(link.clone(), scenario));
        Attached {
            links: RefCell::new(links.collect()),
            attaching: Default::default(),
            mocks: Mocks::default(),
            around,
        }
    }

    pub fn scenario(&self) -> &Scenario {
        &self.around.config.scenario
    }

    pub fn named(&self, name: &str) -> Option<Served> {
        self.links
            .borrow()
            .iter()
            .find(|(link, _)| link.name == name)
            .cloned()
    }

    /// The automatic link for this place. `None` if there can be none just now.
    pub async fn automatic(
        &self,
        about: About,
        dialled: &Dialled,
        is_secured: bool,
    ) -> Result<Option<Served>, String> {
        let Surroundings {
            config, databases, ..
        } = &self.around;
        let scenario = self.scenario();
        let Some(sandbox) = &scenario.sandbox else {
            return Ok(None);
        };
        let context = Context {
            dir: &scenario.dir,
            services: Vec::new(),
            allow_remote: config.session.options.allow_remote,
            stands_in_for: Some((dialled, is_secured)),
        };
        let link = config
            .discoveries
            .link_for(scenario, &sandbox.automatic, about, &context)?;
        if let Some(migrated) = databases
            .migrated_link()
            .filter(|_| link.managed().is_some())
        {
            // A migration tool has settings of its own, and may know its database by another name.
            return Ok(self
                .named(migrated)
                .filter(|(own, _)| own.about.table == about.table));
        }
        let _turn = self.attaching.lock().await;
        if self.named(&link.name).is_none() {
            if link.managed().is_some() {
                let _untimed = self.around.timeout.stop();
                let _not_idle = self.around.clock.hold();
                databases.add(&config.templates, &link).await?;
                self.around.clock.lead(databases.clock(&link.name));
                self.around.injector.note(format!(
                    "`{}` is used only under a fault, so what was written there is not judged.",
                    link.name
                ));
            }
            self.links.borrow_mut().push(start(link.clone(), scenario));
        }
        Ok(self.named(&link.name))
    }
}

fn start(link: Link, scenario: &Scenario) -> Served {
    let handler = (link.spec.start)(scenario.counted);
    (Rc::new(link), handler)
}
