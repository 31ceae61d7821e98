//! Puts a trial's links on loopback, and hands each connection to its link's protocol. Each process
//! has ports of its own, which is how a link knows who is calling.

mod backend;
mod socket;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use atmostonce_links::front::{Expected, Found, Front};
use atmostonce_links::protocols::script;
use atmostonce_links::tls::Authority;
use atmostonce_links::{
    Accepted, Backend, Caller, Dialled, Gate, Handler, Injector, Peer, Server, Stream,
};
use atmostonce_model::Event;
use atmostonce_sandbox::SCRIPT_VARIABLE;
use atmostonce_scenario::{Link, Scenario};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::spawn_local;

pub(crate) use self::backend::Backends;
use self::backend::LinkBackend;
use self::socket::Socket;
pub(crate) use self::socket::connect_locally;
use crate::clock::Clock;

type Variables = Vec<(String, String)>;

pub(crate) struct Links {
    scenario: Arc<Scenario>,
    injector: Rc<Injector>,
    clock: Rc<Clock>,
    authority: Arc<Authority>,
    backends: Backends,
    handlers: HashMap<String, Rc<dyn Handler>>,
    /// By process and copy. They last for the trial, so an address that a run has stored still
    /// works for the next.
    variables: RefCell<HashMap<(Option<String>, bool), Variables>>,
}

impl Links {
    pub fn new(
        scenario: &Arc<Scenario>,
        injector: &Rc<Injector>,
        clock: &Rc<Clock>,
        authority: &Arc<Authority>,
        backends: Backends,
    ) -> Rc<Links> {
        let start = |link: &Link| (link.name.clone(), (link.spec.start)(scenario.counted));
        Rc::new(Links {
            scenario: scenario.clone(),
            injector: injector.clone(),
            clock: clock.clone(),
            authority: authority.clone(),
            backends,
            handlers: scenario.links.iter().map(start).collect(),
            variables: RefCell::default(),
        })
    }

    /// `None` for what is no table's link: a folder, or the script's.
    pub fn named(&self, name: &str) -> Option<&Link> {
        self.scenario.links.iter().find(|link| link.name == name)
    }

    /// The links' variables for this caller.
    pub fn variables(self: &Rc<Self>, caller: &Caller) -> Result<Variables, String> {
        let key = (caller.process.clone(), caller.copy);
        if let Some(known) = self.variables.borrow().get(&key) {
            return Ok(known.clone());
        }
        let listen = |link| {
            let port = self.listen(link, caller);
            port.map_err(|error| format!("link `{link}` cannot listen on loopback: {error}"))
        };
        let script = format!("127.0.0.1:{}", listen(script::LINK)?);
        let mut variables = vec![(SCRIPT_VARIABLE.to_owned(), script)];
        for link in &self.scenario.links {
            let port = listen(&link.name)?;
            let Some((name, mut url)) = link.variable(port) else {
                continue;
            };
            if link.managed().is_some() {
                url = self.backends.databases.of(&link.name).url_through(port);
            }
            variables.push((name, url));
        }
        self.variables.borrow_mut().insert(key, variables.clone());
        Ok(variables)
    }

    fn listen(self: &Rc<Self>, link: &str, caller: &Caller) -> io::Result<u16> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(1024)?;
        let port = listener.local_addr()?.port();
        self.clock.own_port(port);
        let accept = self.clone().accept(listener, link.into(), caller.clone());
        spawn_local(accept);
        Ok(port)
    }

    async fn accept(self: Rc<Self>, listener: TcpListener, link: Rc<str>, caller: Caller) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let serve = self
                        .clone()
                        .serve(stream, peer, link.clone(), caller.clone());
                    spawn_local(serve);
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    let why = format!("link `{link}` cannot take a connection: {error}");
                    self.injector.record(Event::Error(why));
                    return;
                }
            }
        }
    }

    async fn serve(
        self: Rc<Self>,
        stream: TcpStream,
        peer: SocketAddr,
        name: Rc<str>,
        mut caller: Caller,
    ) {
        tracing::debug!(link = &*name, process = caller.process, "connection");
        caller.peer = Peer::Socket(peer);
        let gate = Gate::new(&self.injector, &name, caller);
        let port = stream.local_addr().map_or(0, |address| address.port());
        let dialled = Dialled::new("127.0.0.1", port);
        let client = Socket::boxed(stream, None);
        let served = match self.named(&name) {
            Some(link) => self.serve_link(link, &gate, client, &dialled).await,
            None => {
                let limit = self.scenario.settings.rules.observed_limit;
                script::serve(gate.clone(), client, limit).await
            }
        };
        // Connections break all the time in a fault run. Only the harness's own trouble matters.
        let own = [
            ErrorKind::StorageFull,
            ErrorKind::Unsupported,
            ErrorKind::OutOfMemory,
        ];
        if let Some(error) = served.err().filter(|error| own.contains(&error.kind())) {
            gate.refuse(&error.to_string());
        }
    }

    async fn serve_link(
        &self,
        link: &Link,
        gate: &Gate,
        client: Box<dyn Stream>,
        dialled: &Dialled,
    ) -> io::Result<()> {
        let front = Front {
            gate,
            authority: &self.authority,
            dialled,
            expected: Expected::Declared(link.about),
        };
        match front.open(client).await {
            Err(error) => gate.refuse(&error.to_string()),
            Ok(Found::Nothing) => {}
            Ok(Found::Proxy(mut proxy)) => {
                while let Some((dialled, client)) = proxy.next().await {
                    Box::pin(self.serve_link(link, gate, client, &dialled)).await?;
                }
            }
            Ok(Found::Client { client, .. }) => {
                let backend = LinkBackend {
                    link,
                    backends: &self.backends,
                };
                let has_server = !matches!(link.spec.server, Server::Stub);
                let accepted = Accepted {
                    gate: gate.clone(),
                    client,
                    backend: has_server.then_some(&backend as &dyn Backend),
                    authority: &self.authority,
                    dialled,
                };
                self.handlers[&link.name].serve(accepted).await?;
            }
        }
        Ok(())
    }
}
