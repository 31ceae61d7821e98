//! A go-between for tests, whose standard streams are in memory.

use std::collections::HashMap;

use tokio::io::{AsyncWriteExt, BufReader, DuplexStream};

use super::link::receive;
use super::message::{self, Channel, Ended, Ending, Greeting, Invocation, Order, Status};
use crate::core::bench::Bench;

type Pipe = BufReader<DuplexStream>;

pub(crate) struct GoBetween<'a> {
    bench: &'a Bench,
    orders: Pipe,
    pub channels: HashMap<Channel, Pipe>,
}

/// The inline table of a link to this program, from the further lines of its table in a file.
pub(crate) fn keys(program: &str, lines: &str) -> String {
    let mut table: toml::Table = lines.parse().unwrap();
    table.insert("program".to_owned(), program.into());
    toml::Value::from(table).to_string()
}

async fn connect(bench: &Bench, greeting: &Greeting) -> Pipe {
    let mut end = bench.dial(0);
    end.say(message::encode(greeting)).await;
    BufReader::new(end.0)
}

impl<'a> GoBetween<'a> {
    pub async fn start(bench: &'a Bench, arguments: &str) -> GoBetween<'a> {
        GoBetween::start_as(bench, arguments, false).await
    }

    pub async fn start_as(bench: &'a Bench, arguments: &str, is_nested: bool) -> GoBetween<'a> {
        let greeting = Greeting::Started(Invocation {
            is_nested,
            arguments: arguments.split_whitespace().map(str::to_owned).collect(),
            ..Invocation::default()
        });
        GoBetween {
            bench,
            orders: connect(bench, &greeting).await,
            channels: HashMap::new(),
        }
    }

    /// Takes the next order, and opens the channel if it asks for one.
    pub async fn order(&mut self) -> Order {
        let order = receive(&mut self.orders).await.unwrap();
        if let Order::Open(channel) = order {
            let pipe = connect(self.bench, &Greeting::Channel { pid: 0, channel }).await;
            self.channels.insert(channel, pipe);
        }
        order
    }

    pub async fn report_exit(&mut self, code: i32, was_signalled: bool) {
        let ended = message::encode(&Ended {
            status: Status::Code(code),
            was_signalled,
        });
        self.orders.write_all(&ended).await.unwrap();
    }

    /// The next order, which must be the last.
    pub async fn ending(&mut self) -> Ending {
        match self.order().await {
            Order::End(ending) => ending,
            other => panic!("{other:?}"),
        }
    }
}
