//! The servers that a job with `mocks` starts for itself. Each becomes a link, whose writes count
//! as a stub's would. A server of another protocol, such as a fixture's own Redis, is left alone.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_links::{
    Accepted, Backend, Caller, Counted, Dialled, Gate, Handler, LinkSpec, LocalFuture, Match,
    Rewound, Rows, Stream,
};
use atmostonce_scenario::{Scenario, THIS_MACHINE};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::attached::Attached;
use super::serve::splice;
use super::socket::Socket;
use super::target::Target;

/// A client that is silent for this long may be waiting for its server to speak first.
const SILENCE: Duration = Duration::from_millis(250);
const LONGEST_OPENING: usize = 64 * 1024;

/// Who has one of the trial's own ports.
pub(crate) enum Listening {
    Mock(Mock),
    /// A service, or a job that has no `mocks`.
    Other,
}

/// A port is new in every trial, so a mock is known by its place among those that its job opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mock {
    pub index: usize,
    pub address: SocketAddr,
}

/// Each mock's state, by its index. It outlasts a run, as a stub's does.
#[derive(Default)]
pub(super) struct Mocks(RefCell<HashMap<usize, Rc<dyn Handler>>>);

/// Where this leads, if it is a port of the trial's own that only `mocks` has us asked about.
pub(super) fn target(attached: &Attached, dialled: &Dialled) -> Option<Target> {
    let around = &attached.around;
    let network = around.network.as_ref()?;
    if !attached.scenario().has_mocks()
        || dialled.host != THIS_MACHINE
        || network.intercepts(dialled.port)
    {
        return None;
    }
    let address = network.address_of(dialled.port)?;
    Some(match (around.listening_on)(dialled.port) {
        Some(Listening::Mock(_)) => Target::Mock,
        Some(Listening::Other) => Target::Own(address),
        // If the kernel were left to refuse it, a mock that began to listen meanwhile would be
        // reached unseen.
        None => Target::Closed,
    })
}

pub(super) async fn serve(
    attached: &Attached,
    caller: &Caller,
    dialled: &Dialled,
    mut client: Box<dyn Stream>,
) -> io::Result<()> {
    let around = &attached.around;
    let Some(Listening::Mock(mock)) = (around.listening_on)(dialled.port) else {
        return Ok(());
    };
    let name = name(attached.scenario(), mock.index);
    let (opening, spec, server) = listen(attached, mock, &mut client).await?;
    let client = Box::new(Rewound::new(client, &opening));
    let Some(spec) = spec else {
        if opening.is_empty() && server.is_none() {
            return Ok(());
        }
        around.injector.note(format!(
            "The job's own server `{name}` speaks no plain HTTP, so what it was sent met no fault \
             and is not judged."
        ));
        let server = match server {
            Some(server) => server,
            None => TcpStream::connect(mock.address).await?,
        };
        return splice(client, server).await;
    };
    // A server with one thread would wait on this connection, and take no other.
    drop(server);
    let start = || (spec.start)(Counted::AsStub);
    let handlers = &attached.mocks.0;
    let handler = Rc::clone(
        handlers
            .borrow_mut()
            .entry(mock.index)
            .or_insert_with(start),
    );
    let accepted = Accepted {
        gate: Gate::new(&around.injector, &name, caller.clone()),
        client,
        backend: Some(&mock),
        authority: &around.config.session.authority,
        dialled,
    };
    handler.serve(accepted).await
}

/// Waits until either side shows the protocol. Returns what the client has sent, the link that can
/// serve it, and the connection to the server if that had to be heard too.
async fn listen(
    attached: &Attached,
    mock: Mock,
    client: &mut Box<dyn Stream>,
) -> io::Result<(Vec<u8>, Option<LinkSpec>, Option<TcpStream>)> {
    let mut opening = Vec::new();
    let mut server: Option<TcpStream> = None;
    loop {
        let server_speaks = async {
            match &server {
                Some(server) => drop(server.peek(&mut [0]).await),
                None => std::future::pending().await,
            }
        };
        let may_give_up = server.is_none() || !opening.is_empty();
        let read = tokio::select! {
            biased;
            read = client.read_buf(&mut opening) => Some(read?),
            () = server_speaks => Some(0),
            () = attached.around.clock.sleep(SILENCE), if may_give_up => None,
        };
        match read {
            None if opening.is_empty() => server = Some(TcpStream::connect(mock.address).await?),
            None | Some(0) => return Ok((opening, None, server)),
            Some(_) => match recognise(attached.scenario(), &opening) {
                Some((Match::Yes, spec)) => return Ok((opening, Some(spec), server)),
                Some(_) if opening.len() < LONGEST_OPENING => {}
                _ => return Ok((opening, None, server)),
            },
        }
    }
}

/// The likeliest of the protocols whose links can judge a mock.
fn recognise(scenario: &Scenario, opening: &[u8]) -> Option<(Match, LinkSpec)> {
    let automatic = &scenario.sandbox.as_ref()?.automatic;
    let candidates = automatic.registry.0.iter().filter_map(|protocol| {
        let about = protocol.about();
        let confidence = (about.recognition.first_bytes)(opening);
        let spec = (confidence > Match::No).then(|| automatic.stub(about, &scenario.dir))??;
        spec.judges_mocks.then_some((confidence, spec))
    });
    candidates.max_by_key(|(confidence, _)| *confidence)
}

/// `mock`, `mock-2` and so on.
fn name(scenario: &Scenario, index: usize) -> String {
    let numbered = (2..).map(|number| format!("mock-{number}"));
    let names = ["mock".to_owned()].into_iter().chain(numbered);
    let mut free = names.filter(|name| !scenario.has_name(name));
    free.nth(index).unwrap_or_default()
}

impl Backend for Mock {
    fn connect(&self) -> LocalFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async { Ok(Socket::boxed(TcpStream::connect(self.address).await?, None)) })
    }

    fn query(&self, _sql: &str) -> LocalFuture<'_, Result<Rows, String>> {
        Box::pin(async { Err("a mock takes no SQL".to_owned()) })
    }

    fn url(&self) -> Option<url::Url> {
        None
    }
}
