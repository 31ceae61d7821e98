use super::*;

/// The broker makes up the consumer's tag, `c`.
async fn consume(peers: &mut Peers, queue: &str) {
    peers.open().await;
    let consume = Basic::Consume(basic::Consume {
        queue: queue.into(),
        ..Default::default()
    });
    peers.client_says(&basic(consume)).await;
    let consumer_tag = "c".into();
    let consume_ok = Basic::ConsumeOk(basic::ConsumeOk { consumer_tag });
    peers.broker_says(&basic(consume_ok)).await;
}

fn deliver(delivery_tag: u64, exchange: &str) -> Vec<u8> {
    let deliver = Basic::Deliver(basic::Deliver {
        consumer_tag: "c".into(),
        delivery_tag,
        exchange: exchange.into(),
        ..Default::default()
    });
    with_body(deliver, "work")
}

#[test]
fn deliveries_and_acks_are_named_after_their_queue_and_a_lost_ack_never_arrives() {
    let trial = play("drop-request at link ack orders #2", async |peers| {
        consume(peers, "orders").await;
        for tag in 1..=3 {
            peers.broker_says(&deliver(tag, "shop")).await;
        }
        peers.client_says(&ack(2, true)).await;
        peers.broker_is_done().await;
        peers.client.say(&ack(3, false)).await;
        peers.client.hears_only_the_close().await;
        peers.broker.hears_only_the_close().await;
    });
    assert_eq!(answers(&trial)[..3], ["deliver orders: ok"; 3]);
    assert_eq!(answers(&trial)[3..], ["ack orders: ok", "ack orders: none"]);
}

#[test]
fn a_delivery_that_comes_during_a_request_is_still_a_point() {
    let trial = play("drop-request at link deliver orders #2", async |peers| {
        consume(peers, "orders").await;
        peers.client_says(&publish("a")).await;
        peers.broker.say(&deliver(1, "")).await;
        peers.broker.say(&deliver(2, "")).await;
        peers.broker_is_done().await;
        peers.client.hears(&deliver(1, "")).await;
        peers.client.hears_only_the_close().await;
    });
    assert_eq!(trial.effect_names(), ["publish orders"]);
}

#[test]
fn a_get_is_a_point_only_when_it_finds_a_message() {
    let trial = play("", async |peers| {
        peers.open().await;
        let get = |queue: &str| {
            basic(Basic::Get(basic::Get {
                queue: queue.into(),
                no_ack: true,
            }))
        };
        peers.client_says(&get("idle")).await;
        peers
            .broker_says(&basic(Basic::GetEmpty(Default::default())))
            .await;
        peers.client_says(&get("orders")).await;
        peers
            .broker_says(&with_body(Basic::GetOk(Default::default()), ""))
            .await;
    });
    assert_eq!(answers(&trial), ["deliver orders: ok"]);
}

#[test]
fn celerys_events_are_no_points_and_its_control_messages_no_effects() {
    let trial = play("", async |peers| {
        consume(peers, "celeryev.1234").await;
        for exchange in ["celeryev", "celery.pidbox"] {
            let publish = Basic::Publish(basic::Publish {
                exchange: exchange.into(),
                ..Default::default()
            });
            peers.client_says(&with_body(publish, "{}")).await;
            peers.broker_is_done().await;
        }
        peers.broker_says(&deliver(1, "celeryev")).await;
        peers.client_says(&ack(1, false)).await;
        peers.broker_is_done().await;
    });
    assert_eq!(answers(&trial), ["publish celery.pidbox: ok"]);
    assert!(trial.effect_names().is_empty());
}
