//! Each check has a program that fails it, and a twin that holds.

use std::sync::Mutex;

use atmostonce_sim::{Case, Claim, Exit, Sim, Stub, Verdict};

use crate::{
    assert_finds, at_charge, charge, charge_once, charge_until_it_works, found, paying, provider,
};

fn retrying() -> Sim {
    paying().job("job", charge_until_it_works)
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
    assert_eq!(text.matches("Replay: atmostonce replay ").count(), 1);
    assert!(!text.contains('\u{1b}'));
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
    assert_eq!(saved["source"]["simulation"], source);
    assert_eq!(saved["faults"][0], finding.plan.faults()[0]);
}

#[test]
fn a_stub_with_no_routes_counts_each_post_that_is_not_harmless() {
    let verdict = |stub| {
        let sim = Sim::new("bare").stub("api", stub);
        sim.job("job", charge_until_it_works).run().verdict()
    };
    assert_eq!(verdict(Stub::new()), Verdict::Fails);
    let harmless = Stub::new().harmless("POST /v1/charges");
    assert_eq!(verdict(harmless), Verdict::Error);
}

#[test]
fn an_exit_is_a_claim() {
    let sim = |on_error: fn(String) -> Exit| {
        let job =
            move |host| async move { charge(&host).await.map_or_else(on_error, |()| Exit::done()) };
        paying().job("job", job)
    };
    let careless = sim(|_| Exit::done());
    assert_finds(&careless, "no-false-success", &at_charge("drop-request"));
    let hasty = sim(Exit::failed);
    assert_finds(&hasty, "no-false-failure", &at_charge("drop-reply"));
    assert_eq!(found(&sim(Exit::unknown).run()), [""; 0]);
}

#[test]
fn a_stated_claim_is_judged_when_it_is_made() {
    let sim = |claim: Claim| {
        paying().job("job", move |host| async move {
            host.claim("charge", claim).await;
            charge_once(host).await
        })
    };
    assert_finds(&sim(Claim::Done), "no-false-success", "");
    sim(Claim::Unknown).check();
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
    assert_finds(&sim(true), "no-false-success", &at_charge("crash"));
    sim(false).check();
}

#[test]
fn the_optional_checks_apply_only_when_asked_for() {
    let sim = Sim::new("transfer").job("job", |host| async move {
        let debit = host.effect("debit").await;
        debit.and(host.effect("credit").await).into()
    });
    let first = |sim: Sim| Some(sim.run().findings().first()?.check.clone());
    assert_eq!(first(sim.clone()), None);
    let atomic = sim.clone().atomic(&["debit", "credit"]);
    assert_eq!(first(atomic).unwrap(), "atomic");
    let ordered = sim.clone().before("debit", "credit");
    assert_eq!(first(ordered).unwrap(), "in-order");
    assert_eq!(first(sim.clone().at_least_once()).unwrap(), "at-least-once");
    let balanced = async |_: &(), trial: &atmostonce_sim::Record| {
        let is_balanced = trial.count("debit") == trial.count("credit");
        is_balanced.then_some(()).ok_or("unbalanced".to_owned())
    };
    assert_eq!(first(sim.verify(balanced)).unwrap(), "custom");
    let bounded = |attempts| retrying().skip("at-most-once").max_attempts(attempts);
    assert_eq!(first(bounded(4)).unwrap(), "bounded-retries");
    assert_eq!(first(bounded(5)), None);
}

#[test]
fn a_panic_in_a_job_is_a_finding() {
    let sim = paying().job("job", |host| async move {
        charge(&host).await.unwrap();
        ().into()
    });
    assert_finds(&sim.faults(&["503"]), "custom", &at_charge("503"));
}

#[test]
fn a_case_must_match_and_an_accept_must_be_needed() {
    let sim = paying().job("job", charge_once);
    let lost = Case::new("lost")
        .fault(&at_charge("drop-reply"))
        .claim("charge", Claim::Unknown);
    let expecting = |count| {
        sim.clone()
            .depth(0)
            .case(lost.clone().effect("charge", count))
    };
    expecting(1).check();
    assert_eq!(expecting(0).run().verdict(), Verdict::Fails);
    retrying().accept("at-most-once", "*", "known").check();
    let needless = sim.accept("at-most-once", "*", "known");
    assert_eq!(needless.run().verdict(), Verdict::Fails);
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
            let body = r#"{"password":"hunter2-xyz"}"#;
            let log_in = async || host.http_client("api").post("/login", body).await;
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
    let again = sim.run_plan(&atmostonce_sim::Plan::new([hidden]));
    assert_eq!(found(&again), found(&outcome));
}
