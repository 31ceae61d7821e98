//! The turn client: runs a turn's calls through the broker, admits their results, and only then
//! asks the model.

mod execute;
mod history;
mod listen;
mod preview;
mod record;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use subject_http::Client;
use subject_store::Store;
use tokio::sync::watch;

pub use history::History;
use history::{Opened, Owner};
pub use listen::{Listen, Serving, Tcp, Tls};
use record::Record;

use crate::http::send;
use crate::problem::persist;
use crate::service::Request;
use crate::{Arguments, Captures, Endpoint, Identity, Name, Problem, Token, publisher};

const MAX_CALLS: usize = 128;
const MODEL_TIME: Duration = Duration::from_secs(600);

/// The calls that a model asked for in one reply.
#[derive(Clone, Debug, Serialize)]
pub struct Turn {
    pub session: Name,
    pub id: Name,
    pub workspace: Name,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    pub id: Name,
    /// Anything. What is not valid as [`Arguments`] is refused, and the model is told why.
    pub arguments: serde_json::Value,
}

pub struct TurnClient<L> {
    pub store: Store,
    pub http: Client,
    pub broker: Endpoint,
    /// Gets one POST for each turn.
    pub model: Endpoint,
    pub listen: L,
    /// How long one step is retried for.
    pub patience: Duration,
}

/// One client's attempt at one turn.
struct Attempt<'a> {
    history: History,
    captures: Captures,
    http: &'a Client,
    broker: &'a Endpoint,
    patience: Duration,
    owner: Owner,
    cancel: watch::Receiver<bool>,
}

impl<L: Listen> TurnClient<L> {
    /// Returns the model's reply. After a crash or a problem, running the same turn again goes on
    /// where it stood.
    ///
    /// Setting `cancel` ends the running command, admits its result and stops there.
    pub async fn run(
        &self,
        turn: &Turn,
        cancel: watch::Receiver<bool>,
    ) -> Result<Vec<u8>, Problem> {
        let distinct: BTreeSet<_> = turn.calls.iter().map(|call| &call.id).collect();
        if distinct.len() != turn.calls.len() || distinct.len() > MAX_CALLS {
            return Err(Problem::invalid(format!(
                "a turn has at most {MAX_CALLS} calls, each with an id of its own"
            )));
        }
        let history = History::new(self.store.clone());
        let captures = Captures::new(self.store.clone());
        let (owner, admitted, check_size) =
            match persist(self.patience, || history.open(turn)).await? {
                Opened::Owned {
                    owner,
                    admitted,
                    check_size,
                } => (owner, admitted, check_size),
                Opened::Answered { reply } => return Ok(reply),
            };
        let Self {
            http,
            broker,
            patience,
            ..
        } = self;
        let attempt = Attempt {
            history,
            captures,
            http,
            broker,
            patience: *patience,
            owner,
            cancel,
        };
        let records = match turn.requests(check_size) {
            Ok(requests) => self.execute(&attempt, &requests, admitted).await?,
            Err(refusals) => attempt.admit(&refusals).await.map(|()| refusals)?,
        };
        attempt.ask_model(&self.model, turn, &records).await
    }

    /// The publisher lives inside this future, so every way out closes it.
    async fn execute(
        &self,
        attempt: &Attempt<'_>,
        requests: &[Request],
        admitted: Vec<Record>,
    ) -> Result<Vec<Record>, Problem> {
        let token = Token::random()?;
        let executions = requests.iter().map(|request| request.identity.execution());
        let (url, serving) = self
            .listen
            .listen(publisher::router(
                attempt.captures.clone(),
                &token,
                executions,
            ))
            .await?;
        let publisher = Endpoint::new(&url, Some(token))?;
        tokio::select! {
            biased;
            records = attempt.execute_all(requests, admitted, &publisher) => records,
            _ = serving => Err(Problem::Unavailable("the publisher stopped listening".into())),
        }
    }
}

impl Turn {
    /// The broker's request for each call, or else a refusal for each: later calls may build on the
    /// invalid one.
    fn requests(&self, check_size: bool) -> Result<Vec<Request>, Vec<Record>> {
        let identity = |call: &Call| Identity {
            session: self.session.clone(),
            turn: self.id.clone(),
            call: call.id.clone(),
        };
        let request = |call: &Call| {
            let arguments = Arguments::parse(&call.arguments)?;
            if check_size {
                Record::check_room(identity(call), &arguments.command)?;
            }
            Ok::<_, Problem>(Request {
                identity: identity(call),
                workspace: self.workspace.clone(),
                arguments,
            })
        };
        let refusal = |call: &Call| match request(call) {
            Ok(_) => Record::refusal(
                identity(call),
                "another call in this batch is invalid, so none was run",
            ),
            Err(problem) => Record::refusal(identity(call), &problem.to_string()),
        };
        let requests: Result<_, _> = self.calls.iter().map(request).collect();
        requests.map_err(|_| self.calls.iter().map(refusal).collect())
    }
}

impl Attempt<'_> {
    async fn admit(&self, records: &[Record]) -> Result<(), Problem> {
        persist(self.patience, || self.history.admit(&self.owner, records)).await
    }

    fn unless_cancelled(&self) -> Result<(), Problem> {
        if *self.cancel.borrow() {
            Err(Problem::Cancelled)
        } else {
            Ok(())
        }
    }

    async fn ask_model(
        &self,
        model: &Endpoint,
        turn: &Turn,
        results: &[Record],
    ) -> Result<Vec<u8>, Problem> {
        self.unless_cancelled()?;
        let body =
            serde_json::json!({ "session": turn.session, "turn": turn.id, "results": results });
        persist(self.patience, || self.history.intend_request(&self.owner)).await?;
        let sent = persist(self.patience, || async {
            match send(self.http, model.post("", &body)?, MODEL_TIME).await {
                Ok(reply) if reply.status().is_success() => Ok(reply.into_body()),
                Err(subject_http::Error::NotSent) => {
                    Err(Problem::Unavailable("the model cannot be reached".into()))
                }
                Err(error) if error.is_unsent() => {
                    Err(Problem::Invalid(format!("the model: {error}")))
                }
                Ok(_) | Err(_) => Err(Problem::ModelUnknown),
            }
        });
        match sent.await {
            Ok(reply) => {
                // The reply is valid whether or not it can be stored. If not, a later run says
                // unknown.
                let _ = persist(self.patience, || {
                    self.history.keep_reply(&self.owner, &reply)
                })
                .await;
                Ok(reply.into())
            }
            Err(Problem::ModelUnknown) => Err(Problem::ModelUnknown),
            Err(unsent) => persist(self.patience, || self.history.withdraw_request(&self.owner))
                .await
                .and(Err(unsent)),
        }
    }
}
