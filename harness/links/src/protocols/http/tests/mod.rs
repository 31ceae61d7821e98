//! The link between in-memory pipes, on a paused clock, checked byte for byte.

mod faults;
mod keys;
mod meaning;
mod proxy;
mod refusals;
mod stub;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Event, Trace};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};

use super::{Config, Link, Route};
use crate::core::testing::{Paused, STALL, begin};
use crate::{Caller, Gate, Injector, Upstream};

/// Hands the server's end of each connection to the test.
#[derive(Clone)]
struct Pipes(mpsc::UnboundedSender<DuplexStream>);

impl Upstream for Pipes {
    type Stream = DuplexStream;

    async fn connect(&self) -> io::Result<DuplexStream> {
        let (ours, theirs) = duplex(4096);
        self.0.send(theirs).map_err(io::Error::other).map(|()| ours)
    }
}

struct Bench {
    control: Rc<Paused>,
    injector: Rc<Injector>,
    link: Rc<Link>,
    upstream: Option<(Pipes, mpsc::UnboundedReceiver<DuplexStream>)>,
}

impl Bench {
    fn stub(plan: &str, config: Config) -> Bench {
        let (injector, control) = begin(plan);
        Bench {
            control,
            injector,
            link: Link::new(config),
            upstream: None,
        }
    }

    fn proxy(plan: &str, config: Config) -> Bench {
        let (sender, accepted) = mpsc::unbounded_channel();
        Bench {
            upstream: Some((Pipes(sender), accepted)),
            ..Bench::stub(plan, config)
        }
    }

    async fn send(&self, request: &str) -> End {
        self.send_as("job", request).await
    }

    async fn send_as(&self, process: &str, request: &str) -> End {
        let (ours, theirs) = duplex(4096);
        let gate = Gate::new(
            &self.injector,
            "api",
            Caller {
                process: Some(process.into()),
                ..Caller::default()
            },
        );
        let (link, upstream) = (
            self.link.clone(),
            self.upstream.as_ref().map(|(pipes, _)| pipes.clone()),
        );
        spawn_local(async move { link.serve(gate, theirs, upstream.as_ref()).await });
        let mut client = End(ours);
        client.say(request).await;
        client
    }

    async fn ask(&self, request: &str) -> String {
        self.send(request).await.hear().await
    }

    async fn status(&self, request: &str) -> u16 {
        self.ask(request).await["HTTP/1.1 ".len()..][..3]
            .parse()
            .unwrap()
    }

    async fn accept(&mut self) -> End {
        End(timeout(
            Duration::from_secs(1),
            self.upstream.as_mut().unwrap().1.recv(),
        )
        .await
        .unwrap()
        .unwrap())
    }

    fn effects(&self) -> Vec<String> {
        let events = self.injector.events();
        events
            .iter()
            .filter_map(|event| {
                if let Event::Effect(effect) = event {
                    Some(effect.name.clone())
                } else {
                    None
                }
            })
            .collect()
    }

    fn trace(&self) -> Trace {
        Trace {
            events: self.injector.events().clone(),
            ..Trace::default()
        }
    }

    fn points(&self) -> Vec<String> {
        self.trace()
            .visits()
            .map(|(_, visit)| visit.point.to_string())
            .collect()
    }
}

struct End(DuplexStream);

const CLOSED: &str = "<closed>";

impl End {
    async fn say(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// Everything that comes before all tasks are idle, and then [`CLOSED`] if the stream has
    /// ended.
    async fn hear(&mut self) -> String {
        let mut bytes = Vec::new();
        let ended = timeout(Duration::from_millis(1), self.0.read_to_end(&mut bytes))
            .await
            .is_ok();
        String::from_utf8(bytes).unwrap() + if ended { CLOSED } else { "" }
    }
}

fn scenario(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    LocalSet::new().block_on(&runtime, test);
}

fn post(path: &str, headers: &str, body: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nHost: link\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn post_json(path: &str, body: &str) -> String {
    post(path, "Content-Type: application/json\r\n", body)
}

fn rpc(id: u32, method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
}

fn route(request: &str, effect: &str) -> Route {
    Route {
        effect: effect.parse().ok(),
        ..Route::new(request.parse().unwrap())
    }
}

fn routes(routes: impl Into<Vec<Route>>) -> Config {
    Config {
        routes: routes.into(),
        ..Config::default()
    }
}

const EMPTY_OK: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}";

/// An order and a file, as a form.
fn upload(headers: &str, boundary: &str, file: &str) -> String {
    let part = |name, contents| {
        format!("--{boundary}\r\nContent-Disposition: form-data; name={name}\r\n\r\n{contents}\r\n")
    };
    let body = part("\"order\"", "42")
        + &part("\"file\"; filename=\"a\"", file)
        + &format!("--{boundary}--\r\n");
    post(
        "/a",
        &format!("{headers}Content-Type: multipart/form-data; boundary={boundary}\r\n"),
        &body,
    )
}
