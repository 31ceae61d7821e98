//! Crashes, cancellations, services and second copies.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use atmostonce_sim::{Exit, Host, Listener, Sim, Stub};
use axum::Router;
use axum::routing::post;
use tokio::time::sleep;

use crate::{
    CHARGE, MS, SECOND, assert_finds, at_charge, charge, charge_once, charge_until_it_works, found,
    paying, provider, record,
};

/// Its state is one flag, which is not set at first.
fn with_a_flag() -> Sim<AtomicBool> {
    Sim::with_state("flag", async || AtomicBool::new(false))
}

/// Its background task writes to the state, with no help from the host, after a second.
fn with_a_background_task() -> Sim<AtomicBool> {
    with_a_flag()
        .job("job", |host| async move {
            let background = host.clone();
            let task = tokio::spawn(async move {
                sleep(SECOND).await;
                background.state().store(true, Relaxed);
            });
            host.point("working").await.unwrap();
            let _ = host.effect("foreground").await;
            task.await.into()
        })
        .job("bystander", |_| async {
            sleep(10 * SECOND).await;
            ().into()
        })
        .effects(async |written| vec!["background".into(); written.load(Relaxed).into()])
}

#[test]
fn a_crash_drops_the_tasks_that_a_host_spawned() {
    let sim = with_a_background_task();
    let trial = record(&sim, &["crash at job:script point working #1"]);
    assert_eq!(trial.count("foreground"), 0);
    assert_eq!(trial.count("background"), 0);
}

#[test]
fn a_cancellation_drops_only_the_job_s_own_future() {
    let sim = with_a_background_task();
    let trial = record(&sim, &["cancel at job:script point working #1"]);
    assert_eq!(trial.count("foreground"), 0);
    assert_eq!(trial.count("background"), 1);
}

#[test]
fn a_rerun_after_a_crash_is_caught_unless_the_intent_was_stored_first() {
    let sim = |guarded: bool| {
        with_a_flag()
            .stub("api", provider())
            .job("job", move |host| async move {
                if host.state().swap(true, Relaxed) && guarded {
                    Exit::unknown("tried")
                } else {
                    charge_once(host).await
                }
            })
            .rerun()
            .faults(&["crash", "crash-after"])
    };
    assert_finds(&sim(false), "at-most-once", &at_charge("crash-after"));
    sim(true).check();
}

#[test]
fn recovery_stops_after_its_attempts_and_the_next_job_waits_for_it() {
    let sim = Sim::new("attempts")
        .job("second", |host| async move {
            host.effect("second").await.into()
        })
        .after("first")
        .job("first", |_| async { Exit::unknown("never works") })
        .recover(|host| async move {
            host.point(&format!("run {}", host.run_number()))
                .await
                .unwrap();
            Exit::unknown("nor does this")
        })
        .attempts(3);
    let points = [
        "first:script point run 2 #1",
        "first:script point run 3 #1",
        "second:script effect second #1",
    ];
    assert_eq!(record(&sim, &[]).points(), points);
}

async fn shop(host: Host, listener: Listener) -> std::io::Result<()> {
    let failure = hyper::StatusCode::BAD_GATEWAY;
    let order = move || async move { charge(&host).await.map_err(|_| failure) };
    axum::serve(listener, Router::new().route("/orders", post(order))).await
}

fn ordering_twice() -> Sim {
    paying()
        .service("shop", shop)
        .job("job", |host| async move {
            let order = async || {
                let reply = host.http_client("shop").post("/orders", "{}").await;
                reply.is_ok_and(|it| it.status() == 200)
            };
            if order().await || order().await {
                Exit::done()
            } else {
                Exit::unknown("no order")
            }
        })
}

#[test]
fn an_axum_service_is_started_again_after_a_crash() {
    let fault = format!("crash-after at shop:{CHARGE} #1");
    let trial = record(&ordering_twice(), &[&fault]);
    assert_eq!(trial.count("charge"), 2);
    let starts = trial.events().iter().filter(|it| *it == "shop starts");
    assert_eq!(starts.count(), 2);
}

#[test]
fn a_cancelled_service_finishes_the_request_that_it_is_serving() {
    let trial = record(&ordering_twice(), &[&format!("cancel at shop:{CHARGE} #1")]);
    let points = ["job:shop POST /orders #1", &format!("shop:{CHARGE} #1")];
    assert_eq!(trial.points(), points);
    assert_eq!(trial.count("charge"), 1);
}

#[test]
fn a_late_request_has_time_to_finish_in_a_slow_service() {
    let sim = Sim::new("slow")
        .service("shop", |host, listener| {
            let slowly = move || async move {
                sleep(30 * SECOND).await;
                host.effect("order").await.unwrap();
            };
            axum::serve(listener, Router::new().route("/orders", post(slowly)))
        })
        .job("job", |host| async move {
            host.http_client("shop").post("/orders", "{}").await.into()
        });
    let trial = record(&sim, &["late at job:shop POST /orders #1"]);
    assert_eq!(trial.count("order"), 1);
}

#[test]
fn a_large_body_passes_whole_through_a_link_to_a_service_and_back() {
    let echo = Router::new().route("/echo", post(async |body: bytes::Bytes| body));
    let stub = Stub::new().effect("POST /echo", "echo");
    Sim::new("large")
        .service_behind("echo", stub, move |_, listener| {
            axum::serve(listener, echo.clone())
        })
        .job("job", |host| async move {
            let body: Vec<u8> = (0..1_000_000_u32).map(|at| (at % 251) as u8).collect();
            let reply = host.http_client("echo").post("/echo", body.clone()).await;
            reply.map(|reply| assert!(*reply.body() == body)).into()
        })
        .faults(&["cut-reply", "drop-idle"])
        .check();
}

/// Looks, charges, and only then notes that it has.
fn checking_first() -> Sim<AtomicBool> {
    with_a_flag()
        .stub("api", provider())
        .job("job", |host| async move {
            if host.state().load(Relaxed) {
                return Exit::done();
            }
            let charged = charge(&host).await;
            charged.map(|()| host.state().store(true, Relaxed)).into()
        })
}

#[test]
fn a_second_copy_exposes_a_check_that_takes_no_lock() {
    let sim = checking_first().overlap().faults(&["overlap"]);
    assert_finds(&sim, "at-most-once", &at_charge("overlap"));
}

#[test]
fn a_paused_job_goes_on_after_its_recovery_has_run() {
    let sim = checking_first().rerun().pause(20 * SECOND);
    assert_finds(&sim.faults(&["pause"]), "at-most-once", &at_charge("pause"));
}

#[test]
fn a_recovery_that_left_because_a_lease_was_held_runs_again_once_it_has_expired() {
    let sim = Sim::with_state("lease", async || AtomicU64::new(0))
        .stub("api", provider())
        .job("job", |host| async move {
            let now = host.elapsed().as_secs();
            if now < host.state().load(Relaxed) {
                return Exit::unknown("another run has the lease");
            }
            host.state().store(now + 10, Relaxed);
            charge_once(host).await
        })
        .rerun()
        .faults(&["pause"]);
    let expired = sim.clone().pause(20 * SECOND);
    assert_finds(&expired, "at-most-once", &at_charge("pause"));
    sim.pause(5 * SECOND).check();
}

#[test]
fn the_time_for_which_a_fault_holds_a_job_does_not_count_against_its_deadline() {
    let sim = |dawdling| {
        let job = move |host: Host| async move {
            let charged = charge(&host).await;
            if host.elapsed() > 10 * SECOND {
                sleep(dawdling).await;
            }
            Exit::from(charged)
        };
        paying()
            .job("job", job)
            .deadline(SECOND)
            .pause(20 * SECOND)
            .faults(&["pause"])
    };
    sim(900 * MS).check();
    assert_finds(&sim(1100 * MS), "settles", &at_charge("pause"));
}

#[test]
fn an_action_is_tried_before_every_point() {
    let sim = with_a_flag()
        .job("job", |host| async move {
            let _ = (host.point("a").await, host.point("b").await);
            if host.state().load(Relaxed) {
                Exit::done()
            } else {
                host.effect("send").await.into()
            }
        })
        .action("revoke", async |revoked| revoked.store(true, Relaxed))
        .faults(&["revoke"]);
    let outcome = sim.run();
    assert_eq!(
        found(&outcome),
        ["no-false-success with revoke at script point a #1"]
    );
    let also = "Also at script point b #1.";
    assert!(outcome.to_string().contains(also), "{outcome}");
}

#[test]
fn work_that_a_service_does_after_its_reply_is_seen_unless_linger_cuts_it_off() {
    let sim = Sim::new("queue")
        .service("queue", |host, _listener| async move {
            sleep(500 * MS).await;
            charge_until_it_works(host).await;
            std::future::pending::<()>().await;
        })
        .stub("api", provider())
        .job("job", |_| async { Exit::done() });
    let charges = |sim: &Sim| record(sim, &[]).count("charge");
    assert_eq!(charges(&sim), 1);
    assert_eq!(charges(&sim.clone().linger(SECOND)), 1);
    assert_eq!(charges(&sim.linger(MS)), 0);
}

#[test]
fn a_second_copy_that_sleeps_before_it_looks_is_not_taken_for_blocked() {
    let sim = with_a_flag()
        .job("job", |host| async move {
            sleep(2 * SECOND).await;
            if !host.state().load(Relaxed) {
                _ = host.effect("mail").await;
                host.state().store(true, Relaxed);
            }
            Exit::done()
        })
        .overlap()
        .faults(&["overlap"]);
    assert_finds(&sim, "at-most-once", "overlap at script effect mail #1");
}
