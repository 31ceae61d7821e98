//! Tells when a job with no deadline will never end.

use std::future::pending;
use std::time::Duration;

use crate::elapsed::ExactPolls;
use crate::runtime::Runtime;
use crate::trial::Trial;

/// Counted from the end of the last fault, and beyond what the baseline took.
const HANG: Duration = Duration::from_secs(3600);

/// More than in a stall: a loop that counts its sleeps, and is slowed, would pass for a hang.
const EXACT_POLLS: ExactPolls = ExactPolls {
    time: Duration::from_secs(400),
    turns: 4000,
    most_turns: 10_000,
};

/// Ends once no fault has been under way for long enough, and says how long that is.
pub(crate) async fn until_overdue<R: Runtime>(trial: &Trial<R>) -> Duration {
    if trial.spec.is_baseline {
        return pending().await;
    }
    let injector = &trial.injector;
    let usual = trial
        .spec
        .baseline_length
        .get()
        .copied()
        .unwrap_or_default();
    loop {
        injector.until_no_fault().await;
        let length = injector.lasting_faults_left() + usual + HANG;
        tokio::select! {
            biased;
            () = injector.next_fault() => {}
            () = trial.runtime.sleep_past_polls(length, EXACT_POLLS) => return HANG,
        }
    }
}
