//! Runs the baseline, and settles from it how the other trials are run.

use std::ops::ControlFlow;
use std::time::Duration;

use atmostonce_model::{Plan, Trace};

use crate::world::{Live, Rig};
use crate::{ClockChoice, pool};

/// The default timeout, unless ten times the baseline is longer.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn baseline(live: &mut Live) -> Result<[Trace; 2], String> {
    if live.rig.scenario.clock == ClockChoice::Skip {
        return Err("this build has no skipping clock; use --clock real".to_owned());
    }
    let traces = twice(&live.rig)?;
    live.rig.timeout = traces.iter().map(|trace| trace.took * 10).fold(TIMEOUT, Duration::max);
    Ok(traces)
}

/// The second run does not start until the first has ended. If the program keeps state outside its trial, the two
/// then differ every time and say so, where a race would do so only now and then.
fn twice(rig: &Rig) -> Result<[Trace; 2], String> {
    let first = once(rig)?;
    let is_hopeless = first.events.iter().any(|event| {
        matches!(
            event,
            atmostonce_model::Event::Error(_) | atmostonce_model::Event::TimedOut { set_by_user: false, .. }
        )
    });
    let second = if is_hopeless { first.clone() } else { once(rig)? };
    Ok([first, second])
}

fn once(rig: &Rig) -> Result<Trace, String> {
    let mut result = None;
    pool::run(rig, &[Plan::default()], &mut |_, trace| {
        result = Some(trace);
        ControlFlow::Continue(())
    });
    result.ok_or_else(|| "the baseline was stopped".to_owned())
}
