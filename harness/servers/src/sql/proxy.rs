//! The only way to a user's server that a schema, `migrate` or a program is given.
//!
//! The server's privileges confine the link's account, but not who logs in. A program may bring the
//! user's own account from its settings, and a server may let every role into every database. So
//! each login is read before the server sees it.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use super::server::Server;
use crate::endpoint::Endpoint;
use crate::error::{Context, Result};
use crate::waiting;

/// Passes one client on to the server, if it keeps the rules.
pub(crate) type Serve =
    Box<dyn Fn(TcpStream, Arc<Rules>) -> BoxFuture<'static, io::Result<()>> + Send>;

/// Why a proxy first refused a client.
pub(super) type Refusal = Arc<OnceLock<String>>;

/// Dropping it closes its connections.
pub(super) struct Proxy {
    /// The same login, at the proxy's address.
    pub endpoint: Endpoint,
    listening: JoinHandle<()>,
}

pub(crate) struct Rules {
    server: SocketAddr,
    account: String,
    pub database: String,
    refusal: Refusal,
}

impl Proxy {
    /// Lets clients in as the link's account only.
    pub fn start(
        server: &Server,
        serve: Serve,
        database: &str,
        refusal: &Refusal,
    ) -> Result<Proxy> {
        let login = server.login(database);
        let doing = "cannot listen on loopback";
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context(doing)?;
        listener.set_nonblocking(true).context(doing)?;
        let endpoint = Endpoint {
            address: listener.local_addr().context(doing)?,
            ..login.clone()
        };
        let rules = Rules {
            server: login.address,
            account: login.url.username().into(),
            database: database.into(),
            refusal: refusal.clone(),
        };
        Ok(Proxy {
            endpoint,
            listening: waiting::spawn(listen(listener, serve, Arc::new(rules)))?,
        })
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

async fn listen(listener: std::net::TcpListener, serve: Serve, rules: Arc<Rules>) {
    let Ok(listener) = TcpListener::from_std(listener) else {
        return;
    };
    let mut connections = JoinSet::new();
    loop {
        let client = match listener.accept().await {
            Ok((client, _)) => client,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(_) => return,
        };
        while connections.try_join_next().is_some() {}
        if client.set_nodelay(true).is_ok() {
            connections.spawn(serve(client, rules.clone()));
        }
    }
}

impl Rules {
    pub async fn connect(&self) -> io::Result<TcpStream> {
        let server = TcpStream::connect(self.server).await?;
        server.set_nodelay(true)?;
        Ok(server)
    }

    pub fn check_account(&self, name: &[u8]) -> std::result::Result<(), String> {
        if name == self.account.as_bytes() {
            return Ok(());
        }
        Err(format!(
            "a login as {:?} was refused: on a server of yours, take the account \
             from the link's URL",
            String::from_utf8_lossy(name)
        ))
    }

    /// Keeps the reason for the summary, and gives the words for the client.
    pub fn refuse(&self, why: String) -> String {
        let told = format!("atmostonce: {why}");
        let _ = self.refusal.set(why);
        told
    }
}
