use amq_protocol::protocol::{confirm, queue, tx};
use atmostonce_model::{Counting, Effect, FaultKind, Field};

use super::super::command::HEARTBEAT;
use super::*;

async fn open_with_confirms(peers: &mut Peers) {
    peers.open().await;
    let select = confirm::AMQPMethod::Select(confirm::Select { nowait: true });
    let select = method(1, AMQPClass::Confirm(select));
    peers.client_says(&select).await;
}

fn nack(delivery_tag: u64) -> Vec<u8> {
    basic(Basic::Nack(basic::Nack {
        delivery_tag,
        ..Default::default()
    }))
}

fn in_transaction(it: tx::AMQPMethod) -> Vec<u8> {
    method(1, AMQPClass::Tx(it))
}

#[test]
fn a_message_counts_if_it_is_confirmed_and_not_if_it_is_nacked() {
    let trial = play("", async |peers| {
        open_with_confirms(peers).await;
        peers.client_says(&publish("a")).await;
        peers.broker_says(&HEARTBEAT).await;
        peers.broker_says(&nack(1)).await;
        peers.client_says(&HEARTBEAT).await;
        peers.client_says(&publish(&"b".repeat(3 << 20))).await;
        peers.broker_says(&ack(2, true)).await;
    });
    assert_eq!(
        answers(&trial),
        ["publish orders: nack", "publish orders: ok"]
    );
    assert_eq!(trial.effect_names(), ["publish orders"]);
}

#[test]
fn a_lost_confirm_leaves_its_message_taken_and_the_next_unsent() {
    let trial = play("drop-reply at link publish orders #2", async |peers| {
        open_with_confirms(peers).await;
        let all = ["a", "b", "c"].map(publish);
        peers.client.say(&all.concat()).await;
        peers.broker.hears(&all[0]).await;
        peers.broker_says(&ack(1, false)).await;
        peers.broker.hears(&all[1]).await;
        peers.broker.say(&ack(2, false)).await;
        peers.client.hears_only_the_close().await;
        peers.broker.hears_only_the_close().await;
    });
    assert_eq!(trial.effect_names().len(), 2);
}

#[test]
fn a_503_is_a_nack_and_later_confirms_keep_the_clients_numbers() {
    let trial = play("503 at link publish orders #2", async |peers| {
        open_with_confirms(peers).await;
        peers.client_says(&publish("a")).await;
        peers.broker_says(&ack(1, false)).await;
        peers.client.say(&publish("b")).await;
        peers.client.hears(&nack(2)).await;
        peers.client_says(&publish("c")).await;
        peers.broker.say(&ack(2, false)).await;
        peers.client.hears(&ack(3, false)).await;
    });
    assert_eq!(trial.effect_names().len(), 2);
}

#[test]
fn a_slow_confirm_comes_when_the_client_sends_more_than_a_heartbeat() {
    play("slow-reply at link publish orders #1", async |peers| {
        open_with_confirms(peers).await;
        peers.client_says(&publish("a")).await;
        peers.broker.say(&ack(1, false)).await;
        sleep(SECOND).await;
        peers.client.say(&HEARTBEAT).await;
        let early = timeout(SECOND, peers.client.0.read_u8()).await;
        assert!(early.is_err());
        peers.client.say(&publish("a")).await;
        let confirm = ack(1, false);
        let heard = timeout(SECOND, peers.client.hears(&confirm));
        heard.await.unwrap();
        peers.broker.hears(&HEARTBEAT).await;
        peers.broker.hears(&publish("a")).await;
    });
}

#[test]
fn a_late_message_lands_after_its_client_has_lost_the_connection() {
    let trial = play("late at link publish orders #1", async |peers| {
        open_with_confirms(peers).await;
        peers.client.say(&publish("a")).await;
        peers.client.hears_only_the_close().await;
        peers.broker.hears(&publish("a")).await;
        peers.broker.say(&ack(1, false)).await;
    });
    assert_eq!(trial.effect_names(), ["publish orders"]);
}

#[test]
fn without_confirms_a_message_counts_unless_the_broker_closes_its_channel() {
    let trial = play("", async |peers| {
        peers.open().await;
        peers.client_says(&publish("a")).await;
        peers.broker_is_done().await;
        peers.client_says(&publish("b")).await;
        peers.broker.0.read_exact(&mut [0; 13]).await.unwrap();
        let close = channel::AMQPMethod::Close(channel::Close {
            reply_code: 404,
            ..Default::default()
        });
        peers
            .broker_says(&method(1, AMQPClass::Channel(close)))
            .await;
        peers.client_says(&publish("c")).await;
        peers.client_says(&HEARTBEAT).await;
    });
    let wanted = ["ok", "404", "404"].map(|it| format!("publish orders: {it}"));
    assert_eq!(answers(&trial), wanted);
    assert_eq!(trial.effect_names().len(), 1);
    let visit = &trial.visits()[1];
    assert!(visit.admits(&FaultKind::DropRequest));
    for kind in [
        FaultKind::DropReply,
        FaultKind::StallRequest,
        FaultKind::Status(503),
    ] {
        assert!(!visit.admits(&kind), "{kind}");
    }
}

#[test]
fn a_message_that_misses_the_trials_own_queue_is_no_effect_and_returns_only_if_asked_to() {
    let trial = play("", async |peers| {
        open_with_confirms(peers).await;
        let declare = queue::AMQPMethod::Declare(queue::Declare {
            queue: "orders".into(),
            ..Default::default()
        });
        peers
            .client_says(&method(1, AMQPClass::Queue(declare)))
            .await;
        let mandatory = with_body(publish_to("orders", true), "a");
        let returned = Basic::Return(basic::Return {
            routing_key: "orders".into(),
            ..Default::default()
        });
        let returned = with_body(returned, "a");

        peers.client.say(&publish("a")).await;
        peers.broker.hears(&mandatory).await;
        peers.broker.say(&returned).await;
        peers.broker_says(&ack(1, false)).await;

        peers.client_says(&mandatory).await;
        peers.broker_says(&[returned, ack(2, false)].concat()).await;
    });
    assert_eq!(answers(&trial), ["publish orders: no queue took it"; 2]);
    assert!(trial.effect_names().is_empty());
}

#[test]
fn messages_in_a_transaction_count_at_its_commit_and_not_after_a_rollback() {
    use tx::AMQPMethod::{Commit, CommitOk, Rollback, Select};
    let plan = "drop-reply at link commit (publish orders) #1";
    let trial = play(plan, async |peers| {
        peers.open().await;
        peers
            .client_says(&in_transaction(Select(tx::Select {})))
            .await;
        peers
            .client_says(&with_body(publish_to("other", false), "a"))
            .await;
        peers.broker_is_done().await;
        peers
            .client_says(&in_transaction(Rollback(tx::Rollback {})))
            .await;
        for body in ["b", "c"] {
            peers.client_says(&publish(body)).await;
            peers.broker_is_done().await;
        }
        peers
            .client_says(&in_transaction(Commit(tx::Commit {})))
            .await;
        peers
            .broker
            .say(&in_transaction(CommitOk(tx::CommitOk {})))
            .await;
        peers.client.hears_only_the_close().await;
    });
    assert_eq!(trial.effect_names(), ["publish orders"; 2]);
}

/// Each message is a routing key, an id and a body.
fn publish_all(table: &str, messages: &[(&str, &str, &str)]) -> Bench {
    play_on(table, "", async |peers| {
        open_with_confirms(peers).await;
        for (tag, (routing_key, id, body)) in (1..).zip(messages) {
            let properties = AMQPProperties::default()
                .with_message_id((*id).into())
                .with_timestamp(tag);
            peers
                .client
                .say(&basic(publish_to(routing_key, false)))
                .await;
            let content = content(1, properties, body.as_bytes()).concat();
            peers.client.say(&content).await;
            peers
                .broker
                .hears(&basic(publish_to(routing_key, false)))
                .await;
            peers.broker.hears(&content).await;
            peers.broker_says(&ack(tag, false)).await;
        }
    })
}

#[test]
fn a_message_is_the_same_whatever_its_time_and_however_its_json_is_written() {
    let bodies = [
        r#"{"a":1,"b":2}"#,
        r#"{"b": 2, "a": 1}"#,
        r#"{"a":1,"b":3}"#,
    ];
    let messages = bodies.map(|body| ("orders", "m1", body));
    let digest = |effect: &Effect| match &effect.counting {
        Counting::Assumed(message) => Field::digest(&message.fields),
        other => panic!("{other:?}"),
    };
    let digests = Vec::from_iter(publish_all("{}", &messages).effects().iter().map(digest));
    assert_eq!(digests[0], digests[1]);
    assert_ne!(digests[0], digests[2]);
}

#[test]
fn routes_name_effects_and_drop_repeats_of_a_key() {
    let table = r#"{ route = [{ request = "publish orders.{region}", effect = "order {body.id} in {path.region}", dedupe = "{header.message_id}" }] }"#;
    let messages = [
        ("orders.eu", "m1", r#"{"id":1}"#),
        ("orders.eu", "m1", r#"{"id":1}"#),
        ("orders.us", "m2", r#"{"id":2}"#),
    ];
    let trial = publish_all(table, &messages);
    assert_eq!(trial.effect_names(), ["order 1 in eu", "order 2 in us"]);
    assert_eq!(answers(&trial)[0], "publish orders.{region}: ok");
}

#[test]
fn a_harmless_message_is_no_effect() {
    let messages = [("metrics", "m1", ""), ("orders", "m2", "")];
    let trial = publish_all("{ harmless = ['publish metrics'] }", &messages);
    assert_eq!(trial.effect_names(), ["publish orders"]);
}

#[test]
fn a_request_after_the_clients_own_close_is_not_waited_for() {
    let of_channel = AMQPClass::Channel(channel::AMQPMethod::Close(Default::default()));
    let of_connection = connection::AMQPMethod::Close(Default::default());
    for close in [method(1, of_channel), on_connection(of_connection)] {
        let trial = play("", async |peers| {
            peers.open().await;
            peers.client_says(&close).await;
            peers.client_says(&publish("a")).await;
            peers.client_says(&ack(1, false)).await;
        });
        assert!(trial.effect_names().is_empty());
    }
}

#[test]
fn a_field_that_a_message_lacks_is_reported_with_those_that_it_has() {
    let table = "{ route = [{ request = 'publish orders', effect = '{body.ordr}' }] }";
    let trial = play_on(table, "", async |peers| {
        peers.open().await;
        peers.client_says(&publish(r#"{"amount": 1}"#)).await;
        peers.broker_is_done().await;
    });
    assert!(trial.errors().contains("amount"), "{}", trial.errors());
}
