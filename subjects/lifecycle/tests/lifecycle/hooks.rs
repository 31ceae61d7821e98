use std::{future::pending, time::Duration};

use subject_lifecycle::{Context, Ending, Fault, Hook, Host, Limits, Plugin, Problem};
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    time::{Instant, sleep, timeout},
};

use crate::agent;

struct Cleanup<F>(F);

impl<F: Fn() -> Hook + Send + Sync + 'static> Plugin for Cleanup<F> {
    fn cleanup(&self, _run: String) -> Hook {
        self.0()
    }
}

/// Its hooks sleep for a day, and hold a sender for as long as they live.
struct Sleeper(UnboundedSender<()>);

impl Sleeper {
    fn sleep(&self) -> Hook {
        let alive = self.0.clone();
        Box::pin(async move {
            sleep(Duration::from_secs(24 * 60 * 60)).await;
            drop(alive);
            Ok(())
        })
    }
}

impl Plugin for Sleeper {
    fn attempted(&self, _context: Context, _output: String) -> Hook {
        self.sleep()
    }

    fn ended(&self, _context: Context, _ending: Ending) -> Hook {
        self.sleep()
    }
}

#[tokio::test(start_paused = true)]
async fn cleanup_hooks_that_hang_or_panic_are_cut_off_and_the_others_still_run() {
    let (cleaned, mut cleanups) = unbounded_channel();
    let tidy = move || -> Hook {
        let cleaned = cleaned.clone();
        Box::pin(async move { cleaned.send(()).map_err(|_| subject_lifecycle::Failed) })
    };
    let host = Host::new()
        .plugin("hangs", Cleanup(|| -> Hook { Box::pin(pending()) }))
        .plugin("hangs too", Cleanup(|| -> Hook { Box::pin(pending()) }))
        .plugin(
            "panics at once",
            Cleanup(|| -> Hook { panic!("on purpose") }),
        )
        .plugin(
            "panics later",
            Cleanup(|| -> Hook { Box::pin(async { panic!("on purpose") }) }),
        )
        .plugin("tidy", Cleanup(tidy));

    let start = Instant::now();
    let report = timeout(Duration::from_secs(3600), host.run("run", agent))
        .await
        .unwrap()
        .unwrap();

    assert_eq!(start.elapsed(), Limits::default().hook);
    assert_eq!(cleanups.try_recv(), Ok(()));
    let faults: Vec<_> = report
        .problems
        .iter()
        .map(|problem| problem.fault)
        .collect();
    assert_eq!(
        faults,
        [
            Fault::TimedOut,
            Fault::TimedOut,
            Fault::Panicked,
            Fault::Panicked
        ]
    );
    assert_eq!(report.ending, Ending::Finished { output: "1".into() });
}

#[tokio::test(start_paused = true)]
async fn no_hook_job_or_timer_outlives_its_host() {
    let (alive, mut all_gone) = unbounded_channel();
    let job = Sleeper(alive.clone()).sleep();
    let host = Host::new().plugin("sleeper", Sleeper(alive));
    host.scheduler().schedule(
        "nightly",
        async { job.await.unwrap() },
        Box::pin(async { Ok(()) }),
    );
    host.run("run", agent).await.unwrap();

    let start = Instant::now();
    drop(host);
    assert_eq!(all_gone.recv().await, None);
    assert_eq!(start.elapsed(), Duration::ZERO);
}

/// Takes a second over each output, and then passes it on.
struct Indexer(UnboundedSender<String>);

impl Plugin for Indexer {
    fn attempted(&self, _context: Context, output: String) -> Hook {
        let indexed = self.0.clone();
        Box::pin(async move {
            sleep(Duration::from_secs(1)).await;
            indexed.send(output).map_err(|_| subject_lifecycle::Failed)
        })
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempted_hook_holds_nothing_up_and_goes_on_through_later_runs() {
    let (indexed, mut outputs) = unbounded_channel();
    let host = Host::new().plugin("indexer", Indexer(indexed));
    let start = Instant::now();
    for id in ["a", "b"] {
        host.run(id, agent).await.unwrap();
    }
    assert_eq!(start.elapsed(), Duration::ZERO);
    for _ in 0..2 {
        assert_eq!(
            timeout(Limits::default().background, outputs.recv()).await,
            Ok(Some("1".into()))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_finished_job_is_cleaned_up_at_the_end_of_a_run_and_a_failed_cleanup_is_reported() {
    let host = Host::new();
    host.scheduler().schedule(
        "sync",
        async {},
        Box::pin(async { Err(subject_lifecycle::Failed) }),
    );
    sleep(Duration::from_secs(1)).await;
    let problems = host.run("run", agent).await.unwrap().problems;
    assert_eq!(
        problems,
        [Problem {
            name: "sync".into(),
            hook: "job-cleanup",
            fault: Fault::Failed
        }]
    );
    assert!(host.scheduler().jobs().is_empty());
}
