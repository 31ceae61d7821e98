//! How a turn's publisher comes to be reachable.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;

use axum::Router;
use tokio::net::TcpListener;

use crate::Certificate;

/// Serves while it is polled. Dropping it closes the listener and its connections.
pub type Serving = Pin<Box<dyn Future<Output = ()> + Send>>;

pub trait Listen {
    /// Returns the URL at which the broker can reach `router`.
    fn listen(&self, router: Router) -> impl Future<Output = io::Result<(String, Serving)>> + Send;
}

/// Listens on a TCP address.
pub struct Tcp {
    pub address: SocketAddr,
    /// The URL that leads to `address`, where a proxy or a NAT stands between.
    pub url: Option<String>,
}

/// The same, over TLS.
pub struct Tls {
    pub tcp: Tcp,
    pub certificate: Certificate,
}

impl Tcp {
    async fn bind(&self, scheme: &str) -> io::Result<(String, TcpListener)> {
        let cannot = |error| {
            io::Error::other(format!(
                "the publisher cannot listen on {}: {error}",
                self.address
            ))
        };
        let listener = TcpListener::bind(self.address).await.map_err(cannot)?;
        let url = self
            .url
            .clone()
            .unwrap_or(format!("{scheme}://{}", listener.local_addr()?));
        Ok((url, listener))
    }
}

impl Listen for Tcp {
    async fn listen(&self, router: Router) -> io::Result<(String, Serving)> {
        let (url, listener) = self.bind("http").await?;
        Ok((url, Box::pin(crate::serve(listener, router))))
    }
}

impl Listen for Tls {
    async fn listen(&self, router: Router) -> io::Result<(String, Serving)> {
        let (url, listener) = self.tcp.bind("https").await?;
        Ok((
            url,
            Box::pin(crate::serve_tls(listener, router, self.certificate.clone())),
        ))
    }
}
