//! Points that are not on the network: named points, effects and transactions.

use std::future::pending;
use std::io;
use std::rc::Rc;

use atmostonce_links::protocols::script;
use atmostonce_links::{Close, Exchange, Flow, Forgery, Gate, Operation, Ticket, carry};
use atmostonce_model::{Counting, Event, words};
use tokio::sync::mpsc::UnboundedReceiver;

use super::Trial;
use super::runs::Run;
use crate::host::{Reply, Request, Value};
use crate::scenario::bad_name;
use crate::{Access, Interrupted, outside};
use atmostonce_model::{Capabilities, Capability};

/// Of a whole transaction that the simulation hands to a real database.
const TRANSACTIONS: Capabilities = Capabilities::new(&[
    Capability::Loss,
    Capability::Server,
    Capability::Transactions,
    Capability::InertReads,
]);

pub(super) async fn serve(trial: Rc<Trial>, mut inbox: UnboundedReceiver<(usize, Request, Reply)>) {
    while let Some((id, request, reply)) = inbox.recv().await {
        let run = trial.runs.borrow()[id].clone();
        match request {
            Request::Log(line) => trial.print(trial.name_of(&run), &line),
            Request::NoSuchLink(link) => {
                let names: Vec<&str> = trial.link_names.iter().map(String::as_str).collect();
                let (who, hint) = (trial.name_of(&run), words::suggest(&link, &names));
                trial.injector.record(Event::Error(format!(
                    "`{who}` called `{link}`, which is no stub or service; {hint}"
                )));
            }
            request => trial.spawn(answer(trial.clone(), run, request, reply)),
        }
    }
}

async fn answer(trial: Rc<Trial>, run: Rc<Run>, request: Request, reply: Reply) {
    // What a crashed run's destructors ask for was never asked.
    if !run.is_alive() {
        return;
    }
    let gate = |link| Gate::new(&trial.injector, link, trial.caller(&run));
    let (gate, operation) = match &request {
        Request::Point(name) => (
            gate(script::LINK),
            Operation::new(&script::CAPABILITIES, format!("point {name}"), false),
        ),
        Request::Effect(name) => (
            gate(script::LINK),
            Operation::new(&script::CAPABILITIES, format!("effect {name}"), true),
        ),
        Request::Transaction {
            link, name, access, ..
        } => {
            let unnamed = || {
                name.trim()
                    .is_empty()
                    .then(|| "a transaction needs a name".to_owned())
            };
            if let Some(mistake) =
                bad_name("transaction's link", [link.as_str()].into_iter()).or_else(unnamed)
            {
                trial.injector.record(Event::Error(mistake));
                return;
            }
            (
                gate(link),
                Operation::new(&TRANSACTIONS, name.clone(), *access == Access::Write),
            )
        }
        Request::Claim(effect, claim) => {
            script::state(&gate(script::LINK), effect, claim.to_model()).await;
            return drop(reply.send(Ok(Box::new(()))));
        }
        Request::Log(_) | Request::NoSuchLink(_) => return,
    };
    let mut call = Call {
        trial: &trial,
        request: Some(request),
        result: None,
        reply: Some(reply),
    };
    // However it ends, a caller that has no answer yet learns so from the dropped sender.
    let _ = carry(&gate, operation, &mut call).await;
}

struct Call<'a> {
    trial: &'a Trial,
    request: Option<Request>,
    result: Option<Value>,
    reply: Option<Reply>,
}

impl Call<'_> {
    fn send(&mut self, answer: Result<Value, Interrupted>) {
        if let Some(reply) = self.reply.take() {
            drop(reply.send(answer));
        }
    }
}

impl Exchange for Call<'_> {
    async fn pass(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        // `cancel` has dropped the future that made this call, although other tasks of its run go
        // on.
        if ticket.is_faulted() && self.reply.as_ref().is_some_and(Reply::is_closed) {
            return Ok(());
        }
        self.deliver(ticket).await?;
        self.release(ticket).await
    }

    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        match self.request.take() {
            Some(Request::Effect(name)) => {
                ticket.effect(
                    &name,
                    Counting::Named {
                        limit: self.trial.scenario.rules.observed_limit,
                        route: None,
                    },
                );
            }
            Some(Request::Transaction { name, work, .. }) => {
                let done = self
                    .trial
                    .or_break(outside::run(&format!("the transaction `{name}`"), work));
                self.result = Some(done.ok_or(io::ErrorKind::Other)?);
            }
            _ => {}
        }
        Ok(())
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        let result = self.result.take().unwrap_or_else(|| Box::new(()));
        self.send(Ok(result));
        Ok(())
    }

    async fn hung_up(&mut self) {
        match &mut self.reply {
            Some(reply) => reply.closed().await,
            None => pending().await,
        }
    }

    async fn close(&mut self, _: Close) {
        self.send(Err(Interrupted::Lost));
    }

    /// `abort` is the only forgery that suits a transaction.
    async fn forge(&mut self, _: Forgery, _: &Ticket<'_>) -> io::Result<Flow> {
        self.send(Err(Interrupted::Aborted));
        Ok(Flow::Open)
    }
}
