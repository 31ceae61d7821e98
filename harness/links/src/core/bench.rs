//! Any registered protocol's link between in-memory pipes, on tokio's paused clock.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use atmostonce_model::{Effect, Event, Visit};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::task::{LocalSet, spawn_local, yield_now};
use tokio::time::timeout;
use toml::de::ValueDeserializer;

use super::testing::begin;
use crate::protocols::registry;
use crate::table::{Context, Flaw};
use crate::tls::Authority;
use crate::{
    Accepted, Backend, Caller, Counted, Dialled, Gate, Handler, Injector, LinkSpec, LocalFuture,
    Rows, Server, Stream,
};

pub(crate) const HOST: &str = "link.example.test";
pub(crate) const CLOSED: &str = "<closed>";

pub(crate) static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::new().unwrap());

/// Runs a test's body on a runtime of its own, as a property test needs.
pub(crate) fn run<T>(test: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, test)
}

/// Reads an inline table, in a scenario that has the service `server`.
pub(crate) fn read(table: &str, keys: &str) -> Result<LinkSpec, Flaw> {
    let context = Context {
        dir: Path::new("."),
        services: vec!["server"],
        allow_remote: true,
        stands_in_for: None,
    };
    let protocol = registry().named(table).unwrap();
    protocol.read(ValueDeserializer::parse(keys).unwrap(), &context)
}

/// Keeps the server's end of each connection for the test.
#[derive(Default)]
struct Pipes(RefCell<VecDeque<DuplexStream>>);

impl Backend for Pipes {
    fn connect(&self) -> LocalFuture<'_, io::Result<Box<dyn Stream>>> {
        let (ours, theirs) = duplex(64 * 1024);
        self.0.borrow_mut().push_back(theirs);
        Box::pin(async { Ok(Box::new(ours) as _) })
    }

    fn query(&self, _: &str) -> LocalFuture<'_, Result<Rows, String>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    fn url(&self) -> Option<url::Url> {
        "db://own:own-password@localhost/own".parse().ok()
    }
}

/// The link is called `link`, and its one caller `job`.
pub(crate) struct Bench {
    pub injector: Rc<Injector>,
    handler: Rc<dyn Handler>,
    pipes: Option<Rc<Pipes>>,
}

impl Bench {
    pub fn new(table: &str, keys: &str, plan: &str) -> Bench {
        let spec = read(table, keys).unwrap();
        Bench {
            injector: begin(plan).0,
            handler: (spec.start)(Counted::Inferred),
            pipes: (!matches!(spec.server, Server::Stub)).then(Rc::default),
        }
    }

    pub fn dial(&self, port: u16) -> End<DuplexStream> {
        let (ours, theirs) = duplex(64 * 1024);
        let caller = Caller {
            process: Some("job".into()),
            ..Caller::default()
        };
        let gate = Gate::new(&self.injector, "link", caller);
        let handler = self.handler.clone();
        let pipes = self.pipes.clone();
        spawn_local(async move {
            let accepted = Accepted {
                gate,
                client: Box::new(theirs),
                backend: pipes.as_deref().map(|pipes| pipes as _),
                authority: &AUTHORITY,
                dialled: &Dialled::new(HOST, port),
            };
            handler.serve(accepted).await
        });
        End(ours)
    }

    /// The server's end of the link's next connection.
    pub async fn accept(&self) -> End<DuplexStream> {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let mut waiting = self.pipes.as_ref().unwrap().0.borrow_mut();
        End(waiting.pop_front().expect("the link has not connected"))
    }

    fn all<T>(&self, read: impl Fn(&Event) -> Option<T>) -> Vec<T> {
        self.injector.events().iter().filter_map(read).collect()
    }

    pub fn visits(&self) -> Vec<Visit> {
        self.all(|event| event.visit().cloned())
    }

    /// As in `connect #1, MAIL #1`.
    pub fn points(&self) -> String {
        let points = self.all(|event| Some(event.visit()?.point.to_string()));
        points.join(", ").replace("link ", "")
    }

    pub fn effects(&self) -> Vec<Effect> {
        self.all(|event| match event {
            Event::Effect(effect) => Some(effect.clone()),
            _ => None,
        })
    }

    pub fn effect_names(&self) -> Vec<String> {
        self.effects().into_iter().map(|it| it.name).collect()
    }

    pub fn errors(&self) -> String {
        let errors = self.all(|event| match event {
            Event::Error(error) | Event::Malformed(error) => Some(error.clone()),
            _ => None,
        });
        errors.join("\n")
    }
}

/// A client or a server, played by the test.
pub(crate) struct End<S>(pub S);

impl<S: AsyncReadExt + AsyncWriteExt + Unpin> End<S> {
    pub async fn say(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.write_all(bytes.as_ref()).await.unwrap();
        self.0.flush().await.unwrap();
    }

    /// Says it in pieces of these sizes, used round and round, and lets the link read each.
    pub async fn say_in_pieces(&mut self, mut bytes: &[u8], cuts: &[usize]) {
        let mut cuts = cuts.iter().cycle();
        while let Some(cut) = cuts.next().filter(|_| !bytes.is_empty()) {
            let piece = bytes.split_off(..bytes.len().min(*cut)).unwrap();
            self.say(piece).await;
            yield_now().await;
        }
    }

    /// All that comes within a second, and whether the stream has ended.
    pub async fn hear_bytes(&mut self) -> (Vec<u8>, bool) {
        let mut bytes = Vec::new();
        let ended = timeout(Duration::from_secs(1), self.0.read_to_end(&mut bytes)).await;
        (bytes, ended.is_ok())
    }

    /// The same as text, with [`CLOSED`] for the end.
    pub async fn hear(&mut self) -> String {
        let (bytes, ended) = self.hear_bytes().await;
        String::from_utf8_lossy(&bytes).into_owned() + if ended { CLOSED } else { "" }
    }

    pub async fn ask(&mut self, bytes: impl AsRef<[u8]>) -> String {
        self.say(bytes).await;
        self.hear().await
    }
}
