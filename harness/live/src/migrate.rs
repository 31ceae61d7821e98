//! Makes the database that a link's trials get copies of. Its `migrate` command is the set-up of a
//! trial with no jobs, so it is in the same sandbox as every other command.

use std::sync::Arc;
use std::time::Duration;

use atmostonce_model::{Event, Plan};
use atmostonce_scenario::{ClockChoice, Command, Link, Scenario};
use atmostonce_servers::{self as servers, Spec, Template};

use crate::config::TrialConfig;
use crate::databases::{Migration, Templates};
use crate::pool;
use crate::session::Session;
use crate::views::Views;

const LIMIT: Duration = Duration::from_secs(600);

/// Templates that are built when they are first asked for.
pub(crate) fn templates(
    session: &Arc<Session>,
    scenario: &Arc<Scenario>,
    views: &Arc<Views>,
) -> Templates {
    let idle = TrialConfig::new(session, scenario, views, Templates::of_migration(None));
    Templates::new(move |link| {
        build(&idle, link).map_err(|error| format!("link `{}`: {error}", link.name))
    })
}

fn build(config: &TrialConfig, link: &Link) -> Result<Template, servers::Error> {
    let no_server = || servers::Error::new(format!("there is no server for {}", link.about.title));
    let server = link.managed().ok_or_else(no_server)?;
    let spec = Spec {
        engine: servers::engine(link.about.table).ok_or_else(no_server)?,
        schema: server.schema.clone(),
        url: server.url.clone(),
        allow_remote: config.session.options.allow_remote,
        image: server.image.clone(),
        skips: config.scenario.clock != ClockChoice::Real,
    };
    config
        .session
        .servers
        .migrated_template(&spec, |url| match &server.migrate {
            Some(command) => {
                run(config, link, spec.engine, command, url).map_err(servers::Error::new)
            }
            None => Ok(()),
        })
}

fn run(
    config: &TrialConfig,
    link: &Link,
    engine: &'static dyn servers::Engine,
    command: &Command,
    url: &str,
) -> Result<(), String> {
    let migration = Migration {
        link: link.name.clone(),
        engine,
        url: url
            .parse()
            .map_err(|error| format!("its URL cannot be read: {error}"))?,
    };
    let config = TrialConfig {
        scenario: Arc::new(config.scenario.only_setting_up(link, command)),
        templates: Arc::new(Templates::of_migration(Some(migration))),
        discoveries: Arc::default(),
        timeout: LIMIT,
        ..config.clone()
    };
    let ran = pool::run_one(&config, Plan::default()).ok_or("`migrate` was stopped")?;
    for event in ran.trace.events {
        if let Event::Error(why) = event {
            return Err(why);
        }
    }
    ran.view
        .into_iter()
        .for_each(|view| config.views.keep(view));
    Ok(())
}
