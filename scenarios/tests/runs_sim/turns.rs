//! Whole runs: worker, store, gate and provider.

use std::time::Duration;

use atmostonce_sim::{Case, Claim, Exit, Host, Listener, Plan, Route, Sim, Stub};
use hmac::{Hmac, KeyInit, Mac};
use scenarios::simulated;
use serde_json::json;
use subject_runs::{Assignment, Batch, Gate, Key, Provider, Turn, Worker};
use subject_store::Dialect;

use crate::{
    SECOND, State, Transactions, client, clock, column, execute, id, remote, sent_once, tries,
    with_databases, with_store_service,
};

const KEY: &[u8] = b"the key that gate and worker share";
const GATE_CHECK: &str = "gate:store GET /runs/a/access/{id}";
const HOLD_CHECK: &str = "job:store GET /runs/a/access/{id}";
const NOT_SENT: [&str; 6] = [
    "unreachable",
    "storage_failure",
    "revoked",
    "lease_lost",
    "deadline",
    "cancelled",
];

pub fn assignment(turns: u32) -> Assignment {
    let turn = |number| Turn {
        context: json!({ "turn": number }).to_string(),
        effects: Batch {
            rows: vec![format!("effect {number}")],
            attachments: Vec::new(),
        },
    };
    let turns = (1..=turns).map(turn).collect();
    Assignment {
        run: id("a"),
        source: id("inbox"),
        turns,
        lease: 300 * SECOND,
        deadline: 3600 * SECOND,
    }
}

async fn work(host: Host<State>, job: Assignment) -> Exit {
    let gate = "http://gate".parse().unwrap();
    let key = Key::new(KEY).unwrap();
    let instance = host.run_number().into();
    let worker = Worker {
        client: client(&host),
        http: simulated::client(&host),
        gate,
        key,
        name: id("worker"),
        instance,
    };
    let mut stop = host.state().stop.subscribe();
    let cancelled = async move { drop(stop.wait_for(|stop| *stop).await) };
    worker
        .work(&job, cancelled)
        .await
        .map_or_else(Exit::unknown, |_| Exit::done())
}

async fn gate(host: Host<State>, listener: Listener) -> std::io::Result<()> {
    let url = "http://provider/v1/messages".parse().unwrap();
    let provider = Provider {
        http: simulated::client(&host),
        url,
        authorization: None,
    };
    let gate = Gate {
        store: remote(&host),
        provider,
        key: Key::new(KEY).unwrap(),
        clock: clock(&host),
    };
    axum::serve(listener, gate.into_router()).await
}

/// The run's ending, and the rows that its turns stored after their answers.
async fn stored(state: &State) -> Vec<String> {
    const SQL: &str = "SELECT ending FROM runs WHERE ending IS NOT NULL \
        UNION ALL SELECT CAST(content AS TEXT) FROM run_entries WHERE position % 2 = 0";
    column(&state.store, SQL).await
}

/// A settled turn is done. The one after it has failed if the run's ending says that it was not
/// sent.
async fn claims(state: &State) -> Vec<(String, Claim)> {
    let run = column(
        &state.store,
        "SELECT settled || ' ' || COALESCE(ending, '') FROM runs",
    )
    .await;
    let (settled, ending) = run
        .first()
        .and_then(|run| run.split_once(' '))
        .unwrap_or(("0", ""));
    let settled: u32 = settled.parse().unwrap();
    let next = if NOT_SENT.contains(&ending) {
        Claim::Failed
    } else {
        Claim::Unknown
    };
    let claims = (1..=settled)
        .map(|turn| (turn, Claim::Done))
        .chain([(settled + 1, next)]);
    claims
        .map(|(turn, claim)| (format!("turn {turn}"), claim))
        .collect()
}

fn without_a_gate(name: &str, transactions: Transactions) -> Sim<State> {
    with_store_service(with_databases(
        name,
        Dialect::Sqlite,
        "INSERT INTO run_sources VALUES ('inbox', 1)",
        transactions,
    ))
    .effects(stored)
}

pub fn running(name: &str, job: Assignment, transactions: Transactions) -> Sim<State> {
    without_a_gate(name, transactions)
        .stub(
            "provider",
            Stub::new().effect("POST /v1/messages", "turn {body.turn}"),
        )
        .service("gate", gate)
        .job("job", move |host| work(host, job.clone()))
        .rerun()
        .claims(claims)
        .before("turn 1", "effect 1")
        .action("revoke", async |state| {
            execute(&state.store, "UPDATE run_sources SET allowed = 0").await
        })
        .action("stop", async |state| {
            state.stop.send_modify(|stop| *stop = true)
        })
        .verify(async |_, trial| sent_once(trial, "POST /runs/a/continue"))
        // No fault here makes the provider answer 4xx.
        .verify(async |_, trial| {
            (trial.count("provider_refused") == 0)
                .then_some(())
                .ok_or("the provider was blamed".into())
        })
}

#[test]
fn any_one_fault_leaves_a_turn_sent_once_at_most_and_told_truly() {
    running("turn", assignment(1), Transactions::ArePoints)
        .overlap()
        .check();
}

/// An outage outlasts a read's retries and so starts a hold, but does not fill a minute with them.
fn under_two_faults(transactions: Transactions) {
    let describe = || {
        running("turn", assignment(1), transactions)
            .stall(3 * SECOND)
            .overlap()
            .depth(2)
            .fail_fast()
    };
    atmostonce_sim::on_all_cores(describe).check();
}

/// Most transactions belong to a write, and `writes` tries each pair of faults in one of those.
#[test]
fn any_two_faults_on_the_network_do() {
    under_two_faults(Transactions::NeverFail);
}

#[test]
#[ignore = "takes many minutes; `just runs-depth-2` runs it"]
fn any_two_faults_on_the_network_and_the_databases_do() {
    under_two_faults(Transactions::ArePoints);
}

/// These faults end the run like this, with so many calls to the provider, within `seconds`.
fn expect(
    name: &str,
    job: Assignment,
    faults: &[String],
    (ending, calls): (&str, u32),
    seconds: u32,
) {
    let last = job.turns.len();
    let case = faults
        .iter()
        .fold(Case::new(name), |case, fault| case.fault(fault));
    let case = case
        .effect(ending, 1)
        .effect(&format!("turn {last}"), calls);
    let case = case.effect(&format!("effect {last}"), u32::from(ending == "answered"));
    running(name, job, Transactions::ArePoints)
        .deadline(seconds * SECOND)
        .depth(0)
        .case(case)
        .check();
}

/// Neither the gate nor the worker can check the source for this long.
fn checks_fail_for(length: &str) -> Vec<String> {
    [GATE_CHECK, HOLD_CHECK]
        .map(|check| format!("500 at {check} #1 for {length}"))
        .into()
}

/// The store times out and answers 500. Its health route stays green, since only these routes are
/// hit.
#[test]
fn the_incident_of_the_store_that_failed_behind_a_green_health_check() {
    let faults = [
        format!("stall-request at {GATE_CHECK} #1"),
        format!("500 at {GATE_CHECK} #2 for 20s"),
        "500-after at job:store POST /runs/a/session #1".into(),
    ];
    expect(
        "green health check",
        assignment(1),
        &faults,
        ("answered", 1),
        30,
    );
}

#[test]
fn every_turn_gets_a_fresh_source_check() {
    expect(
        "revoked",
        assignment(2),
        &["revoke at job:gate POST /turns #2".into()],
        ("revoked", 0),
        1,
    );
}

#[test]
fn a_held_turn_goes_on_with_one_call_when_the_database_is_back() {
    expect(
        "held",
        assignment(1),
        &["outage at store:db access #1 for 45s".into()],
        ("answered", 1),
        50,
    );
}

#[test]
fn a_hold_ends_after_a_minute_as_a_storage_failure() {
    expect(
        "a minute",
        assignment(1),
        &checks_fail_for("10m"),
        ("storage_failure", 0),
        63,
    );
}

#[test]
fn a_hold_never_outlasts_the_lease() {
    let job = Assignment {
        lease: 20 * SECOND,
        ..assignment(1)
    };
    expect("lease", job, &checks_fail_for("40s"), ("lease_lost", 0), 21);
}

#[test]
fn the_deadline_ends_a_held_turn() {
    let job = Assignment {
        deadline: 20 * SECOND,
        ..assignment(1)
    };
    expect(
        "deadline",
        job,
        &checks_fail_for("40s"),
        ("deadline", 0),
        21,
    );
}

#[test]
fn the_gate_does_not_forward_a_turn_whose_deadline_passed_during_its_check() {
    let job = Assignment {
        deadline: Duration::from_millis(1500),
        ..assignment(1)
    };
    expect(
        "slow check",
        job,
        &[format!("stall-reply at {GATE_CHECK} #1")],
        ("deadline", 0),
        3,
    );
}

#[test]
fn revoked_access_and_cancellation_each_end_a_held_turn() {
    for (action, ending) in [("revoke", "revoked"), ("stop", "cancelled")] {
        let faults = [
            format!("500 at {GATE_CHECK} #1 for 30s"),
            format!("{action} at {HOLD_CHECK} #1"),
        ];
        expect(action, assignment(1), &faults, (ending, 0), 5);
    }
}

#[test]
fn cancellation_cuts_a_hold_short_while_the_store_is_still_down() {
    let faults = [
        checks_fail_for("30s"),
        vec![format!("stop at {HOLD_CHECK} #2")],
    ]
    .concat();
    expect("cancelled", assignment(1), &faults, ("cancelled", 0), 5);
}

#[test]
fn a_turn_that_is_held_again_and_again_has_one_continuation_even_if_its_reply_is_lost() {
    let faults = [
        format!("500 at {GATE_CHECK} #1 for 10s"),
        "drop-reply at job:store POST /runs/a/continue #1".into(),
    ];
    expect("continuation", assignment(1), &faults, ("answered", 1), 20);
}

#[test]
fn after_a_restart_only_a_stored_answer_lets_the_run_go_on() {
    for (point, ending) in [
        ("gate POST /turns", "in_doubt"),
        ("store POST /runs/a/session", "answered"),
    ] {
        expect(
            "restart",
            assignment(1),
            &[format!("crash-after at job:{point} #1")],
            (ending, 1),
            1,
        );
    }
}

/// Whether a gate that answers every turn with this refusal makes the worker hold the turn and ask
/// again.
fn starts_a_hold(key: Option<&[u8]>, run: &str, number: u32) -> bool {
    let attempt = json!({ "run": run, "generation": 1, "turn": 1, "number": number });
    let body = json!({ "attempt": attempt, "verdict": "storage_failure" }).to_string();
    let sign = |key| {
        Hmac::<sha2::Sha256>::new_from_slice(key)
            .unwrap()
            .chain_update(&body)
            .finalize()
            .into_bytes()
    };
    let route = Route::new("POST /turns").reply(503, &body).header(
        "gate-signature",
        &key.map(sign).map(hex::encode).unwrap_or_default(),
    );
    let sim = without_a_gate("refusal", Transactions::ArePoints)
        .stub("gate", Stub::new().route(route))
        .job("job", |host| work(host, assignment(1)));
    let trial = sim.record(&Plan::default()).unwrap();
    assert_eq!(trial.count("in_doubt"), 1);
    tries(&trial, "POST /turns") > 1
}

#[test]
fn a_forged_or_foreign_refusal_starts_no_hold() {
    assert!(starts_a_hold(Some(KEY), "a", 1), "the genuine one must");
    for (key, run, number) in [
        (None, "a", 1),
        (Some(&b"another key"[..]), "a", 1),
        (Some(KEY), "b", 1),
        (Some(KEY), "a", 7),
    ] {
        assert!(
            !starts_a_hold(key, run, number),
            "{key:?}, run {run}, attempt {number}"
        );
    }
}
