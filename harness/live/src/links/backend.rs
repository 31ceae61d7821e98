//! The way from a link to its server in one trial: a service, a server outside, or a lent database.

use std::io;

use atmostonce_links::{Backend, Dialled, LocalFuture, Rows, Server, Stream, tls};
use atmostonce_scenario::Link;
use tokio::net::TcpStream;
use url::Host;

use super::services::ServiceAddresses;
use super::socket::{Socket, connect_locally};
use crate::clock::Clock;
use crate::databases::Databases;

pub(super) struct LinkBackend<'a> {
    pub link: &'a Link,
    pub dialled: &'a Dialled,
    pub clock: &'a Clock,
    pub databases: &'a Databases,
    pub services: &'a ServiceAddresses,
}

impl Backend for LinkBackend<'_> {
    fn connect(&self) -> LocalFuture<'_, io::Result<Box<dyn Stream>>> {
        self.connect_offering(&[])
    }

    fn connect_offering(
        &self,
        alpn: &'static [&'static str],
    ) -> LocalFuture<'_, io::Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let mut watcher = None;
            let stream = match &self.link.spec.server {
                Server::Stub | Server::Program => Err(io::ErrorKind::NotConnected.into()),
                Server::Service(name) => self.services.connect(name, self.link, self.dialled).await,
                Server::Outside { host, port, .. } => match host {
                    Host::Domain(name) if name == "localhost" => connect_locally(*port).await,
                    Host::Domain(name) => TcpStream::connect((name.as_str(), *port)).await,
                    Host::Ipv4(address) => TcpStream::connect((*address, *port)).await,
                    Host::Ipv6(address) => TcpStream::connect((*address, *port)).await,
                },
                Server::Managed(_) => {
                    let (address, own) = self.databases.address(&self.link.name)?;
                    watcher = own;
                    TcpStream::connect(address).await
                }
            };
            let server = Socket::boxed(stream?, watcher);
            match &self.link.spec.server {
                Server::Outside {
                    host,
                    port,
                    tls: true,
                } => tls::connect(server, &Dialled::new(&host.to_string(), *port).host, alpn).await,
                _ => Ok(server),
            }
        })
    }

    fn url(&self) -> Option<url::Url> {
        self.databases.url(&self.link.name)
    }

    fn query(&self, sql: &str) -> LocalFuture<'_, Result<Rows, String>> {
        let sql = sql.to_owned();
        Box::pin(async move {
            let _asking = self.clock.hold();
            self.databases.query(&self.link.name, &sql).await
        })
    }
}
