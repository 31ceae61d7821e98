//! The harness's half of network capture. The other half is the tracer's network handler, which
//! stops a program at each call that gives an address, and asks here what to put in its place.
//!
//! ```text
//! program ── connect ── tracer ── Question ── Router ─┬─ a program of the trial, on a private port
//!                                                     ├─ the name server, or a sink for UDP
//!                                                     └─ the harness's policy: an `Access`
//! ```

mod destination;
mod dns;
mod names;
mod ports;
mod router;
mod sinks;
mod unix;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use futures_util::future::try_join;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

pub use self::destination::{Access, Destination, Host};
use self::dns::NameServer;
use self::router::{Routed, Router};
use crate::message::CallId;
use crate::routing::{Address, Answer, Question, Transport};
use crate::supervisor_handle::SupervisorHandle;

/// One trial's network, which all its captured commands share. See [`crate::Launch::network`].
#[derive(Clone)]
pub struct Network(Arc<Shared>, usize);

struct Shared {
    router: Mutex<Router>,
    name_server: NameServer,
    /// It cannot outgrow the trial's threads, each of which waits for its answer.
    asked: UnboundedSender<Asked>,
    unanswered: tokio::sync::Mutex<UnboundedReceiver<Asked>>,
    first_allowed: OnceLock<Destination>,
}

/// It begins with the number of the caller.
type Asked = (usize, Weak<SupervisorHandle>, CallId, Question);

impl Network {
    pub fn new() -> io::Result<Network> {
        let (asked, unanswered) = mpsc::unbounded_channel();
        Ok(Network(
            Arc::new(Shared {
                router: Mutex::default(),
                name_server: NameServer::bind()?,
                asked,
                unanswered: unanswered.into(),
                first_allowed: OnceLock::new(),
            }),
            0,
        ))
    }

    /// The same network, for a command that the policy is to know by this number.
    pub fn for_caller(&self, number: usize) -> Network {
        Network(self.0.clone(), number)
    }

    /// The real address behind a TCP port of this machine, if it is the trial's own.
    pub fn address_of(&self, port: u16) -> Option<SocketAddr> {
        let address = (Ipv4Addr::LOCALHOST, port).into();
        self.router().ports.find(Transport::Tcp, address)
    }

    /// The TCP ports that the trial's programs have bound by their numbers.
    pub fn fixed_ports(&self) -> Vec<u16> {
        self.router().ports.fixed()
    }

    /// What a program means by a name or an address that it has told to a proxy.
    pub fn host_called(&self, name: &str) -> Host {
        match name.parse() {
            Ok(address) => self.router().names.host_at(address),
            Err(_) => Host::called(name),
        }
    }

    /// Answers the trial's programs, which wait whenever this is not polled. It ends only with an
    /// error. `policy` is asked at least once about each connection that would leave the trial.
    pub async fn serve(&self, policy: impl FnMut(usize, &Destination) -> Access) -> io::Error {
        let look_ups = |request: &[u8]| dns::reply(request, &mut self.router().names);
        let served = try_join(self.0.name_server.serve(look_ups), self.answer_all(policy)).await;
        served.err().unwrap_or(io::ErrorKind::BrokenPipe.into())
    }

    /// Says that this port of 127.0.0.1 is the same for the trial as for the harness, whichever of
    /// them listens on it. Call it before a program can use the port.
    pub fn pass_through(&self, port: u16) {
        self.router().ports.pass_through(port);
    }

    /// Has the policy asked about this port of this machine even when a program listens on it.
    pub fn intercept(&self, port: u16) {
        self.router().intercepted.insert(port);
    }

    /// Whether [`Network::intercept`] has named this port.
    pub fn intercepts(&self, port: u16) -> bool {
        self.router().intercepted.contains(&port)
    }

    /// Has the policy asked about the ports that programs bind, too.
    pub fn intercept_own_ports(&self) {
        self.router().intercepts_own = true;
    }

    /// The destinations of UDP datagrams that went nowhere.
    pub fn dropped_datagrams(&self) -> Vec<(Host, u16)> {
        self.router().sinks.used()
    }

    /// The first real thing outside the trial that a program was let through to.
    pub(crate) fn first_allowed(&self) -> Option<&Destination> {
        self.0.first_allowed.get()
    }

    pub(crate) fn take_questions(&self, handle: &Arc<SupervisorHandle>) {
        for (id, question) in handle.state().questions.drain(..) {
            // This cannot fail: `self` holds the receiver.
            let _ = self
                .0
                .asked
                .send((self.1, Arc::downgrade(handle), id, question));
        }
    }

    fn router(&self) -> MutexGuard<'_, Router> {
        self.0.router.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn answer_all(
        &self,
        mut policy: impl FnMut(usize, &Destination) -> Access,
    ) -> io::Result<()> {
        let mut unanswered = self.0.unanswered.lock().await;
        while let Some((caller, handle, id, question)) = unanswered.recv().await {
            // The harness's own want of ports or descriptors must not pass for the program's.
            let routed = self.router().route(question, &self.0.name_server)?;
            let answer = match routed {
                Routed::Inside(answer) => answer,
                Routed::Outside(destination) => {
                    let access = policy(caller, &destination);
                    tracing::debug!(%destination, ?access, "a program connects");
                    self.grant(access, destination).await
                }
            };
            if let Some(handle) = handle.upgrade() {
                handle.answer(id, answer);
            }
        }
        Ok(())
    }

    async fn grant(&self, access: Access, destination: Destination) -> Answer {
        if access == Access::Allow {
            self.0.first_allowed.get_or_init(|| destination.clone());
        }
        match (access, destination) {
            (
                Access::Allow,
                Destination::Tcp {
                    host: Host::Name(name),
                    port,
                },
            ) => match look_up(&name, port).await {
                Some(real) => Answer::Use(Address::Inet(real)),
                None => Answer::Fail(libc::EHOSTUNREACH),
            },
            (Access::Allow, _) => Answer::Unchanged,
            (Access::Redirect(real), Destination::Tcp { .. }) => Answer::Use(Address::Inet(real)),
            (_, Destination::Tcp { .. }) => Answer::Fail(libc::ECONNREFUSED),
            (Access::RedirectUnix(path), _) => Answer::Use(Address::Path(path.into())),
            (_, Destination::Unix(path)) if !path.exists() => Answer::Fail(libc::ENOENT),
            _ => Answer::Fail(libc::ECONNREFUSED),
        }
    }
}

/// IPv4 comes first, since the program has made its socket for a made-up address of that family.
async fn look_up(name: &str, port: u16) -> Option<SocketAddr> {
    let addresses = tokio::net::lookup_host((name, port)).await.ok()?;
    addresses.min_by_key(SocketAddr::is_ipv6)
}
