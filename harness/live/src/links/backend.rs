//! The way from a link to its server in one trial: a service, a server outside, or a lent database.

use std::io;
use std::rc::Rc;

use atmostonce_links::{Backend, Dialled, LocalFuture, Rows, Server, Stream, tls};
use atmostonce_scenario::Link;
use tokio::net::TcpStream;
use url::Host;

use super::socket::{Socket, connect_locally};
use crate::databases::Databases;

/// Waits until the service of this name is ready, and gives its port.
pub(crate) type ServicePort = Box<dyn Fn(&str) -> LocalFuture<'static, u16>>;

/// The servers of one trial.
pub(crate) struct Backends {
    pub databases: Rc<Databases>,
    pub service_port: ServicePort,
}

pub(super) struct LinkBackend<'a> {
    pub link: &'a Link,
    pub backends: &'a Backends,
}

impl Backend for LinkBackend<'_> {
    fn connect(&self) -> LocalFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let mut watcher = None;
            let stream = match &self.link.spec.server {
                Server::Stub => Err(io::ErrorKind::NotConnected.into()),
                Server::Service(name) => {
                    connect_locally((self.backends.service_port)(name).await).await
                }
                Server::Outside { host, port, .. } => match host {
                    Host::Domain(name) if name == "localhost" => connect_locally(*port).await,
                    Host::Domain(name) => TcpStream::connect((name.as_str(), *port)).await,
                    Host::Ipv4(address) => TcpStream::connect((*address, *port)).await,
                    Host::Ipv6(address) => TcpStream::connect((*address, *port)).await,
                },
                Server::Managed(_) => {
                    let database = self.backends.databases.of(&self.link.name);
                    watcher = Some(database.watcher());
                    TcpStream::connect(database.address()).await
                }
            };
            let server = Socket::boxed(stream?, watcher);
            match &self.link.spec.server {
                Server::Outside {
                    host,
                    port,
                    tls: true,
                } => tls::connect(server, &Dialled::new(&host.to_string(), *port).host).await,
                _ => Ok(server),
            }
        })
    }

    fn url(&self) -> Option<url::Url> {
        self.link.managed()?;
        self.backends.databases.of(&self.link.name).url().parse().ok()
    }

    fn query(&self, sql: &str) -> LocalFuture<'_, Result<Rows, String>> {
        let sql = sql.to_owned();
        Box::pin(async move { self.backends.databases.query(&self.link.name, &sql).await })
    }
}
