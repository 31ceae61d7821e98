//! Idle time is skipped, and timers stay true.

use std::time::Duration;

use atmostonce_sim::{Exit, Host, Sim};
use tokio::time::{Instant, sleep, timeout};

use crate::{CHARGE, MS, SECOND, assert_finds, at_charge, charge, charge_once, paying, record};

const LENGTHS: [Duration; 4] = [
    Duration::from_secs(60),
    Duration::from_millis(7),
    Duration::from_millis(999),
    Duration::from_secs(3600),
];

/// Sleeps in a spawned task, and fails unless each timer fires within `1 / parts` of its length.
async fn sleep_each(host: Host, parts: u32) -> Exit {
    let sleeping = tokio::spawn(async move {
        for length in LENGTHS {
            let before = Instant::now();
            let by_the_trial = host.elapsed();
            sleep(length).await;
            let slept = before.elapsed();
            let allowed = length..=length + length / parts;
            assert!(allowed.contains(&slept), "{length:?}: {slept:?}");
            assert_eq!(slept, host.elapsed() - by_the_trial);
        }
        host.effect("slept").await.unwrap();
    });
    sleeping.await.into()
}

#[test]
fn the_first_job_s_timers_are_exact_and_the_others_are_late_by_at_most_a_thirty_second() {
    let sim = Sim::new("timers")
        .job("first", |host| async move {
            tokio::join!(sleep_each(host, u32::MAX), sleep(7200 * SECOND)).0
        })
        .job("second", |host| async move {
            sleep(4321 * MS).await;
            sleep_each(host, 32).await
        });
    assert_eq!(record(&sim, &[]).count("slept"), 2);
}

#[test]
fn a_deadline_demands_a_timeout_and_is_not_missed_through_a_late_timer() {
    let sim = |patience: Duration| {
        paying()
            .job("leader", |_| async {
                sleep(600 * SECOND).await;
                ().into()
            })
            .job("job", move |host| async move {
                timeout(patience, charge_once(host))
                    .await
                    .unwrap_or(Exit::unknown("slow"))
            })
            .deadline(60 * SECOND)
            .faults(&["stall-reply"])
    };
    sim(60 * SECOND - MS).check();
    let plan = format!("stall-reply at job:{CHARGE} #1");
    assert_finds(&sim(65 * SECOND), "settles", &plan);
}

#[test]
fn a_job_that_never_ends_is_a_finding_with_or_without_a_timeout() {
    let sim = paying().faults(&["503"]).job("job", |host| async move {
        if charge(&host).await.is_err() {
            std::future::pending().await
        } else {
            Exit::done()
        }
    });
    assert_finds(&sim, "settles", &at_charge("503"));
    assert_finds(&sim.timeout(SECOND), "settles", &at_charge("503"));
}

#[test]
fn a_task_that_only_yields_does_not_stop_the_world() {
    let sim = paying().job("job", |host| async move {
        let charging = tokio::spawn(charge_once(host));
        while !charging.is_finished() {
            tokio::task::yield_now().await;
        }
        Exit::done()
    });
    assert_eq!(record(&sim, &[]).count("charge"), 1);
}

#[test]
fn time_waits_for_blocking_tasks() {
    let block = |host: Host| async move {
        for _ in 0..3 {
            tokio::task::spawn_blocking(|| std::thread::sleep(20 * MS))
                .await
                .unwrap();
            host.point("between").await.unwrap();
        }
        assert!(host.elapsed() < 10 * MS);
        host.effect("done").await.into()
    };
    let sim = Sim::new("blocking").job("a", block).job("b", block);
    assert_eq!(record(&sim, &[]).count("done"), 2);
}
