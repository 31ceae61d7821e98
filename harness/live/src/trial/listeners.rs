//! Puts links on loopback. Each process has ports of its own, which is how a link knows who is
//! calling.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use atmostonce_links::protocols::http;
use atmostonce_links::protocols::script;
use atmostonce_links::{Caller, Peer, Stream};
use atmostonce_model::Event;
use atmostonce_sandbox::SCRIPT_VARIABLE;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::spawn_local;
use url::Host;

use super::{Broken, Trial, services};
use crate::Scenario;
use crate::databases::DatabaseLinks;
use crate::scenario::{LinkKind, Upstream};

type Variables = Vec<(String, String)>;

pub(super) struct Links {
    http: HashMap<String, (Rc<http::Link>, Option<Upstream>)>,
    databases: DatabaseLinks,
    /// By process and copy. They last for the trial, so an address that a run has stored still
    /// works for the next.
    addresses: RefCell<HashMap<(Option<String>, bool), Variables>>,
}

impl Links {
    pub fn new(scenario: &Scenario) -> Links {
        let http = scenario.links.iter().filter_map(|link| match &link.kind {
            LinkKind::Http { config, upstream } => Some((
                link.name.clone(),
                (http::Link::new(config.clone()), upstream.clone()),
            )),
            LinkKind::Database(_) => None,
        });
        Links {
            http: http.collect(),
            databases: DatabaseLinks::default(),
            addresses: RefCell::default(),
        }
    }

    /// Whether the link's server is a process that the trial cannot see.
    pub fn leads_outside(&self, link: &str, scenario: &Scenario) -> bool {
        match self.http.get(link) {
            Some((_, upstream)) => matches!(upstream, Some(Upstream::Server { .. })),
            None => scenario.links.iter().any(|other| other.name == link),
        }
    }

    pub fn is_http(&self, link: &str) -> bool {
        self.http.contains_key(link)
    }
}

impl Trial {
    /// The links' variables for this caller.
    pub(super) fn addresses(self: &Rc<Self>, caller: &Caller) -> Result<Variables, Broken> {
        let key = (caller.process.clone(), caller.copy);
        if let Some(known) = self.links.addresses.borrow().get(&key) {
            return Ok(known.clone());
        }
        let listen = |link| {
            self.listen(link, caller)
                .map_err(|error| format!("link `{link}` cannot listen on loopback: {error}"))
        };
        let mut variables = vec![(
            SCRIPT_VARIABLE.to_owned(),
            format!("127.0.0.1:{}", listen(script::LINK)?),
        )];
        for link in &self.rig.scenario.links {
            let port = listen(&link.name)?;
            let url = match link.kind {
                LinkKind::Http { .. } => format!("http://127.0.0.1:{port}"),
                LinkKind::Database(_) => self.databases.url(&link.name, port),
            };
            variables.push((link.env.clone(), url));
        }
        self.links
            .addresses
            .borrow_mut()
            .insert(key, variables.clone());
        Ok(variables)
    }

    fn listen(self: &Rc<Self>, link: &str, caller: &Caller) -> io::Result<u16> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(1024)?;
        let port = listener.local_addr()?.port();
        self.clock.own_port(port);
        spawn_local(
            self.clone()
                .accept(listener, link.to_owned(), caller.clone()),
        );
        Ok(port)
    }

    async fn accept(self: Rc<Self>, listener: TcpListener, link: String, caller: Caller) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => drop(spawn_local(self.clone().serve(
                    stream,
                    peer,
                    link.clone(),
                    caller.clone(),
                ))),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.injector.record(Event::Error(format!(
                        "link `{link}` cannot take a connection: {error}"
                    )));
                    return;
                }
            }
        }
    }

    async fn serve(
        self: Rc<Self>,
        stream: TcpStream,
        peer: SocketAddr,
        link: String,
        caller: Caller,
    ) {
        let gate = self.injector.gate(
            &link,
            Caller {
                peer: Peer::Socket(peer),
                ..caller
            },
        );
        let client = Socket::new(stream);
        let served = match self.links.http.get(&link) {
            Some((http, upstream)) => {
                let upstream = upstream.as_ref().map(|to| Route { trial: &self, to });
                http.serve(gate.clone(), client, upstream.as_ref()).await
            }
            None if link == script::LINK => {
                script::serve(
                    gate.clone(),
                    client,
                    self.rig.scenario.settings.rules.observed_limit,
                )
                .await
            }
            None => {
                self.links
                    .databases
                    .serve(&self.databases, gate.clone(), client)
                    .await
            }
        };
        // Connections break all the time in a fault run. Only the harness's own trouble is worth a
        // word.
        if let Err(error) = served
            && matches!(
                error.kind(),
                io::ErrorKind::StorageFull
                    | io::ErrorKind::Unsupported
                    | io::ErrorKind::OutOfMemory
            )
        {
            gate.refuse(&error.to_string());
        }
    }
}

/// The way to an HTTP link's upstream.
struct Route<'a> {
    trial: &'a Trial,
    to: &'a Upstream,
}

impl atmostonce_links::Upstream for Route<'_> {
    type Stream = Socket;

    async fn connect(&self) -> io::Result<Socket> {
        let stream = match self.to {
            Upstream::Service(name) => {
                services::connect(self.trial.services.port_when_ready(name).await).await
            }
            Upstream::Server {
                host: Host::Domain(name),
                port,
            } if name == "localhost" => services::connect(*port).await,
            Upstream::Server {
                host: Host::Domain(name),
                port,
            } => TcpStream::connect((name.as_str(), *port)).await,
            Upstream::Server {
                host: Host::Ipv4(address),
                port,
            } => TcpStream::connect((*address, *port)).await,
            Upstream::Server {
                host: Host::Ipv6(address),
                port,
            } => TcpStream::connect((*address, *port)).await,
        };
        stream.map(Socket::new)
    }
}

/// A TCP connection on either side of a link.
pub(crate) struct Socket(TcpStream);

impl Socket {
    pub fn new(stream: TcpStream) -> Socket {
        // It fails only on a connection that is already dead, and the first read says so.
        let _ = stream.set_nodelay(true);
        Socket(stream)
    }
}

impl Stream for Socket {
    fn cork(&self) {
        atmostonce_sandbox::cork(&self.0);
    }

    fn reset_on_close(&self) {
        let _ = self.0.set_zero_linger();
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
