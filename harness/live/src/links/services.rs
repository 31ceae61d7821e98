//! Where a trial's services listen: on `$PORT`, or on a port of their own that a link's `host`
//! names.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use atmostonce_links::Dialled;
use atmostonce_sandbox::Listener;
use atmostonce_scenario::Link;
use atmostonce_trial::Readiness;
use tokio::net::TcpStream;

use super::socket::connect_locally;

pub(crate) struct ServiceAddresses {
    /// Each service's `$PORT`.
    ports: BTreeMap<String, u16>,
    readiness: Rc<Readiness>,
    listeners: RefCell<BTreeMap<String, Vec<Listener>>>,
}

impl ServiceAddresses {
    pub fn new(ports: BTreeMap<String, u16>, readiness: Rc<Readiness>) -> ServiceAddresses {
        ServiceAddresses {
            ports,
            readiness,
            listeners: RefCell::default(),
        }
    }

    pub fn has(&self, service: &str) -> bool {
        self.ports.contains_key(service)
    }

    pub fn port(&self, service: &str) -> u16 {
        self.ports[service]
    }

    pub fn set_listeners(&self, service: &str, listeners: Vec<Listener>) {
        self.listeners
            .borrow_mut()
            .insert(service.to_owned(), listeners);
    }

    /// Whether this link, which leads to this service, has somewhere to connect to.
    pub async fn is_open(&self, service: &str, link: &Link) -> bool {
        let is_named = |port| {
            link.hosts
                .iter()
                .any(|host| host.port.is_none_or(|named| named == port))
        };
        self.listener(service, is_named).is_some()
            || connect_locally(self.port(service)).await.is_ok()
    }

    /// The service's listener on a port that the link's `host` names, the one dialled if possible.
    pub(super) fn named_address(
        &self,
        service: &str,
        link: &Link,
        dialled: &Dialled,
    ) -> Option<SocketAddr> {
        let hosts = || link.hosts.iter();
        let is_dialled =
            |port| port == dialled.port && hosts().any(|host| host.matches(&dialled.host, port));
        let is_named = |port| hosts().any(|host| host.port == Some(port));
        self.listener(service, is_dialled)
            .or_else(|| self.listener(service, is_named))
    }

    /// Waits until the service is ready. A caller that retries after a crash then always finds it
    /// back, however long it took to start on this machine.
    pub(super) async fn connect(
        &self,
        service: &str,
        link: &Link,
        dialled: &Dialled,
    ) -> io::Result<TcpStream> {
        self.readiness.until_ready(service).await;
        match self.named_address(service, link, dialled) {
            Some(address) => TcpStream::connect(address).await,
            None => match connect_locally(self.port(service)).await {
                // Its `host` names no port, and the service pays no heed to `$PORT`.
                Err(error) => {
                    TcpStream::connect(self.listener(service, |_| true).ok_or(error)?).await
                }
                connected => connected,
            },
        }
    }

    fn listener(&self, service: &str, wanted: impl Fn(u16) -> bool) -> Option<SocketAddr> {
        let listeners = self.listeners.borrow();
        let listener = listeners
            .get(service)?
            .iter()
            .find(|listener| wanted(listener.port));
        listener.map(|listener| listener.address)
    }
}
