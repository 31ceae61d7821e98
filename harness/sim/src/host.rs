//! What a job or a service holds: its way to the links, and to the trial's state.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::line::{Access, Interrupted, Line, Request, Value};
use crate::{Claim, Connector, HttpClient, Stream};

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
        let request = Request::Point(name.to_owned());
        self.line.ask(request).await.map(drop)
    }

    /// Makes this effect happen, at the point `script effect NAME`.
    pub async fn effect(&self, name: &str) -> Result<(), Interrupted> {
        let request = Request::Effect(name.to_owned());
        self.line.ask(request).await.map(drop)
    }

    /// States what the program believes of an effect. It is judged at once, and overrides the job's
    /// [`Exit`](crate::Exit).
    pub async fn claim(&self, effect: &str, claim: Claim) {
        // It is no point, so it is lost only to a run that is over.
        let request = Request::Claim(effect.to_owned(), claim);
        let _ = self.line.ask(request).await;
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
        let value = self.line.ask(request).await?.downcast();
        value.map(|value| *value).or(Err(Interrupted::Lost))
    }

    /// Adds a line to the output that is shown with a failing trial.
    pub fn log(&self, line: impl fmt::Display) {
        self.line.send(Request::Log(line.to_string()));
    }
}
