//! A job's runs, and the readings between them.

use atmostonce_links::protocols::script::Phase;
use atmostonce_model::Cause;

use super::*;
use crate::running::Running;
use crate::{Elapsed, JobSpec};

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_reading_follows_each_run_unless_the_trials_last_would_find_the_same() {
    for (jobs, first_code, readings) in [(&["a"][..], 0, 1), (&["a"], 1, 2), (&["a", "b"], 0, 3)] {
        let spec = TrialSpec {
            jobs: jobs.iter().map(|name| job(name)).collect(),
            observers: Observers {
                effects: true,
                ..Observers::default()
            },
            ..spec()
        };
        let program = async move |it: Process| if it.role == Role::Job { first_code } else { 0 };
        let events = trial(spec, "", program).await;
        assert_eq!(
            count(&events, |it| matches!(it, Event::Observed(_))),
            readings
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_process_that_outlives_its_job_is_a_leak_unless_it_is_on_its_way_out() {
    for (life, leaked) in [(SECOND / 10, &[][..]), (SECOND, &["leftover"])] {
        let events = trial(spec(), "", async move |it| {
            it.leave(life);
            0
        });
        let leaks = events.await.into_iter().flat_map(|event| match event {
            Event::Leaked { programs, .. } => programs,
            _ => Vec::new(),
        });
        assert_eq!(Vec::from_iter(leaks), leaked);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn what_a_jobs_own_set_up_has_left_is_read_when_its_test_begins() {
    use Phase::{Setup, Test};
    for (phases, seedings) in [
        (&[Test][..], 1),
        (&[Setup, Test], 2),
        (&[Setup, Test, Setup, Test], 2),
    ] {
        let phases = phases.to_vec();
        let events = trial(spec(), "", async move |it| {
            for phase in &phases {
                it.enter(*phase).await;
            }
            0
        });
        assert_eq!(
            count(&events.await, |it| matches!(it, Event::Seeded(_))),
            seedings
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_job_that_never_ends_hangs_and_its_plain_sleeps_stay_exact_the_longest() {
    let spec = spec();
    spec.baseline_length.set(Elapsed::default()).unwrap();
    let outside = Rc::<Outside>::default();
    let events = outside
        .trial(spec, "", async |_| std::future::pending().await)
        .await;
    assert_eq!(
        count(&events, |it| matches!(
            it,
            Event::Ended {
                cause: Cause::Hung(_),
                ..
            }
        )),
        1
    );
    let exact = outside.exact_polls.get().unwrap();
    assert!(0 < exact.turns && exact.turns < exact.turns_of_sleeps);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_recovery_that_left_during_a_pause_is_followed_by_another_if_attempts_allow() {
    for (attempts, recoveries) in [(2, 1), (3, 2)] {
        let spec = TrialSpec {
            jobs: vec![JobSpec {
                attempts,
                ..job("job")
            }],
            ..spec()
        };
        let events = trial(spec, "pause at api PUT #1", async |it| {
            i32::from(!it.call("PUT").await)
        })
        .await;
        assert_eq!(
            count(&events, |it| matches!(
                it,
                Event::Started {
                    role: Role::Recovery,
                    ..
                }
            )),
            recoveries
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_held_run_waits_for_a_copy_that_is_at_work_and_not_for_one_that_sleeps() {
    for (is_busy, first_to_end) in [(true, Role::Copy), (false, Role::Job)] {
        let events = trial(spec(), "overlap at api PUT #1", async move |it| {
            if it.role == Role::Copy {
                it.call("GET").await;
                sleep(SECOND).await;
                it.run.is_busy.set(is_busy);
                sleep(10 * SECOND).await;
            } else {
                sleep(SECOND).await;
                it.call("PUT").await;
            }
            0
        });
        let first = events.await.into_iter().find_map(|event| match event {
            Event::Ended { role, .. } => Some(role),
            _ => None,
        });
        assert_eq!(first, Some(first_to_end));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_runs_own_time_leaves_out_once_the_time_that_two_faults_held_it() {
    let running = Running::new(&World::idle(), Rc::default(), "job", Role::Job, 0);
    sleep(SECOND).await;
    tokio::join!(
        running.holding(sleep(5 * SECOND)),
        running.holding(sleep(9 * SECOND))
    );
    sleep(10 * SECOND).await;
    assert_eq!(running.own_time(), 11 * SECOND);
}
