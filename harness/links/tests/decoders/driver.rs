//! Plays a conversation to a link, as its clients and as its server, between in-memory pipes and on
//! a paused clock. It needs nothing of a protocol but its entry in the registry, so it reaches
//! every decoder. The fuzzer in `fuzz/` shares it with the tests.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use atmostonce_links::front::{Expected, Found, Front};
use atmostonce_links::protocols::registry;
use atmostonce_links::table::Context;
use atmostonce_links::tls::Authority;
use atmostonce_links::{
    Accepted, Backend, Caller, Counted, Dialled, Gate, Handler, Injector, LocalFuture,
    ProcessFault, Redactor, Rows, Server, Stream, TrialControl,
};
use atmostonce_model::{Event, Plan};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, WriteHalf, duplex, split};
use tokio::task::{JoinHandle, LocalSet, spawn_local, yield_now};
use tokio::time::{Instant, sleep, timeout};
use toml::de::ValueDeserializer;

use super::targets::Target;

static AUTHORITY: LazyLock<Authority> = LazyLock::new(|| Authority::new().unwrap());

/// Longer than a link waits to join what a peer says, and shorter than any of its timeouts.
const BETWEEN_STEPS: Duration = Duration::from_millis(200);
const STALL: Duration = Duration::from_secs(5);
/// More than any conversation has, so nobody ever waits to write.
const ROOM: usize = 1 << 20;
const UNUSUAL_PORT: u16 = 4000;

/// One step of a conversation: a mark, and the bytes that are said.
///
/// | Mark | Who |
/// |---|---|
/// | `>` | the client, who with nothing to say only connects |
/// | `2` to `5` | the same, on further connections |
/// | `<` | the server, on the link's latest connection |
/// | `.`, `,` | the client closes its side; the server does |
///
/// A step with any other mark is a comment.
pub type Step = (u8, Vec<u8>);

/// All that came of a conversation.
#[derive(Debug, PartialEq)]
pub struct Played {
    pub events: Vec<Event>,
    pub clients_heard: Vec<String>,
    pub servers_heard: Vec<String>,
}

/// Each step is said in pieces of the sizes in `cuts`, used round and round. It panics if the link
/// does, or goes on after all its peers have left.
pub fn play(target: &Target, steps: &[Step], cuts: &[usize], plan: &Plan) -> Played {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        let mut conversation = Conversation::new(target, plan);
        for (mark, bytes) in steps.iter().flat_map(target.expand) {
            conversation.take(mark, &bytes, cuts).await;
            sleep(BETWEEN_STEPS).await;
        }
        conversation.finish().await
    })
}

struct Paused(Instant);

impl TrialControl for Paused {
    fn now(&self) -> Duration {
        self.0.elapsed()
    }

    fn sleep(&self, length: Duration) -> LocalFuture<'_> {
        Box::pin(sleep(length))
    }

    fn stall(&self) -> Duration {
        STALL
    }

    fn strike<'a>(&'a self, _: ProcessFault, _: &'a Caller, _: &'a str) -> LocalFuture<'a, bool> {
        Box::pin(async { true })
    }
}

/// A client or a server. It reads all that it is sent.
struct Peer {
    writer: WriteHalf<DuplexStream>,
    heard: JoinHandle<Vec<u8>>,
}

impl Peer {
    /// Also gives the link's end.
    fn new() -> (Peer, Box<dyn Stream>) {
        let (ours, theirs) = duplex(ROOM);
        let (mut reader, writer) = split(ours);
        let heard = spawn_local(async move {
            let mut heard = Vec::new();
            reader.read_to_end(&mut heard).await.unwrap();
            heard
        });
        (Peer { writer, heard }, Box::new(theirs))
    }

    async fn say(&mut self, mut bytes: &[u8], cuts: &[usize]) {
        let mut cuts = cuts.iter().cycle();
        while !bytes.is_empty() {
            let size = cuts.next().map_or(usize::MAX, |cut| *cut.max(&1));
            let (piece, rest) = bytes.split_at(size.min(bytes.len()));
            // The link may close at any byte.
            let _ = self.writer.write_all(piece).await;
            bytes = rest;
            yield_now().await;
        }
    }

    async fn close(&mut self) {
        self.writer.shutdown().await.unwrap();
    }
}

/// `None` once the conversation is over, when the server is gone.
struct Servers(RefCell<Option<Vec<Peer>>>);

impl Backend for Servers {
    fn connect(&self) -> LocalFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async {
            let mut all = self.0.borrow_mut();
            let all = all.as_mut().ok_or(io::ErrorKind::ConnectionRefused)?;
            let (server, stream) = Peer::new();
            all.push(server);
            Ok(stream)
        })
    }

    fn query(&self, _: &str) -> LocalFuture<'_, Result<Rows, String>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    fn url(&self) -> Option<url::Url> {
        "db://own:own-password@localhost/own".parse().ok()
    }
}

/// The link, and those who talk to it.
struct Conversation {
    injector: Rc<Injector>,
    /// With none, the front is played to.
    link: Option<(Rc<dyn Handler>, bool)>,
    servers: Rc<Servers>,
    clients: BTreeMap<u8, Peer>,
    tasks: Vec<JoinHandle<()>>,
}

impl Conversation {
    fn new(target: &Target, plan: &Plan) -> Conversation {
        let context = Context {
            dir: Path::new("."),
            services: vec!["server"],
            allow_remote: false,
            stands_in_for: None,
        };
        let link = target.link.map(|(table, keys)| {
            let keys = ValueDeserializer::parse(keys).unwrap();
            let spec = registry().named(table).unwrap().read(keys, &context);
            let spec = spec.unwrap();
            let is_stub = matches!(spec.server, Server::Stub);
            ((spec.start)(Counted::Inferred), is_stub)
        });
        let control = Rc::new(Paused(Instant::now()));
        let injector = Injector::new(plan, control, false, Redactor::default());
        injector.watch(true);
        Conversation {
            injector,
            link,
            servers: Rc::new(Servers(RefCell::new(Some(Vec::new())))),
            clients: BTreeMap::new(),
            tasks: Vec::new(),
        }
    }

    async fn take(&mut self, mark: u8, bytes: &[u8], cuts: &[usize]) {
        match mark {
            b'>' | b'2'..=b'5' => self.client(mark).say(bytes, cuts).await,
            b'.' => self.client(b'>').close().await,
            b'<' | b',' => {
                // The link may connect again while this one speaks.
                let all = || self.servers.0.borrow_mut();
                let latest = all().as_mut().and_then(|all| Some((all.pop()?, all.len())));
                let Some((mut server, index)) = latest else {
                    return;
                };
                match mark {
                    b'<' => server.say(bytes, cuts).await,
                    _ => server.close().await,
                }
                all().get_or_insert_default().insert(index, server);
            }
            _ => {}
        }
    }

    fn client(&mut self, mark: u8) -> &mut Peer {
        self.clients.entry(mark).or_insert_with(|| {
            let (peer, client) = Peer::new();
            let caller = Caller {
                process: Some("job".to_owned()),
                ..Caller::default()
            };
            let gate = Gate::new(&self.injector, "link", caller);
            let dialled = Dialled::new("link.example.test", UNUSUAL_PORT);
            let link = self.link.clone();
            let servers = self.servers.clone();
            self.tasks.push(spawn_local(async move {
                let Some((handler, is_stub)) = link else {
                    return meet_front(&gate, &dialled, client).await;
                };
                let accepted = Accepted {
                    gate,
                    client,
                    backend: (!is_stub).then_some(&*servers),
                    authority: &AUTHORITY,
                    dialled: &dialled,
                };
                // A connection may break in any way.
                let _ = handler.serve(accepted).await;
            }));
            peer
        })
    }

    async fn finish(self) -> Played {
        let mut clients = Vec::from_iter(self.clients.into_values());
        for client in &mut clients {
            client.close().await;
        }
        sleep(STALL * 2).await;
        let mut servers = self.servers.0.take().unwrap_or_default();
        for server in &mut servers {
            server.close().await;
        }
        for task in self.tasks {
            let ended = timeout(Duration::from_secs(3600), task).await;
            ended.expect("the link outlives its peers").unwrap();
        }
        drop(self.link);
        let heard = async |peers: Vec<Peer>| {
            let mut all = Vec::new();
            for peer in peers {
                let heard = timeout(STALL, peer.heard).await;
                let heard = heard.expect("the link keeps a connection").unwrap();
                all.push(heard.escape_ascii().to_string());
            }
            all
        };
        Played {
            clients_heard: heard(clients).await,
            servers_heard: heard(servers).await,
            events: self.injector.take_events(),
        }
    }
}

/// Notes what the front finds, also behind a proxy. Each client is sent a line.
async fn meet_front(gate: &Gate, dialled: &Dialled, client: Box<dyn Stream>) {
    let front = Front {
        gate,
        authority: &AUTHORITY,
        dialled,
        expected: Expected::Any(&registry()),
    };
    let note = |text: String| _ = gate.injector().record(Event::Note(text));
    match front.open(client).await {
        Ok(Found::Client {
            about, mut client, ..
        }) => {
            let mut read = Vec::new();
            let _ = client.write_all(b"!\n").await;
            let _ = client.read_to_end(&mut read).await;
            note(format!("{dialled} {} {}", about.table, read.escape_ascii()));
        }
        Ok(Found::Proxy(mut proxy)) => {
            while let Some((dialled, client)) = proxy.next().await {
                Box::pin(meet_front(gate, &dialled, client)).await;
            }
        }
        Ok(Found::Nothing) => {}
        Err(error) => gate.refuse(&error.to_string()),
    }
}
