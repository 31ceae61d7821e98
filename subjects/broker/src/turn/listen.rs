//! How a turn's publisher comes to be reachable.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;

use axum::Router;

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

impl Listen for Tcp {
    async fn listen(&self, router: Router) -> io::Result<(String, Serving)> {
        let cannot = |error| io::Error::other(format!("the publisher cannot listen on {}: {error}", self.address));
        let listener = tokio::net::TcpListener::bind(self.address).await.map_err(cannot)?;
        let url = self.url.clone().unwrap_or(format!("http://{}", listener.local_addr()?));
        Ok((url, Box::pin(crate::serve(listener, router))))
    }
}
