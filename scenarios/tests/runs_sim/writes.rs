//! One write to a run that is already claimed.

use atmostonce_sim::{Case, Claim, Exit, Host, Plan, Route, Sim, Stub};
use serde_json::{Value, json};
use subject_runs::{Attachment, Batch, Change, Owner, Receipt, WriteError};
use subject_store::Dialect;
use tokio::time::sleep;

use crate::{
    SECOND, State, Transactions, claim, client, column, execute, id, remote, sent_once, tries,
    with_databases, with_store_service,
};

const CLAIMED: &str = "INSERT INTO runs VALUES ('a', 1, 'worker', 'inbox', 3600000, 0, 0, 0, 0, 0, \
    NULL, NULL, NULL, 0)";
const APPEND: &str = "job:store POST /runs/a/append #1";

pub fn owner() -> Owner {
    Owner {
        run: id("a"),
        generation: 1,
    }
}

pub fn batch() -> Change {
    let attachments = vec![Attachment {
        name: id("attachment"),
        content: "text".into(),
    }];
    Change::Append(Batch {
        rows: vec!["row".into()],
        attachments,
    })
}

pub fn exit(outcome: Result<(), WriteError>) -> Exit {
    outcome.map_or_else(Exit::unknown, |()| Exit::done())
}

pub async fn append(host: Host<State>) -> Exit {
    exit(
        client(&host)
            .write_or_close(&owner(), &id("first"), batch())
            .await,
    )
}

pub fn with_journal_claims(sim: Sim<State>, effect: &'static str) -> Sim<State> {
    sim.claims(async move |state| {
        let states = column(
            &state.journal,
            "SELECT state FROM run_writes WHERE request = 'first'",
        )
        .await;
        states
            .iter()
            .map(|state| (effect.to_owned(), claim(state)))
            .collect()
    })
}

pub fn against_the_store(name: &str, dialect: Dialect) -> Sim<State> {
    const STORED: &str = "SELECT COALESCE(name, 'row') FROM run_entries \
        UNION ALL SELECT operation FROM run_receipts WHERE operation IS NOT NULL";
    with_store_service(with_databases(
        name,
        dialect,
        CLAIMED,
        Transactions::ArePoints,
    ))
    .effects(async |state| column(&state.store, STORED).await)
}

pub fn appending(dialect: Dialect) -> Sim<State> {
    with_journal_claims(against_the_store("append", dialect), "row")
        .job("job", append)
        .rerun()
        .attempts(2)
        .atomic(&["row", "attachment", "append"])
        .verify(async |_, trial| sent_once(trial, "POST /runs/a/append"))
}

#[test]
fn any_two_faults_leave_a_write_applied_once_at_most_and_told_truly() {
    appending(Dialect::Sqlite).depth(2).check();
}

#[test]
fn any_one_fault_and_a_second_copy_do_on_sqlite() {
    appending(Dialect::Sqlite)
        .overlap()
        .faults(&["default", "garble-reply", "reset", "409-after", "delay"])
        .check();
}

#[test]
fn any_one_fault_does_on_postgres() {
    appending(Dialect::Postgres).check();
}

#[test]
fn any_one_fault_does_on_mysql() {
    appending(Dialect::MySql).check();
}

fn expect(case: Case, rows: u32, claim: Claim) {
    appending(Dialect::Sqlite)
        .depth(0)
        .case(case.effect("row", rows).claim("row", claim))
        .check();
}

#[test]
fn a_lost_reply_is_made_up_for_by_reading_the_receipt() {
    let case = Case::new("lost").fault(&format!("drop-reply at {APPEND}"));
    let no_closing = async |_: &State, trial: &_| {
        (tries(trial, "close") == 0)
            .then_some(())
            .ok_or("it was closed".into())
    };
    appending(Dialect::Sqlite)
        .depth(0)
        .case(case.effect("row", 1).claim("row", Claim::Done))
        .verify(no_closing)
        .check();
}

#[test]
fn closing_a_write_bars_its_late_arrival() {
    expect(
        Case::new("barred").fault(&format!("late at {APPEND}")),
        0,
        Claim::Failed,
    );
}

#[test]
fn closing_a_write_that_has_just_landed_returns_its_receipt() {
    let fault =
        format!("late at {APPEND} until job:store POST /runs/a/receipts/{{request}}/close #1");
    expect(Case::new("landed").fault(&fault), 1, Claim::Done);
}

#[test]
fn a_write_from_an_older_generation_is_refused() {
    let case = Case::new("replaced")
        .fault(&format!("takeover at {APPEND}"))
        .effect("row", 0)
        .claim("row", Claim::Failed);
    let takeover =
        async |state: &State| execute(&state.store, "UPDATE runs SET generation = 2").await;
    appending(Dialect::Sqlite)
        .action("takeover", takeover)
        .depth(0)
        .case(case)
        .check();
}

#[test]
fn a_checkpoint_is_a_write_and_is_never_retried() {
    with_journal_claims(
        against_the_store("checkpoint", Dialect::Sqlite),
        "checkpoint",
    )
    .job("job", |host| async move {
        exit(client(&host).checkpoint(&owner(), &id("first")).await)
    })
    .verify(async |_, trial| sent_once(trial, "POST /runs/a/checkpoint"))
    .check();
}

#[test]
fn a_read_is_tried_for_two_seconds_at_a_time_and_ten_in_all() {
    let sim = against_the_store("read", Dialect::Sqlite).job("job", |host| async move {
        let found = remote(&host).state(&id("a")).await.is_ok();
        host.effect(&format!("{found} after {} s", host.elapsed().as_secs()))
            .await
            .into()
    });
    for (stalls, expected) in [
        (1, "true after 2 s"),
        (3, "true after 6 s"),
        (5, "false after 10 s"),
    ] {
        let plan = Plan::new(
            (1..=stalls).map(|attempt| format!("stall-reply at job:store GET /runs/a #{attempt}")),
        );
        let trial = sim.record(&plan).unwrap();
        assert_eq!(trial.count(expected), 1, "{trial:#?}");
    }
}

/// A store that loses the write's reply, and then answers the look-up of its receipt like this.
fn after_a_look_up(status: u16, answer: &Value, expected: Claim) {
    let applied = json!({ "applied": Receipt::of(&id("a"), 1, &id("first"), &batch()) });
    let store = Stub::new()
        .route(
            Route::new("POST /runs/a/append")
                .effect("row")
                .reply(200, &applied.to_string()),
        )
        .route(Route::new("GET /runs/a/receipts/first").reply(status, &answer.to_string()))
        .route(Route::new("GET /health").reply(200, "\"ok\""));
    let job = |host: Host<State>| async move {
        let first = client(&host).write(&owner(), &id("first"), batch()).await;
        if first.is_err() {
            assert_eq!(
                client(&host).write(&owner(), &id("second"), batch()).await,
                Err(WriteError::Held)
            );
        }
        exit(first)
    };
    let case = Case::new(&answer.to_string()).fault("drop-reply at store POST /runs/a/append #1");
    with_journal_claims(
        with_databases("look-up", Dialect::Sqlite, CLAIMED, Transactions::ArePoints),
        "row",
    )
    .stub("store", store)
    .job("job", job)
    .depth(0)
    .case(case.effect("row", 1).claim("row", expected))
    .check();
}

#[test]
fn a_receipt_counts_only_if_every_field_matches() {
    let receipt = json!(Receipt::of(&id("a"), 1, &id("first"), &batch()));
    after_a_look_up(200, &json!({ "applied": receipt }), Claim::Done);
    for (field, value) in receipt.as_object().unwrap() {
        let mut other = receipt.clone();
        other[field] = if value.is_number() {
            json!(2)
        } else {
            json!("other")
        };
        after_a_look_up(200, &json!({ "applied": other }), Claim::Unknown);
    }
}

#[test]
fn an_answer_that_proves_nothing_leaves_the_write_unknown_and_the_run_held() {
    let refused = |reason| json!({ "refused": { "request": "first", "reason": reason } });
    let barred = json!({ "barred": { "run": "a", "request": "another" } });
    let answers = [
        (200, Value::Null),
        (404, json!("not found")),
        (200, refused("fenced")),
        (200, refused("finished")),
        (200, barred),
    ];
    for (status, answer) in answers {
        after_a_look_up(status, &answer, Claim::Unknown);
    }
}

#[test]
fn a_slow_read_does_not_hold_up_another_run_s_write() {
    against_the_store("slow read", Dialect::Sqlite)
        // This caller has no timeout, so its read stays in the store for the whole 14 s.
        .job("reader", |host| async move {
            host.http_client("store").get("/runs/b").await.into()
        })
        .job("job", |host| async move {
            sleep(SECOND).await;
            append(host).await
        })
        .deadline(2 * SECOND)
        .depth(0)
        .case(
            Case::new("slow")
                .fault("delay at store:db state #1 for 14s")
                .effect("row", 1),
        )
        .check();
}

#[test]
fn a_write_that_arrives_after_its_deadline_is_not_started() {
    for (wait, rows) in [(9 * SECOND, 1), (11 * SECOND, 0)] {
        let job = move |host: Host<State>| async move {
            let outcome = client(&host).write(&owner(), &id("first"), batch()).await;
            sleep(wait).await;
            exit(outcome)
        };
        let case = Case::new("late")
            .fault(&format!("late at {APPEND}"))
            .effect("row", rows);
        against_the_store("deadline", Dialect::Sqlite)
            .job("job", job)
            .depth(0)
            .case(case)
            .check();
    }
}
