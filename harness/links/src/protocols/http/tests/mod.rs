//! The link between in-memory pipes, on a paused clock, checked byte for byte.

mod faults;
#[cfg(feature = "live")]
mod http2;
mod keys;
mod meaning;
mod proxy;
mod recordings;
mod refusals;
mod replies;
mod stub;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Event, Trace, Visit};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc;
use tokio::task::spawn_local;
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
    fn stub(plan: &str) -> Bench {
        let (injector, control) = begin(plan);
        Bench {
            control,
            injector,
            link: Link::new(Config::default()),
            upstream: None,
        }
    }

    fn proxy(plan: &str) -> Bench {
        let (sender, accepted) = mpsc::unbounded_channel();
        Bench {
            upstream: Some((Pipes(sender), accepted)),
            ..Bench::stub(plan)
        }
    }

    fn with(self, config: Config) -> Bench {
        let link = Link::new(config);
        Bench { link, ..self }
    }

    async fn send(&self, request: &str) -> End {
        self.send_as("job", request).await
    }

    async fn send_as(&self, process: &str, request: &str) -> End {
        let (ours, theirs) = duplex(4096);
        let caller = Caller {
            process: Some(process.into()),
            ..Caller::default()
        };
        let gate = Gate::new(&self.injector, "api", caller);
        let link = self.link.clone();
        let upstream = self.upstream.as_ref().map(|(pipes, _)| pipes.clone());
        spawn_local(async move { link.serve(gate, theirs, upstream.as_ref()).await });
        let mut client = End(ours);
        client.say(request).await;
        client
    }

    async fn ask(&self, request: &str) -> String {
        self.send(request).await.hear().await
    }

    async fn body(&self, request: &str) -> String {
        let heard = self.ask(request).await;
        heard.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    async fn status(&self, request: &str) -> u16 {
        self.ask(request).await["HTTP/1.1 ".len()..][..3]
            .parse()
            .unwrap()
    }

    async fn accept(&mut self) -> End {
        let accepted = self.upstream.as_mut().unwrap().1.recv();
        let accepted = timeout(Duration::from_secs(1), accepted).await;
        End(accepted.unwrap().unwrap())
    }

    /// Has the upstream give this reply to a request, and returns what the caller hears.
    async fn relay(&mut self, request: &str, reply: &str) -> String {
        let mut client = self.send(request).await;
        let mut server = self.accept().await;
        server.say(reply).await;
        client.hear().await
    }

    fn effects(&self) -> Vec<String> {
        let name = |event: &Event| match event {
            Event::Effect(effect) => Some(effect.name.clone()),
            _ => None,
        };
        self.injector.events().iter().filter_map(name).collect()
    }

    fn notes(&self) -> Vec<String> {
        let note = |event| match event {
            Event::Note(note) => Some(note),
            _ => None,
        };
        self.trace().events.into_iter().filter_map(note).collect()
    }

    fn trace(&self) -> Trace {
        Trace {
            events: self.injector.events().clone(),
            ..Trace::default()
        }
    }

    fn visits<T>(&self, read: impl Fn(&Visit) -> T) -> Vec<T> {
        let trace = self.trace();
        trace.visits().map(|(_, visit)| read(visit)).collect()
    }

    fn points(&self) -> Vec<String> {
        self.visits(|visit| visit.point.to_string())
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

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    io::Write::write_all(&mut encoder, text).unwrap();
    encoder.finish().unwrap()
}

fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: link\r\n\r\n")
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
