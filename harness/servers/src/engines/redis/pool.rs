//! Each trial has a whole server, since scripts, channels and settings belong to no one
//! database.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use atmostonce_model::Collection;
use atmostonce_sandbox::{ServerClock, Timeouts};

use super::keys;
use super::product::PRODUCT;
use crate::endpoint::Endpoint;
use crate::error::{Context, Error, Result};
use crate::process::{Running, Source};
use crate::stock::{Loan, Stock};
use crate::turns::Company;
use crate::waiting::lock;
use crate::watcher::Watcher;

const REPLY_LIMIT: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 1 << 20;
const END: &str = "atmostonce-end";

/// Clients go first, so that none writes afterwards. Redis before 7 has no functions, and says so
/// harmlessly.
const WIPE: &str = "CLIENT KILL TYPE normal\r\nCLIENT KILL TYPE pubsub\r\nFLUSHALL\r\n\
                    SCRIPT FLUSH\r\nFUNCTION FLUSH\r\nCONFIG RESETSTAT\r\n";
const SURVEY: &str = "INFO keyspace\r\nACL LIST\r\nCONFIG GET *\r\n";
/// The setting without which Redis tells nobody that a key has expired.
const KEYSPACE_EVENTS: &str = "notify-keyspace-events";

pub(super) struct Pool {
    source: Source,
    /// It was started for trials that may skip time.
    pub skips: bool,
    follows_clock: bool,
    idle: Mutex<Vec<Server>>,
}

struct Server {
    running: Running,
    /// The replies to [`SURVEY`] when it was new.
    clean: Vec<u8>,
}

/// Shared as it is: the harness changes nothing there.
pub(super) struct UsersServer(pub Endpoint);

struct LentServer {
    endpoint: Endpoint,
    /// `None` if it is the user's.
    own: Option<(Server, Arc<Pool>)>,
}

impl Pool {
    /// Starts the first server now, so that a failure shows before any trial.
    pub fn start(source: &Source, skips: bool) -> Result<Pool> {
        let first = Server::start(source, skips)?;
        Ok(Pool {
            skips,
            follows_clock: first.running.clock().is_some(),
            idle: Mutex::new(vec![first]),
            source: source.clone(),
        })
    }
}

impl Stock for Pool {
    fn lend(self: Arc<Self>, _: Company) -> Result<Box<dyn Loan>> {
        let idle = lock(&self.idle).pop();
        let server = idle.map_or_else(|| Server::start(&self.source, self.skips), Ok)?;
        Ok(Box::new(LentServer {
            endpoint: server.running.endpoint.clone(),
            own: Some((server, self)),
        }))
    }

    fn follows_clock(&self) -> bool {
        self.follows_clock
    }
}

impl Stock for UsersServer {
    fn lend(self: Arc<Self>, _: Company) -> Result<Box<dyn Loan>> {
        let endpoint = self.0.clone();
        Ok(Box::new(LentServer {
            endpoint,
            own: None,
        }))
    }

    fn is_shared(&self) -> bool {
        true
    }
}

impl Server {
    fn start(source: &Source, skips: bool) -> Result<Server> {
        let timeouts = skips.then_some(Timeouts::ByHousekeeper);
        let running = Running::start_on_clock(&PRODUCT, source, timeouts)?;
        let address = running.endpoint.address;
        let clean = running.wait_for(|| ask(address, SURVEY).context("no answer"))?;
        Ok(Server { running, clean })
    }

    /// Returns whether it is as good as new.
    fn wipe(&self) -> io::Result<bool> {
        if let Some(clock) = self.running.clock() {
            clock.rewind();
            if clock.is_far_ahead() {
                return Ok(false);
            }
        }
        let address = self.running.endpoint.address;
        ask(address, WIPE)?;
        Ok(ask(address, SURVEY)? == self.clean)
    }
}

impl Loan for LentServer {
    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// All keys are read, since one that is not there yet cannot be asked for.
    fn contents(&self, link: &str, _: &dyn Fn(&str) -> bool) -> Result<Vec<Collection>> {
        let url = self.endpoint.url_at(self.endpoint.address);
        keys::read(link, &url, self.own.is_some()).map_err(Error::new)
    }

    fn is_stuck(&self) -> Result<bool> {
        let clients = ask(self.endpoint.address, "INFO clients\r\n").context("cannot ask Redis")?;
        Ok(!String::from_utf8_lossy(&clients).contains("\nblocked_clients:0\r"))
    }

    fn clock(&self) -> Option<&Arc<ServerClock>> {
        self.own.as_ref()?.0.running.clock()
    }

    fn watcher(&self) -> Watcher {
        let watcher = |clock| Watcher::of_listeners(vec![KEYSPACE_EVENTS], clock);
        self.clock().cloned().map(watcher).unwrap_or_default()
    }
}

impl Drop for LentServer {
    /// A server whose settings or users were changed is not used again.
    fn drop(&mut self) {
        if let Some((server, pool)) = self.own.take()
            && server.wipe().unwrap_or(false)
        {
            lock(&pool.idle).push(server);
        }
    }
}

/// The replies as they came. They are only compared and searched, so an echo that marks their end
/// is all the parsing needed.
fn ask(address: SocketAddr, commands: &str) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect_timeout(&address, REPLY_LIMIT)?;
    stream.set_read_timeout(Some(REPLY_LIMIT))?;
    stream.write_all(format!("{commands}ECHO {END}\r\n").as_bytes())?;
    let end = format!("\n{END}\r\n");
    let mut replies = Vec::new();
    let mut piece = [0; 16384];
    while !replies.ends_with(end.as_bytes()) {
        let length = stream.read(&mut piece)?;
        replies.extend_from_slice(&piece[..length]);
        if length == 0 || replies.len() > MOST_BYTES || replies.starts_with(b"-") {
            return Err(io::Error::other("Redis did not answer the commands"));
        }
    }
    Ok(replies)
}
