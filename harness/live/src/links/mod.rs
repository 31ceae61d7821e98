//! A trial's links, as its programs reach them.
//!
//! ```text
//! a link's variable ────────────────────────┐
//! a program's go-between ───────────────────┼─▶ a listener ─▶ `serve` ─▶ the protocol's handler
//! a captured connection ─▶ `Target::of` ────┘
//! ```
//!
//! Each caller has listeners of its own, which is how a link knows who is calling.

mod attached;
mod backend;
mod kept;
mod mocks;
mod serve;
mod services;
mod socket;
mod target;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;

use atmostonce_links::protocols::script;
use atmostonce_links::{Caller, Dialled, Peer, Stream};
use atmostonce_model::Event;
use atmostonce_sandbox::{Access, Destination, InterceptedProgram, Network, SCRIPT_VARIABLE};
use atmostonce_scenario::{Link, THIS_MACHINE};
use tokio::net::{TcpSocket, UnixListener};
use tokio::task::spawn_local;

use self::attached::Attached;
pub(crate) use self::attached::Surroundings;
pub(crate) use self::kept::KeptPorts;
pub(crate) use self::mocks::{Listening, Mock};
pub(crate) use self::services::ServiceAddresses;
use self::socket::Socket;
use self::target::Target;

type Variables = Vec<(String, String)>;

/// On whose behalf a command runs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    pub caller: Caller,
    /// It asks whether this service is ready. The links to the service hold every request until it
    /// is, so the command must go around them.
    pub probes: Option<String>,
}

pub(crate) struct Links {
    attached: Rc<Attached>,
    /// A command is known to the sandbox by its index here.
    origins: RefCell<Vec<Origin>>,
    /// These three last for the trial, so an address that a run has stored still works for the next.
    variables: RefCell<HashMap<usize, Variables>>,
    programs: RefCell<HashMap<usize, Vec<InterceptedProgram>>>,
    redirections: RefCell<HashMap<(usize, Destination), Access>>,
}

impl Links {
    pub fn new(surroundings: Surroundings) -> Rc<Links> {
        let links = Links {
            attached: Rc::new(Attached::new(surroundings)),
            origins: RefCell::default(),
            variables: RefCell::default(),
            programs: RefCell::default(),
            redirections: RefCell::default(),
        };
        if let Some(network) = &links.attached.around.network {
            let hosts = links
                .attached
                .scenario()
                .links
                .iter()
                .flat_map(|link| &link.hosts);
            let local = hosts.filter(|host| host.is_on_this_machine());
            local
                .filter_map(|host| host.port)
                .for_each(|port| network.intercept(port));
            if links.attached.scenario().has_mocks() {
                network.intercept_own_ports();
            }
        }
        Rc::new(links)
    }

    /// `None` for what is no protocol's link: a folder, or the script's.
    pub fn named(&self, name: &str) -> Option<Rc<Link>> {
        self.attached.named(name).map(|(link, _)| link)
    }

    /// The trial's network, for a command of this origin. `None` with no sandbox.
    pub fn network(&self, origin: &Origin) -> Option<Network> {
        let network = self.attached.around.network.as_ref()?;
        Some(network.for_caller(self.index_of(origin)))
    }

    /// The links' variables, for a command of this origin.
    pub fn variables(&self, origin: &Origin) -> Result<Variables, String> {
        let index = self.index_of(origin);
        if let Some(known) = self.variables.borrow().get(&index) {
            return Ok(known.clone());
        }
        let around = &self.attached.around;
        let is_service = |name: &&str| around.services.has(name);
        let service = origin.caller.process.as_deref().filter(is_service);
        let kept = around.kept_ports.as_deref().zip(service);
        let script = format!("127.0.0.1:{}", self.port_of(origin, script::LINK, kept)?);
        let mut variables = vec![(SCRIPT_VARIABLE.to_owned(), script)];
        let links = self.attached.scenario().links.iter();
        for link in links.filter(|link| link.env.is_some()) {
            let probed = origin.probes.as_ref().filter(|name| link.leads_to(name));
            let port = match probed {
                Some(service) => around.services.port(service),
                None => self.port_of(origin, &link.name, kept)?,
            };
            let own_url = around.databases.url_through(&link.name, port);
            let variable = link.variable(port);
            variables.extend(variable.map(|(name, url)| (name, own_url.unwrap_or(url))));
        }
        self.variables.borrow_mut().insert(index, variables.clone());
        Ok(variables)
    }

    /// The programs that lead a command of this origin to a link. One that is not under test runs
    /// the real ones by itself, unless a route may answer for them.
    pub fn programs(&self, origin: &Origin) -> Result<Vec<InterceptedProgram>, String> {
        let index = self.index_of(origin);
        if let Some(known) = self.programs.borrow().get(&index) {
            return Ok(known.clone());
        }
        let mut programs = Vec::new();
        for (link, program) in crate::programs::of(self.attached.scenario()) {
            if link.is_stub() || program.is_partly_stubbed || origin.caller.process.is_some() {
                programs.push(InterceptedProgram {
                    name: program.name.clone(),
                    port: self.port_of(origin, &link.name, None)?,
                    is_stub: link.is_stub(),
                    is_partly_stubbed: program.is_partly_stubbed,
                });
            }
        }
        self.programs.borrow_mut().insert(index, programs.clone());
        Ok(programs)
    }

    /// That of a new listener. It is the same in each trial for a service whose ports are kept.
    fn port_of(
        &self,
        origin: &Origin,
        link: &str,
        kept: Option<(&KeptPorts, &str)>,
    ) -> Result<u16, String> {
        let target = Target::Link(link.to_owned());
        let wanted = kept.map_or(Ok(0), |(kept, service)| kept.port(service, link));
        let address = wanted.and_then(|port| self.listen(origin, target, None, port));
        let port = address.map(|address| address.port());
        port.map_err(|error| format!("link `{link}` cannot listen on loopback: {error}"))
    }

    /// Tells the sandbox where each connection goes. It ends only with an error.
    pub async fn capture(&self) -> String {
        let Some(network) = &self.attached.around.network else {
            return std::future::pending().await;
        };
        let decide = |origin, destination: &Destination| {
            self.access(origin, destination).unwrap_or_else(|error| {
                let why = format!("cannot stand in for {destination}: {error}");
                self.attached.around.injector.record(Event::Error(why));
                Access::Refuse
            })
        };
        let error = network.serve(decide).await;
        format!("the sandbox cannot go on capturing connections: {error}")
    }

    fn access(&self, index: usize, destination: &Destination) -> io::Result<Access> {
        let origin = self.origins.borrow()[index].clone();
        let dialled = match destination {
            Destination::Tcp { host, port } => Dialled::new(&host.to_string(), *port),
            socket => Dialled {
                host: socket.to_string(),
                port: 0,
            },
        };
        let target = Target::of(&self.attached, &dialled);
        if let Some(service) = &origin.probes {
            let services = &self.attached.around.services;
            match &target {
                Target::Link(name) => {
                    if let Some(link) = self.named(name).filter(|link| link.leads_to(service)) {
                        let address = services.named_address(service, &link, &dialled);
                        let port = (Ipv4Addr::LOCALHOST, services.port(service)).into();
                        return Ok(Access::Redirect(address.unwrap_or(port)));
                    }
                }
                // A stub's answer would pass for the service's.
                Target::Unnamed if dialled.host == THIS_MACHINE => return Ok(Access::Refuse),
                _ => {}
            }
        }
        let key = (index, destination.clone());
        let known = self.redirections.borrow().get(&key).cloned();
        let access = match (target, known) {
            (Target::Allowed, _) => return Ok(Access::Allow),
            (Target::Closed, _) => return Ok(Access::Refuse),
            (Target::Own(address), _) => return Ok(Access::Redirect(address)),
            (_, Some(known)) => return Ok(known),
            (target, None) if dialled.port == 0 => self.listen_at_path(&origin, target, dialled)?,
            (target, None) => Access::Redirect(self.listen(&origin, target, Some(dialled), 0)?),
        };
        self.redirections.borrow_mut().insert(key, access.clone());
        Ok(access)
    }

    fn index_of(&self, origin: &Origin) -> usize {
        let mut origins = self.origins.borrow_mut();
        origins
            .iter()
            .position(|known| known == origin)
            .unwrap_or_else(|| {
                origins.push(origin.clone());
                origins.len() - 1
            })
    }

    /// With nothing `dialled`, clients know the listener by its own address.
    fn listen(
        &self,
        origin: &Origin,
        target: Target,
        dialled: Option<Dialled>,
        port: u16,
    ) -> io::Result<SocketAddr> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(port != 0)?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
        let listener = socket.listen(1024)?;
        let address = listener.local_addr()?;
        let around = &self.attached.around;
        if dialled.is_none() {
            around
                .network
                .iter()
                .for_each(|network| network.pass_through(address.port()));
        }
        let dialled = dialled.unwrap_or_else(|| Dialled::new("127.0.0.1", address.port()));
        self.accept(origin, target, dialled, async move || {
            let (stream, peer) = listener.accept().await?;
            Ok((Socket::boxed(stream, None), Peer::Socket(peer)))
        });
        Ok(address)
    }

    fn listen_at_path(
        &self,
        origin: &Origin,
        target: Target,
        dialled: Dialled,
    ) -> io::Result<Access> {
        let dir = tempfile::TempDir::new_in(self.attached.around.config.session.scratch())?;
        let path = dir.path().join("s");
        let listener = UnixListener::bind(&path)?;
        self.accept(origin, target, dialled, async move || {
            let _kept = &dir;
            let (stream, _) = listener.accept().await?;
            let pid = stream.peer_cred()?.pid();
            let peer = pid.map_or(Peer::Unknown, |pid| Peer::Pid(pid.cast_unsigned()));
            Ok((Socket::unix(stream), peer))
        });
        Ok(Access::RedirectUnix(path))
    }

    fn accept(
        &self,
        origin: &Origin,
        target: Target,
        dialled: Dialled,
        next: impl AsyncFn() -> io::Result<(Box<dyn Stream>, Peer)> + 'static,
    ) {
        let attached = self.attached.clone();
        let caller = origin.caller.clone();
        spawn_local(async move {
            loop {
                match next().await {
                    Ok((client, peer)) => {
                        let connection = serve::Connection {
                            attached: attached.clone(),
                            caller: Caller {
                                peer,
                                ..caller.clone()
                            },
                        };
                        spawn_local(connection.serve(target.clone(), dialled.clone(), client));
                    }
                    Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        let why = format!("cannot take a connection to {dialled}: {error}");
                        attached.around.injector.record(Event::Error(why));
                        return;
                    }
                }
            }
        });
    }
}
