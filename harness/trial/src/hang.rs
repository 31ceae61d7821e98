//! Tells when a job with no deadline will never end.

use std::collections::HashMap;
use std::future::pending;
use std::time::Duration;

use atmostonce_links::Injector;
use atmostonce_model::Event;

use crate::elapsed::{Elapsed, ExactPolls};
use crate::runtime::Runtime;
use crate::trial::Trial;

/// Counted from the end of the last fault, and beyond what the baseline took.
const HANG: Duration = Duration::from_secs(3600);

/// An operation that has come this often is a poll. Until then it is work, which strides would
/// disturb.
const RETRIES: u32 = 8;

/// Ends once no fault has been under way for long enough, and says how long that is.
pub(crate) async fn until_overdue<R: Runtime>(trial: &Trial<R>) -> Duration {
    let usual = trial.spec.baseline_length.get();
    let Some(usual) = usual.filter(|_| !trial.spec.is_baseline) else {
        return pending().await;
    };
    let injector = &trial.injector;
    loop {
        injector.until_no_fault().await;
        tokio::select! {
            biased;
            () = injector.next_fault() => {}
            () = wait_out(trial, *usual) => return HANG,
        }
    }
}

async fn wait_out<R: Runtime>(trial: &Trial<R>, usual: Elapsed) {
    let runtime = &trial.runtime;
    // More than in a stall: a loop that counts its sleeps, and is slowed, would pass for a hang.
    let exact = ExactPolls {
        time: usual.time + Duration::from_secs(400),
        turns: usual.turns + 4000,
        turns_of_sleeps: usual.turns + 10_000,
    };
    let end = runtime.now() + trial.injector.lasting_faults_left() + usual.time + HANG;
    let mut work = Work {
        seen: trial.injector.events().len(),
        counts: HashMap::new(),
    };
    loop {
        tokio::select! {
            biased;
            () = runtime.sleep_past_polls(end.saturating_sub(runtime.now()), exact) => return,
            // Where waits cost nothing there are no strides to put off.
            () = work.next(&trial.injector), if runtime.has_real_time() => {}
        }
    }
}

struct Work {
    seen: usize,
    /// By link and the operation's first word, since a poll may have a number in its name.
    counts: HashMap<(String, String), u32>,
}

impl Work {
    async fn next(&mut self, injector: &Injector) {
        let mut has_worked = false;
        while !has_worked {
            injector.until(|| injector.events().len() > self.seen).await;
            let events = injector.events();
            for visit in events[self.seen..].iter().filter_map(Event::visit) {
                let verb = visit.point.operation.split(' ').next().unwrap_or_default();
                let key = (visit.point.link.clone(), verb.to_owned());
                let count = self.counts.entry(key).or_default();
                *count += 1;
                has_worked |= *count <= RETRIES;
            }
            self.seen = events.len();
        }
    }
}
