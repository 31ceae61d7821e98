//! From a scenario to what its trials are run with: its sandbox, its files and its databases.

use std::sync::Arc;

use atmostonce_model::words;
use atmostonce_sandbox::{Destination, Host};
use atmostonce_scenario::{HostPattern, Scenario, THIS_MACHINE};

use crate::config::TrialConfig;
use crate::migrate;
use crate::session::Session;
use crate::views::Views;

pub(crate) fn configure(
    session: &Arc<Session>,
    mut scenario: Scenario,
    notes: &mut Vec<String>,
) -> Result<TrialConfig, String> {
    scenario.hosts_mut().for_each(spell_as_the_sandbox_does);
    if session.options.no_sandbox {
        leave_sandbox(&mut scenario)?;
        let note = "There was no sandbox. What programs did around the links' variables was real, \
                    and was not seen.";
        notes.push(note.into());
    }
    crate::programs::refuse_unseen(&scenario)?;
    if let Some(sandbox) = &scenario.sandbox {
        let works = session
            .sandbox_works
            .get_or_init(atmostonce_sandbox::sandbox_works);
        works.clone().map_err(|why| {
            format!(
                "the sandbox cannot be set up here: {why}\n--no-sandbox runs programs unconfined, \
                 with links by variable alone"
            )
        })?;
        if !sandbox.allowed().is_empty() {
            let allowed = words::list(&Vec::from_iter(
                sandbox.allowed().iter().map(ToString::to_string),
            ));
            notes.push(format!(
                "What programs did with {allowed} was real, and was not seen."
            ));
        }
    }
    let views = Views::new(session, &scenario)
        .map_err(|error| format!("cannot make a view of the files: {error}"))?;
    let views = Arc::new(views);
    let scenario = Arc::new(scenario);
    let templates = migrate::templates(session, &scenario, &views);
    templates.prepare(&scenario)?;
    Ok(TrialConfig::new(session, &scenario, &views, templates))
}

/// A place has one name there: a socket's real path, or `localhost` for any name of this machine.
fn spell_as_the_sandbox_does(pattern: &mut HostPattern) {
    if pattern.host.starts_with('/') {
        pattern.host = Destination::unix(pattern.host.as_ref()).to_string();
    } else if Host::called(&pattern.host) == Host::ThisMachine {
        pattern.host = THIS_MACHINE.to_owned();
    }
}

/// A host that the scenario names would then be the real one, and get every fault's repeats.
fn leave_sandbox(scenario: &mut Scenario) -> Result<(), String> {
    let ignored = scenario
        .sandbox
        .take()
        .and_then(|sandbox| sandbox.ignore.first().cloned());
    let by_host = scenario.links.iter().flat_map(|link| &link.hosts);
    if let Some(host) = by_host.chain(&ignored).next() {
        return Err(format!(
            "with --no-sandbox, programs would really reach {host}; leave the flag out, or name \
             links by `env` alone"
        ));
    }
    if scenario.has_mocks() {
        return Err(
            "with --no-sandbox, a job's mocks cannot be seen; leave one of them out".into(),
        );
    }
    match scenario.folders.first() {
        Some((link, _)) => atmostonce_sandbox::tracing_works()
            .map_err(|why| format!("[files.{link}] cannot be watched here: {why}")),
        None => Ok(()),
    }
}
