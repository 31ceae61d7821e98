//! What the client admits to the history, and who may.

use serde_json::{Value, json};

use crate::rig::expect_exit;
use crate::stand_in::{StandIn, receipt};

#[tokio::test]
async fn the_receipt_is_stored_before_it_is_acknowledged_or_the_model_is_asked() {
    let (mut broker, rig) = StandIn::start().await;
    let turn = rig.start_shell("t", "true");
    let (poll, publisher) = broker.until_poll().await;
    publisher.seal(&receipt("")).await;
    poll.answer(json!({ "sealed": receipt("") }));
    let acknowledgement = broker.expect("acknowledge").await;
    assert_eq!((rig.count("history").await, rig.asked().len()), (1, 0));
    acknowledgement.answer(Value::Null);
    assert_eq!(rig.result_of(turn).await["receipt"], receipt(""));
}

/// Why the client blocks, with nothing admitted or sent, when a broker seals one receipt and
/// reports one.
async fn why_blocked(sealed: &Value, reported: &Value) -> String {
    let (mut broker, rig) = StandIn::start().await;
    let turn = rig.start_shell("t", "true");
    let (poll, publisher) = broker.until_poll().await;
    publisher.seal(sealed).await;
    poll.answer(json!({ "sealed": reported }));
    drop(broker);
    let why = expect_exit(turn, 3).await;
    assert_eq!((rig.count("history").await, rig.asked().len()), (0, 0));
    why
}

#[tokio::test]
async fn a_receipt_that_is_not_the_published_one_blocks() {
    let mut changed = receipt("");
    changed["ending"]["outcome"]["code"] = 1.into();
    assert!(
        why_blocked(&receipt(""), &changed)
            .await
            .contains("not the one that it published")
    );
}

#[tokio::test]
async fn a_receipt_with_another_identity_blocks() {
    for part in ["session", "turn", "call"] {
        let mut foreign = receipt("");
        foreign["identity"][part] = "other".into();
        assert!(
            why_blocked(&foreign, &foreign)
                .await
                .contains("for another call")
        );
    }
}

#[tokio::test]
async fn a_capture_that_the_worker_could_not_keep_blocks() {
    let mut failed = receipt("");
    failed["ending"]["stderr"]["extent"]["kind"] = "failed".into();
    assert!(
        why_blocked(&failed, &failed)
            .await
            .contains("could not keep the stderr")
    );
}

#[tokio::test]
async fn an_owner_replaced_during_preparation_starts_nothing() {
    let (mut broker, rig) = StandIn::start().await;
    let old = rig.start_shell("t", "true");
    let held = broker.expect("prepare").await;
    let _new = rig.start_shell("t", "true");
    let _also_held = broker.expect("prepare").await;
    held.answer(Value::Null);
    tokio::select! {
        _ = expect_exit(old, 4) => assert!(broker.was_asked_nothing_more()),
        _ = broker.expect("start") => panic!("the old owner started the command"),
    }
}

#[tokio::test]
async fn an_owner_replaced_during_admission_admits_nothing() {
    let (mut broker, rig) = StandIn::start().await;
    let old = rig.start_shell("t", "true");
    let (poll, publisher) = broker.until_poll().await;
    publisher.seal(&receipt("")).await;
    let _new = rig.start_shell("t", "true");
    let _held = broker.expect("prepare").await;
    poll.answer(json!({ "sealed": receipt("") }));
    drop(broker);
    expect_exit(old, 4).await;
    assert_eq!((rig.count("history").await, rig.asked().len()), (0, 0));
}

#[tokio::test]
async fn a_client_whose_turn_is_blocked_does_not_replace_the_owner() {
    let (mut broker, rig) = StandIn::start().await;
    let _owner = rig.start_shell("t", "true");
    let held = broker.expect("prepare").await;
    expect_exit(rig.start_shell("next", "true"), 3).await;
    held.answer(Value::Null);
    broker.expect("start").await;
}
