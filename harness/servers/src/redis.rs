//! Redis: each trial has a whole server, since scripts, channels and settings belong to no one
//! database.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::endpoint::Endpoint;
use crate::error::{Context, Result};
use crate::process::{Running, Source};
use crate::spec::Kind;
use crate::waiting::lock;

const REPLY_LIMIT: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 1 << 20;
const END: &str = "atmostonce-end";

/// Clients go first, so that none writes afterwards. Redis before 7 has no functions, and says so
/// harmlessly.
const WIPE: &str = "CLIENT KILL TYPE normal\r\nCLIENT KILL TYPE pubsub\r\nFLUSHALL\r\nSCRIPT FLUSH\r\n\
                    FUNCTION FLUSH\r\nCONFIG RESETSTAT\r\n";
const SURVEY: &str = "INFO keyspace\r\nACL LIST\r\nCONFIG GET *\r\n";

pub(crate) struct Pool {
    source: Source,
    idle: Mutex<Vec<Server>>,
}

struct Server {
    running: Running,
    /// The replies to [`SURVEY`] when it was new.
    clean: Vec<u8>,
}

pub(crate) struct Loan {
    pub endpoint: Endpoint,
    server: Option<Server>,
    pool: Arc<Pool>,
}

impl Pool {
    /// Starts the first server now, so that a failure shows before any trial.
    pub fn start(source: Source) -> Result<Pool> {
        Ok(Pool {
            idle: Mutex::new(vec![Server::start(&source)?]),
            source,
        })
    }

    pub fn lend(self: &Arc<Self>) -> Result<Loan> {
        let idle = lock(&self.idle).pop();
        let server = idle.map_or_else(|| Server::start(&self.source), Ok)?;
        Ok(Loan {
            endpoint: server.running.endpoint.clone(),
            server: Some(server),
            pool: self.clone(),
        })
    }
}

impl Server {
    fn start(source: &Source) -> Result<Server> {
        let running = Running::start(Kind::Redis, source)?;
        let address = running.endpoint.address;
        let clean = running.wait_for(|| ask(address, SURVEY).context("no answer"))?;
        Ok(Server { running, clean })
    }

    fn wipe(&self) -> io::Result<bool> {
        let address = self.running.endpoint.address;
        ask(address, WIPE)?;
        Ok(ask(address, SURVEY)? == self.clean)
    }
}

impl Drop for Loan {
    /// A server whose settings or users were changed is not used again.
    fn drop(&mut self) {
        if let Some(server) = self
            .server
            .take()
            .filter(|server| server.wipe().unwrap_or(false))
        {
            lock(&self.pool.idle).push(server);
        }
    }
}

pub(crate) fn has_blocked_clients(address: SocketAddr) -> Result<bool> {
    let clients = ask(address, "INFO clients\r\n").context("cannot ask Redis")?;
    Ok(!String::from_utf8_lossy(&clients).contains("\nblocked_clients:0\r"))
}

/// The replies as they came. They are only compared and searched, so an echo that marks their end
/// is all the parsing needed.
fn ask(address: SocketAddr, commands: &str) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect_timeout(&address, REPLY_LIMIT)?;
    stream.set_read_timeout(Some(REPLY_LIMIT))?;
    stream.write_all(format!("{commands}ECHO {END}\r\n").as_bytes())?;
    let (mut replies, mut piece, end) = (Vec::new(), [0; 16384], format!("\n{END}\r\n"));
    while !replies.ends_with(end.as_bytes()) {
        let length = stream.read(&mut piece)?;
        replies.extend_from_slice(&piece[..length]);
        if length == 0 || replies.len() > MOST_BYTES || replies.starts_with(b"-") {
            return Err(io::Error::other("Redis did not answer the commands"));
        }
    }
    Ok(replies)
}
