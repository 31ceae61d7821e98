//! How long a stall lasts. It is there to fire the caller's timeout, so it must outlast one.

use std::time::Duration;

use atmostonce_links::StallEnd;

use crate::elapsed::{ExactPolls, SETTLED};
use crate::runtime::{RunHandle, Runtime};
use crate::spec::LONGEST_REAL_STALL;
use crate::trial::Trial;

/// Covers any timeout that is counted in sleeps of 100 ms, and one of 100 s in sleeps of 10 ms.
const EXACT_POLLS: ExactPolls = ExactPolls {
    time: Duration::from_secs(65),
    turns: 650,
    turns_of_sleeps: 10_000,
};
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Ends when a stall must, although its caller still waits. `length` is the plan's own.
pub(crate) async fn outwait<R: Runtime>(trial: &Trial<R>, length: Option<Duration>) -> StallEnd {
    let runtime = &trial.runtime;
    if let Some(length) = length {
        runtime.sleep_past_polls(length, EXACT_POLLS).await;
        return StallEnd::AsPlanned;
    }
    let _untimed = runtime.has_real_time().then(|| trial.timeout.stop());
    if !trial.spec.skips {
        return in_real_time(trial).await;
    }
    let stall = trial.spec.stall;
    tokio::select! {
        biased;
        () = runtime.sleep_past_polls(stall, EXACT_POLLS) => StallEnd::NoTimeout(stall),
        // A program that spins as it waits keeps the clock from jumping.
        () = runtime.timeout_sleep(LONGEST_REAL_STALL), if runtime.has_real_time() => {
            ended_first(LONGEST_REAL_STALL)
        }
    }
}

async fn in_real_time<R: Runtime>(trial: &Trial<R>) -> StallEnd {
    let _under_way = RealStall::begin(trial);
    let mut waited = trial.spec.stall;
    trial.runtime.sleep(waited).await;
    loop {
        if !may_time_out(trial).await {
            return StallEnd::NoTimeout(waited);
        }
        if waited >= trial.spec.longest_stall {
            return ended_first(waited);
        }
        trial.runtime.sleep(LOOK_EVERY).await;
        waited += LOOK_EVERY;
    }
}

fn ended_first(after: Duration) -> StallEnd {
    StallEnd::TooSoon {
        after,
        was_shortened: after < LONGEST_REAL_STALL,
    }
}

/// Any other program may be waiting for the caller, with a timeout of its own.
async fn may_time_out<R: Runtime>(trial: &Trial<R>) -> bool {
    let waiting = trial.runs_where(|each| !each.run.is_gone());
    let runs: Vec<_> = waiting.iter().map(|each| each.run.clone()).collect();
    trial.runtime.rest(&runs, SETTLED).await;
    runs.iter().any(|run| run.may_wake_by_itself())
}

/// While one lives, the trial does not begin to settle.
struct RealStall<'a, R: Runtime>(&'a Trial<R>);

impl<'a, R: Runtime> RealStall<'a, R> {
    fn begin(trial: &'a Trial<R>) -> Self {
        trial.real_stalls.update(|count| count + 1);
        RealStall(trial)
    }
}

impl<R: Runtime> Drop for RealStall<'_, R> {
    fn drop(&mut self) {
        self.0.real_stalls.update(|count| count - 1);
        self.0.changes.announce();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_was_shortened_only_if_it_ended_before_the_longest() {
        let is_shortened = |after| {
            matches!(
                ended_first(after),
                StallEnd::TooSoon {
                    was_shortened: true,
                    ..
                }
            )
        };
        assert!(is_shortened(LONGEST_REAL_STALL - LOOK_EVERY) && !is_shortened(LONGEST_REAL_STALL));
    }
}
