//! Each check has a program that fails it, and a twin that holds.

use std::sync::Mutex;

use atmostonce_sim::{Case, Claim, Exit, Sim, Stub, Verdict};

use crate::{CHARGE, charge, charge_once, charge_until_it_works, found, provider};

fn retrying() -> Sim {
    Sim::new("retry")
        .stub("api", provider())
        .job("job", charge_until_it_works)
}

#[test]
fn a_failure_prints_its_timeline_and_the_command_that_replays_it() {
    let panic = std::panic::catch_unwind(|| retrying().check()).unwrap_err();
    let text = panic.downcast_ref::<String>().unwrap();
    for expected in [
        "FAIL  drop-reply at api POST /v1/charges #1",
        "job -> api  POST /v1/charges #1   effect 1, reply dropped",
        "job -> api  POST /v1/charges #2   effect 2, 200",
    ] {
        assert!(text.contains(expected), "{text}");
    }
    assert_eq!(
        (
            text.matches("Replay: atmostonce replay ").count(),
            text.contains('\u{1b}')
        ),
        (1, false)
    );
}

#[test]
fn the_replay_file_names_the_test_the_plan_and_the_seed() {
    let finding = retrying().seeds([7]).run().findings().remove(0);
    let saved: serde_json::Value =
        serde_json::from_slice(&std::fs::read(finding.replay.unwrap()).unwrap()).unwrap();
    let test = "checks::the_replay_file_names_the_test_the_plan_and_the_seed";
    let source = serde_json::json!({
        "package": "atmostonce-sim", "target": "sim", "test": test, "search": 1, "seed": 7
    });
    assert_eq!(
        (&saved["source"]["simulation"], &saved["faults"][0]),
        (&source, &finding.plan.faults()[0].as_str().into())
    );
}

#[test]
fn a_stub_with_no_routes_counts_each_post_that_is_not_harmless() {
    let sim = |stub| {
        Sim::new("bare")
            .stub("api", stub)
            .job("job", charge_until_it_works)
            .run()
            .verdict()
    };
    assert_eq!(
        [
            sim(Stub::new()),
            sim(Stub::new().harmless("POST /v1/charges"))
        ],
        [Verdict::Fails, Verdict::Error]
    );
}

#[test]
fn an_exit_is_a_claim() {
    let sim = |on_error: fn(String) -> Exit| {
        let job =
            move |host| async move { charge(&host).await.map_or_else(on_error, |()| Exit::done()) };
        found(
            &Sim::new("exit")
                .stub("api", provider())
                .job("job", job)
                .run(),
        )
    };
    assert_eq!(
        sim(|_| Exit::done()),
        [format!("no-false-success with drop-request at {CHARGE} #1")]
    );
    assert_eq!(
        sim(Exit::failed),
        [format!("no-false-failure with drop-reply at {CHARGE} #1")]
    );
    assert_eq!(sim(Exit::unknown), [""; 0]);
}

#[test]
fn a_stated_claim_is_judged_when_it_is_made() {
    let sim = |early: bool| {
        Sim::new("stated")
            .stub("api", provider())
            .job("job", move |host| async move {
                host.claim("charge", if early { Claim::Done } else { Claim::Unknown })
                    .await;
                charge_once(host).await
            })
    };
    assert_eq!(found(&sim(true).run()), ["no-false-success with "]);
    sim(false).check();
}

#[test]
fn a_claim_that_was_stored_too_soon_is_seen_after_a_crash() {
    let sim = |early: bool| {
        Sim::with_state("stored", async || Mutex::new(Claim::Unknown))
            .stub("api", provider())
            .job("job", move |host| async move {
                let store = |claim| *host.state().lock().unwrap() = claim;
                store(if early { Claim::Done } else { Claim::Unknown });
                charge(&host).await.map(|()| store(Claim::Done)).into()
            })
            .claims(async |stored| vec![("charge".into(), *stored.lock().unwrap())])
            .faults(&["crash"])
    };
    assert_eq!(
        found(&sim(true).run()),
        [format!("no-false-success with crash at {CHARGE} #1")]
    );
    sim(false).check();
}

#[test]
fn the_optional_checks_apply_only_when_asked_for() {
    let sim = Sim::new("transfer").job("job", |host| async move {
        let debit = host.effect("debit").await;
        debit.and(host.effect("credit").await).into()
    });
    let checks = |sim: Sim| {
        sim.run()
            .findings()
            .into_iter()
            .next()
            .map(|finding| finding.check)
    };
    assert_eq!(checks(sim.clone()), None);
    assert_eq!(
        checks(sim.clone().atomic(&["debit", "credit"])).unwrap(),
        "atomic"
    );
    assert_eq!(
        checks(sim.clone().before("debit", "credit")).unwrap(),
        "in-order"
    );
    assert_eq!(
        checks(sim.clone().at_least_once()).unwrap(),
        "at-least-once"
    );
    let balanced = async |_: &(), trial: &atmostonce_sim::Record| {
        (trial.count("debit") == trial.count("credit"))
            .then_some(())
            .ok_or("unbalanced".to_owned())
    };
    assert_eq!(checks(sim.verify(balanced)).unwrap(), "custom");
    assert_eq!(
        checks(retrying().skip("at-most-once").max_attempts(4)).unwrap(),
        "bounded-retries"
    );
    assert_eq!(
        checks(retrying().skip("at-most-once").max_attempts(5)),
        None
    );
}

#[test]
fn a_panic_in_a_job_is_a_finding() {
    let sim = Sim::new("unwrap")
        .stub("api", provider())
        .job("job", |host| async move {
            charge(&host).await.unwrap();
            ().into()
        });
    assert_eq!(
        found(&sim.faults(&["503"]).run()),
        [format!("custom with 503 at {CHARGE} #1")]
    );
}

#[test]
fn a_case_must_match_and_an_accept_must_be_needed() {
    let sim = Sim::new("once")
        .stub("api", provider())
        .job("job", charge_once);
    let lost = Case::new("lost")
        .fault(&format!("drop-reply at {CHARGE} #1"))
        .claim("charge", Claim::Unknown);
    sim.clone()
        .depth(0)
        .case(lost.clone().effect("charge", 1))
        .check();
    assert_eq!(
        sim.clone()
            .depth(0)
            .case(lost.effect("charge", 0))
            .run()
            .verdict(),
        Verdict::Fails
    );
    retrying().accept("at-most-once", "*", "known").check();
    assert_eq!(
        sim.accept("at-most-once", "*", "known").run().verdict(),
        Verdict::Fails
    );
}

#[test]
fn a_credential_in_a_name_is_hidden_in_what_is_printed_and_saved_and_the_hidden_plan_runs() {
    let route = atmostonce_sim::Route::new("POST /login")
        .effect("login {body.password}")
        .point("{body.password}");
    let sim = Sim::new("login")
        .stub("api", Stub::new().route(route))
        .faults(&["drop-reply"])
        .job("job", |host| async move {
            let log_in = async || {
                host.http_client("api")
                    .post("/login", r#"{"password":"hunter2-xyz"}"#)
                    .await
            };
            if log_in().await.is_ok() {
                Exit::done()
            } else {
                log_in().await.into()
            }
        });
    let outcome = sim.run();
    let saved = std::fs::read_to_string(outcome.findings()[0].replay.as_ref().unwrap()).unwrap();
    let hidden = "drop-reply at api POST /login [redacted] #1";
    for text in [outcome.to_string(), saved] {
        assert!(text.contains(hidden) && !text.contains("hunter2"), "{text}");
    }
    assert_eq!(
        found(&sim.run_plan(&atmostonce_sim::Plan::new([hidden]))),
        found(&outcome)
    );
}
