//! Runs a link's `migrate` command, before there is any trial.

use std::io::{self, Seek};
use std::time::{Duration, Instant};

use atmostonce_model::words;
use atmostonce_sandbox::{Daemon, Exit, Launch, Port};

use crate::Session;
use crate::capture::{self, Captured};
use atmostonce_scenario::Command;
use atmostonce_scenario::Scenario;

const LIMIT: Duration = Duration::from_secs(600);

/// `own` is the link's variable and the template's URL.
pub(super) fn run(
    session: &Session,
    scenario: &Scenario,
    command: &Command,
    own: (&str, &str),
) -> Result<(), String> {
    let cannot = |error: io::Error| format!("`migrate` cannot start `{}`: {error}", command.0[0]);
    let dir = tempfile::Builder::new()
        .prefix("migrate-")
        .tempdir_in(session.scratch())
        .map_err(cannot)?;
    let mut log = tempfile::tempfile_in(session.scratch()).map_err(cannot)?;
    // The other links are not up yet, and their variables may name the real thing in the harness's
    // environment.
    let nowhere = Port::reserve().map_err(cannot)?;
    let mut env = session.env.clone();
    let dead_ends = scenario
        .links
        .iter()
        .filter_map(|link| link.variable(nowhere.number()));
    env.extend(dead_ends.map(|(name, url)| (name.into(), url.into())));
    env.extend([
        (own.0.into(), own.1.into()),
        ("TRIAL_DIR".into(), dir.path().into()),
    ]);
    let argv = command.0.iter().map(Into::into).collect();
    let launch = Launch {
        argv,
        env,
        dir: scenario.dir.clone(),
        ..Launch::default()
    };

    let (daemon, started) = (
        log.try_clone()
            .and_then(|log| Daemon::start(&launch, log))
            .map_err(cannot)?,
        Instant::now(),
    );
    while daemon.exit().is_none() && session.stop().is_none() && started.elapsed() < LIMIT {
        std::thread::sleep(Duration::from_millis(5));
    }
    let what = match daemon.exit() {
        Some(Exit::Code(0)) => return Ok(()),
        Some(Exit::Code(code)) => format!("failed (exit {code})"),
        Some(Exit::Signal(signal)) => format!("failed (signal {signal})"),
        None => format!("had not ended after {}", words::duration(started.elapsed())),
    };
    daemon.kill();
    let printed = log
        .rewind()
        .map(|()| Captured::read_blocking(log))
        .unwrap_or_default();
    Err(format!(
        "`migrate` {what}{}",
        capture::last_lines(&printed.shown(&scenario.redactor()))
    ))
}
