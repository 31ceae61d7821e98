//! Conversations through a link, in which a test plays both the client and the broker.

mod consuming;
mod decoding;
mod logging_in;
mod publishing;
mod tables;

use std::time::Duration;

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, WriteContext, gen_frame};
use amq_protocol::protocol::basic::{self, AMQPMethod as Basic, AMQPProperties};
use amq_protocol::protocol::{AMQPClass, channel, connection};
use tokio::io::{AsyncReadExt, DuplexStream};
use tokio::time::{sleep, timeout};

use crate::core::bench::{Bench, End, run};

const SECOND: Duration = Duration::from_secs(1);
const HEADER: &[u8] = b"AMQP\0\0\x09\x01";

fn frame(frame: AMQPFrame) -> Vec<u8> {
    let written = gen_frame(&frame)(WriteContext::from(Vec::new()));
    written.unwrap().write
}

fn method(channel: u16, method: AMQPClass) -> Vec<u8> {
    frame(AMQPFrame::Method(channel, method))
}

fn on_connection(it: connection::AMQPMethod) -> Vec<u8> {
    method(0, AMQPClass::Connection(it))
}

/// On channel 1, as are the others.
fn basic(it: Basic) -> Vec<u8> {
    method(1, AMQPClass::Basic(it))
}

fn content(channel: u16, properties: AMQPProperties, body: &[u8]) -> Vec<Vec<u8>> {
    let header = AMQPContentHeader {
        class_id: 60,
        body_size: body.len() as u64,
        properties,
    };
    let parts = body.chunks(100_000);
    let parts = parts.map(|part| AMQPFrame::Body(channel, part.to_vec()));
    let header = AMQPFrame::Header(channel, header);
    [header].into_iter().chain(parts).map(frame).collect()
}

fn with_body(it: Basic, body: &str) -> Vec<u8> {
    let content = content(1, AMQPProperties::default(), body.as_bytes());
    [basic(it), content.concat()].concat()
}

fn publish_to(routing_key: &str, mandatory: bool) -> Basic {
    Basic::Publish(basic::Publish {
        routing_key: routing_key.into(),
        mandatory,
        ..Default::default()
    })
}

fn publish(body: &str) -> Vec<u8> {
    with_body(publish_to("orders", false), body)
}

fn ack(delivery_tag: u64, multiple: bool) -> Vec<u8> {
    basic(Basic::Ack(basic::Ack {
        delivery_tag,
        multiple,
    }))
}

impl End<DuplexStream> {
    async fn hears(&mut self, bytes: &[u8]) {
        let mut heard = vec![0; bytes.len()];
        self.0.read_exact(&mut heard).await.unwrap();
        assert!(heard == bytes, "{}", heard.escape_ascii());
    }

    async fn hears_only_the_close(&mut self) {
        let mut rest = Vec::new();
        self.0.read_to_end(&mut rest).await.unwrap();
        assert!(rest.is_empty(), "{}", rest.escape_ascii());
    }
}

struct Peers {
    client: End<DuplexStream>,
    broker: End<DuplexStream>,
}

impl Peers {
    async fn client_says(&mut self, bytes: &[u8]) {
        tokio::join!(self.client.say(bytes), self.broker.hears(bytes));
    }

    async fn broker_says(&mut self, bytes: &[u8]) {
        tokio::join!(self.broker.say(bytes), self.client.hears(bytes));
    }

    /// The broker answers the question with which the link follows a request that has no reply.
    async fn broker_is_done(&mut self) {
        let on_channel = |it| method(1, AMQPClass::Channel(it));
        let flow = channel::AMQPMethod::Flow(channel::Flow { active: true });
        self.broker.hears(&on_channel(flow)).await;
        let flow_ok = channel::AMQPMethod::FlowOk(channel::FlowOk { active: true });
        self.broker.say(&on_channel(flow_ok)).await;
    }

    /// The shortest login that a link takes.
    async fn open(&mut self) {
        use connection::AMQPMethod::{Open, OpenOk};
        let virtual_host = "own".into();
        let open = on_connection(Open(connection::Open { virtual_host }));
        self.client_says(&open).await;
        let open_ok = on_connection(OpenOk(Default::default()));
        self.broker_says(&open_ok).await;
    }
}

fn play(plan: &str, conversation: impl AsyncFnOnce(&mut Peers)) -> Bench {
    play_on("{}", plan, conversation)
}

/// The conversation begins after the protocol header.
fn play_on(table: &str, plan: &str, conversation: impl AsyncFnOnce(&mut Peers)) -> Bench {
    run(async {
        let bench = Bench::new("amqp", table, plan);
        let mut client = bench.dial(5672);
        client.say(HEADER).await;
        let mut broker = bench.accept().await;
        broker.hears(HEADER).await;
        let mut peers = Peers { client, broker };
        // The paused clock gets there only if the conversation is stuck.
        let ended = timeout(SECOND * 3600, conversation(&mut peers)).await;
        assert!(ended.is_ok(), "{}", bench.points());
        sleep(SECOND).await;
        assert_eq!(bench.injector.unfired(), 0);
        bench
    })
}

/// The points after `connect`, each with its answer.
fn answers(bench: &Bench) -> Vec<String> {
    let visits = bench.visits().into_iter().skip(1);
    let show = |visit: atmostonce_model::Visit| {
        let answer = visit.answer.map_or("none".into(), |answer| answer.text);
        format!("{}: {answer}", visit.point.operation)
    };
    visits.map(show).collect()
}
