//! What a job or a service holds: its way to the links, and to the trial's state.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tokio::sync::{mpsc, oneshot};

use crate::clock::Dial;
use crate::network::Node;
use crate::{Claim, Connector, HttpClient, Stream};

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
    fn send(&self, request: Request) -> oneshot::Receiver<Result<Value, Interrupted>> {
        let (reply, answer) = oneshot::channel();
        // After its trial a host is answered by the dropped sender.
        let _ = self.requests.send((self.run, request, reply));
        answer
    }

    async fn ask(&self, request: Request) -> Result<Value, Interrupted> {
        self.send(request).await.unwrap_or(Err(Interrupted::Lost))
    }

    pub async fn connect(&self, link: &str) -> io::Result<Stream> {
        let Some(index) = self
            .links
            .iter()
            .position(|name| name.eq_ignore_ascii_case(link))
        else {
            self.send(Request::NoSuchLink(link.to_owned()));
            return Err(io::Error::new(
                io::ErrorKind::NotFound,
                format!("there is no link `{link}`"),
            ));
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

/// One run of a job or a service. It is `Send` and `Sync` if the state is.
pub struct Host<S = ()> {
    pub(crate) line: Line,
    pub(crate) state: Arc<S>,
}

impl<S> Clone for Host<S> {
    fn clone(&self) -> Self {
        Host {
            line: self.line.clone(),
            state: self.state.clone(),
        }
    }
}

impl<S> Host<S> {
    /// What [`Sim::with_state`](crate::Sim::with_state) made for this trial. It survives crashes,
    /// as a disk does.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// Which run of this job or service this is, from 1. Restarts, recoveries and second copies all
    /// count.
    pub fn run_number(&self) -> u32 {
        self.line.earlier + 1
    }

    /// The virtual time since the trial began. Unlike an `Instant`, it can be compared between
    /// hosts and runs.
    pub fn elapsed(&self) -> Duration {
        self.line.dial.now()
    }

    /// A ready HTTP client for one stub or service.
    pub fn http_client(&self, link: &str) -> HttpClient {
        HttpClient::new(self.connector(), link)
    }

    /// A connector for hyper-util's client. It takes a URL's host for the name of a link:
    /// `http://api/v1/charges`.
    pub fn connector(&self) -> Connector {
        Connector(self.line.clone())
    }

    /// Opens a connection to a stub or a service. It must carry HTTP/1.1.
    pub async fn connect(&self, link: &str) -> io::Result<Stream> {
        self.line.connect(link).await
    }

    /// Passes the point `script point NAME`, where a crash, a cancellation or an action can strike.
    pub async fn point(&self, name: &str) -> Result<(), Interrupted> {
        self.line
            .ask(Request::Point(name.to_owned()))
            .await
            .map(drop)
    }

    /// Makes this effect happen, at the point `script effect NAME`.
    pub async fn effect(&self, name: &str) -> Result<(), Interrupted> {
        self.line
            .ask(Request::Effect(name.to_owned()))
            .await
            .map(drop)
    }

    /// States what the program believes of an effect. It is judged at once, and overrides the job's
    /// [`Exit`](crate::Exit).
    pub async fn claim(&self, effect: &str, claim: Claim) {
        // It is no point, so it is lost only to a run that is over.
        let _ = self
            .line
            .ask(Request::Claim(effect.to_owned(), claim))
            .await;
    }

    /// Hands a whole transaction to a real runtime, at the point `LINK NAME`. Virtual time stands
    /// still until it ends.
    ///
    /// A fault can keep `work` from running, lose its result, or run it later. `link` is any one
    /// word.
    pub async fn transaction<T: Send + 'static>(
        &self,
        link: &str,
        name: &str,
        access: Access,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Interrupted> {
        let work = Box::pin(async { Box::new(work.await) as Value });
        let request = Request::Transaction {
            link: link.to_owned(),
            name: name.to_owned(),
            access,
            work,
        };
        self.line
            .ask(request)
            .await?
            .downcast()
            .map(|value| *value)
            .map_err(|_| Interrupted::Lost)
    }

    /// Adds a line to the output that is shown with a failing trial.
    pub fn log(&self, line: impl fmt::Display) {
        self.line.send(Request::Log(line.to_string()));
    }
}
