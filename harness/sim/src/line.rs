//! How a host, on its own runtime, asks things of the harness.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::{fmt, io};

use tokio::sync::{mpsc, oneshot};

use crate::Claim;
use crate::clock::Dial;
use crate::network::{Node, Stream};

pub(crate) type Value = Box<dyn Any + Send>;
pub(crate) type Reply = oneshot::Sender<Result<Value, Interrupted>>;

/// What a host asks of the harness.
pub(crate) enum Request {
    Point(String),
    Effect(String),
    Claim(String, Claim),
    Transaction {
        link: String,
        name: String,
        access: Access,
        work: Pin<Box<dyn Future<Output = Value> + Send>>,
    },
    Log(String),
    NoSuchLink(String),
}

/// One run's line to the harness.
#[derive(Clone)]
pub(crate) struct Line {
    pub run: usize,
    /// How many runs of this process came before.
    pub earlier: u32,
    pub dial: Dial,
    pub links: Arc<[String]>,
    pub requests: mpsc::UnboundedSender<(usize, Request, Reply)>,
}

impl Line {
    pub fn send(&self, request: Request) -> oneshot::Receiver<Result<Value, Interrupted>> {
        let (reply, answer) = oneshot::channel();
        // After its trial a host is answered by the dropped sender.
        let _ = self.requests.send((self.run, request, reply));
        answer
    }

    pub async fn ask(&self, request: Request) -> Result<Value, Interrupted> {
        self.send(request).await.unwrap_or(Err(Interrupted::Lost))
    }

    pub async fn connect(&self, link: &str) -> io::Result<Stream> {
        let mut names = self.links.iter();
        let Some(index) = names.position(|name| name.eq_ignore_ascii_case(link)) else {
            self.send(Request::NoSuchLink(link.to_owned()));
            let why = format!("there is no link `{link}`");
            return Err(io::Error::new(io::ErrorKind::NotFound, why));
        };
        Stream::connect(Node::of_link(index)).await
    }
}

/// Whether a transaction may change anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// It only reads, so it cannot land late.
    Read,
    /// It may write.
    Write,
}

/// A fault struck a named point, an effect or a transaction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interrupted {
    /// No answer came. It may have taken effect, or may yet.
    Lost,
    /// The database aborted the transaction. It has no effect.
    Aborted,
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Interrupted::Lost => "the connection was lost",
            Interrupted::Aborted => "the transaction was aborted",
        })
    }
}

impl std::error::Error for Interrupted {}
