//! Sizes and times, at their limits and just beyond.

use std::{
    net::TcpListener,
    time::{Duration, UNIX_EPOCH},
};

use subject_ledger::{
    CallId, Endpoint, Error, Ledger, Request, Resolution, SCHEMA, State, Verdict,
};
use subject_store::{Store, params};
use tokio::time::{sleep, timeout};

use crate::{
    Desk,
    provider::{Provider, response},
};

const MIB: usize = 1 << 20;

#[test]
fn a_data_file_of_16_mib_is_sent_whole_and_a_longer_one_not_at_all() {
    let desk = Desk::new();
    let provider = Provider::answering(response(200, "", ""));
    for (id, size, exit) in [("fits", 16 * MIB, 0), ("too long", 16 * MIB + 1, 2)] {
        std::fs::write(desk.0.path().join("data"), "x".repeat(size)).unwrap();
        assert_eq!(
            desk.run(&["call", id, &provider.url, "--data-file", "data"])
                .exit,
            exit,
            "{id}"
        );
    }
    let bodies = provider
        .requests
        .try_iter()
        .map(|request| request.split_once("\r\n\r\n").unwrap().1.len());
    assert_eq!(Vec::from_iter(bodies), [16 * MIB]);
}

#[test]
fn a_response_of_16_mib_is_kept_and_a_longer_one_leaves_the_call_unknown() {
    for (size, kept, said) in [
        (16 * MIB, 16 * MIB, "done"),
        (16 * MIB + 1, 0, "dispatch: too-large"),
    ] {
        let provider = Provider::answering(response(200, "", &"x".repeat(size)));
        let run = Desk::new().run(&["call", "a", &provider.url, "--database", "sqlite::memory:"]);
        assert!(
            run.stdout.len() == kept && run.stderr.contains(said),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn evidence_has_up_to_64_kib() {
    let accepted = |size| Resolution::new(Verdict::Done, "ada", &"x".repeat(size)).is_ok();
    assert_eq!([64 * 1024, 64 * 1024 + 1].map(accepted), [true, false]);
}

#[tokio::test]
async fn every_unknown_call_is_listed_once_however_many_there_are() {
    let desk = Desk::new();
    let store = Store::open(&desk.database(), &SCHEMA).await.unwrap();
    let sql = "WITH RECURSIVE ids (id) AS (SELECT 1000 UNION ALL SELECT id + 1 FROM ids WHERE id \
        < 2000) INSERT INTO ledger_calls (id, operation, request_digest, state, created_ms, \
        deadline_ms) SELECT id, 'http POST', '', 'unknown', 0, 0 FROM ids";
    store
        .transaction(
            "fill",
            move |tx| async move { tx.execute(sql, params![]).await },
        )
        .await
        .unwrap();
    let id = |line| {
        serde_json::from_str::<serde_json::Value>(line).unwrap()["id"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    let listed = desk.run(&["unknown"]).stdout;
    assert_eq!(
        listed.lines().map(id).collect::<Vec<u32>>(),
        Vec::from_iter(1000..=2000)
    );
}

#[tokio::test]
async fn a_caller_that_would_wait_for_ever_keeps_an_operator_out_for_a_week() {
    let never_answers = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint =
        Endpoint::new(&format!("http://{}", never_answers.local_addr().unwrap())).unwrap();
    let id = CallId::new("a").unwrap();
    let request = Request::http(endpoint, "POST", "").unwrap();
    let ledger = Ledger::new(
        Store::open("sqlite::memory:", &SCHEMA).await.unwrap(),
        subject_http::Client::tcp(),
    );
    let at = |time: Duration| {
        ledger
            .clone()
            .with_timeout(Duration::MAX)
            .with_clock(move || UNIX_EPOCH + time)
    };

    let caller = at(Duration::ZERO);
    let stored = async {
        while ledger.get(&id).await.is_err() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        outcome = caller.call(&id, &request) => panic!("the call ended as {outcome:?}"),
        stored = timeout(Duration::from_secs(30), stored) => stored.expect("no intent was stored"),
    }

    let week = Duration::from_hours(7 * 24);
    let verdict = Resolution::new(Verdict::Failed, "ada", "no trace").unwrap();
    assert_eq!(
        at(week).resolve(&id, verdict.clone()).await,
        Err(Error::InFlight)
    );
    assert_eq!(
        at(week + Duration::from_millis(1))
            .resolve(&id, verdict)
            .await
            .unwrap()
            .state,
        State::Failed
    );
}
