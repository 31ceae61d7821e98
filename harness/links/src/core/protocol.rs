//! All that the rest of the harness knows of a protocol.
//!
//! ```text
//! Protocol ──read(table)──▶ LinkSpec ──start──▶ Handler ──serve(connection)──▶ carry
//! one in the registry       one for a table     one for a link in a trial
//! ```

use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use schemars::{Schema, SchemaGenerator};
use toml::de::ValueDeserializer;

use super::control::LocalFuture;
use super::dialled::Dialled;
use super::gate::Gate;
use super::program::Program;
use super::recognition::{Opening, Recognition};
use super::stream::{Stream, Upstream};
use super::table::{At, Command, Context, Flaw};
use super::tls::Authority;

pub trait Protocol: Sync {
    fn about(&self) -> About;

    fn reached_by(&self) -> Reach {
        Reach::Address
    }

    /// The JSON Schema of one `[TABLE.NAME]`.
    fn schema(&self, generator: &mut SchemaGenerator) -> Schema;

    /// Reads and checks one `[TABLE.NAME]`, less `env` and `host`, which every link with an
    /// address has. An automatic link is read from an empty one.
    fn read(&self, table: ValueDeserializer, context: &Context) -> Result<LinkSpec, Flaw>;

    /// Whether `--harmless` with this text means one of its operations. `None` if any text could.
    fn is_own_operation(&self, _text: &str) -> Option<bool> {
        None
    }

    /// Commented lines with which `init` ends the table of a link of this name, on which a
    /// baseline has made these operations.
    fn example(&self, _link: &str, _operations: &[String]) -> String {
        String::new()
    }
}

/// How programs come to a protocol's links.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// They connect. Its tables have `env` or `host`, and its flag takes a variable.
    Address,
    /// They start a [program](crate::program), which its tables name with `program`, as its flag
    /// does. It has no automatic links.
    Program,
}

/// The fixed facts of a protocol.
#[derive(Debug, Clone, Copy)]
pub struct About {
    /// The name of its tables and of its flag. Its server, if it has one, goes by the same.
    pub table: &'static str,
    /// Its name in messages.
    pub title: &'static str,
    /// The help of `--TABLE VAR`. If it is empty, there is no such flag.
    pub flag_help: &'static str,
    /// The scheme of the URL in a link's variable.
    pub scheme: &'static str,
    /// Its table takes `schema`, and `[effects]` and `[claims]` can query its server.
    pub takes_sql: bool,
    pub recognition: Recognition,
}

impl About {
    pub fn can_be_recognised(&self) -> bool {
        !matches!(self.recognition.opening, Opening::Unknown)
    }
}

/// What one table says.
#[derive(Clone)]
pub struct LinkSpec {
    pub server: Server,
    /// For a link that is reached by starting it.
    pub program: Option<Program>,
    /// Writes that need no judging, by their names or first words.
    pub harmless: Vec<At<String>>,
    /// The `duplicate` fault is tried.
    pub duplicate: bool,
    /// It names effects, so none are inferred.
    pub names_effects: bool,
    /// It can be started with [`Counted::AsStub`].
    pub judges_mocks: bool,
    /// Its names in a TLS handshake, best first, if they are not those of its protocol.
    pub alpn: Option<&'static [&'static str]>,
    pub start: Start,
}

/// Makes a link's state for one trial.
pub type Start = Arc<dyn Fn(Counted) -> Rc<dyn Handler> + Send + Sync>;

/// Which effects a trial counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Counted {
    Declared,
    /// The scenario declares none.
    Inferred,
    /// The server is a mock, so each write that it accepts counts as it would on a stub.
    AsStub,
}

impl LinkSpec {
    pub fn new<H: Handler + 'static>(
        server: Server,
        start: impl Fn(Counted) -> Rc<H> + Send + Sync + 'static,
    ) -> LinkSpec {
        LinkSpec {
            server,
            program: None,
            harmless: Vec::new(),
            duplicate: false,
            names_effects: false,
            judges_mocks: false,
            alpn: None,
            start: Arc::new(move |counted| start(counted)),
        }
    }
}

/// Who answers behind a link.
#[derive(Debug, Clone)]
pub enum Server {
    /// The link itself.
    Stub,
    /// One of the scenario's services, by its name.
    Service(String),
    /// A server that is running already.
    Outside {
        host: url::Host,
        port: u16,
        tls: bool,
    },
    /// The real program, which its caller starts.
    Program,
    /// One that the `servers` crate lends to each trial.
    Managed(ManagedServer),
}

#[derive(Debug, Clone, Default)]
pub struct ManagedServer {
    pub schema: Option<PathBuf>,
    pub migrate: Option<Command>,
    /// A server of the user's.
    pub url: Option<String>,
    pub image: Option<String>,
    /// The `restart` faults are tried.
    pub restart: bool,
    /// Every trial talks to the same state.
    pub is_shared: bool,
}

/// One link in one trial. All its connections share it.
pub trait Handler {
    /// Serves one connection until either side closes it.
    fn serve<'a>(&'a self, accepted: Accepted<'a>) -> LocalFuture<'a, io::Result<()>>;
}

/// One connection, as the front hands it over.
pub struct Accepted<'a> {
    pub gate: Gate,
    pub client: Box<dyn Stream>,
    /// With none, the link is a stub.
    pub backend: Option<&'a dyn Backend>,
    /// For a protocol that starts TLS in the middle of its own talk.
    pub authority: &'a Authority,
    pub dialled: &'a Dialled,
}

/// Rows of text, with NULL as `None`.
pub type Rows = Vec<Vec<Option<String>>>;

/// A link's way to its server.
pub trait Backend {
    fn connect(&self) -> LocalFuture<'_, io::Result<Box<dyn Stream>>>;

    /// The same, and offers these protocols to a server that speaks TLS. Fails with `InvalidData`
    /// if it refuses them all.
    fn connect_offering(
        &self,
        _alpn: &'static [&'static str],
    ) -> LocalFuture<'_, io::Result<Box<dyn Stream>>> {
        self.connect()
    }

    /// Asks a managed server directly, in a session of the harness's own.
    fn query(&self, sql: &str) -> LocalFuture<'_, Result<Rows, String>>;

    /// The URL of the trial's database on a managed server, with its account.
    fn url(&self) -> Option<url::Url>;
}

impl dyn Backend + '_ {
    /// For a link that has no way to tell its client why the server cannot be reached.
    pub(crate) async fn connect_or_note(&self, gate: &Gate) -> Option<Box<dyn Stream>> {
        let connected = Backend::connect(self).await.inspect_err(|error| {
            let link = gate.link();
            let note = format!("The upstream of `{link}` could not be reached: {error}.");
            gate.injector.note(note);
        });
        connected.ok()
    }
}

impl Upstream for &dyn Backend {
    type Stream = Box<dyn Stream>;

    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        Backend::connect(*self).await
    }
}

/// The protocols that a scenario may use.
#[derive(Clone)]
pub struct Registry(pub Vec<&'static dyn Protocol>);

impl Registry {
    pub fn named(&self, table: &str) -> Option<&'static dyn Protocol> {
        let mut all = self.0.iter().copied();
        all.find(|protocol| protocol.about().table == table)
    }

    /// Those that a connection may turn out to speak.
    pub fn with_addresses(&self) -> Registry {
        let all = self.0.iter().copied();
        Registry(all.filter(|it| it.reached_by() == Reach::Address).collect())
    }

    /// Puts this one in the place of the one with the same table.
    pub fn replace(&mut self, protocol: &'static dyn Protocol) {
        let is_same = |known: &&mut &dyn Protocol| known.about().table == protocol.about().table;
        self.0
            .iter_mut()
            .filter(is_same)
            .for_each(|known| *known = protocol);
    }

    /// Those whose servers can be queried, as in `A or B`.
    pub fn taking_sql(&self, word: impl Fn(About) -> String) -> String {
        let all = self.0.iter().map(|protocol| protocol.about());
        all.filter(|about| about.takes_sql)
            .map(word)
            .collect::<Vec<_>>()
            .join(" or ")
    }
}
