//! Points that are not on the network: named points, effects and transactions.

use std::future::pending;
use std::io;
use std::rc::Rc;

use atmostonce_links::protocols::script;
use atmostonce_links::{Close, Exchange, Flow, Forgery, Gate, Operation, Ticket, carry};
use atmostonce_model::{Capabilities, Capability, Counting, words};
use atmostonce_trial::{RunHandle, Runtime};
use tokio::sync::mpsc::UnboundedReceiver;

use super::task_run::TaskRun;
use super::tasks::Tasks;
use crate::line::{Reply, Request, Value};
use crate::scenario::bad_name;
use crate::{Access, Interrupted, outside};

/// Of a whole transaction that the simulation hands to a real database.
const TRANSACTIONS: Capabilities = Capabilities::new(&[
    Capability::Loss,
    Capability::Server,
    Capability::Transactions,
    Capability::InertReads,
]);

pub(super) async fn serve(trial: Rc<Tasks>, mut inbox: UnboundedReceiver<(usize, Request, Reply)>) {
    while let Some((id, request, reply)) = inbox.recv().await {
        let run = trial.runs.borrow()[id].clone();
        match request {
            Request::Log(line) => trial.print(&run.process, &line),
            Request::NoSuchLink(link) => {
                let names: Vec<&str> = trial.link_names.iter().map(String::as_str).collect();
                let hint = words::suggest(&link, &names);
                trial.fail(format!(
                    "`{}` called `{link}`, which is no stub or service; {hint}",
                    run.process
                ));
            }
            request => trial.spawn(answer(trial.clone(), run, request, reply)),
        }
    }
}

async fn answer(trial: Rc<Tasks>, run: Rc<TaskRun>, request: Request, reply: Reply) {
    // What a crashed run's destructors ask for was never asked.
    if run.is_gone() {
        return;
    }
    let gate = |link| Gate::new(&trial.context.injector, link, run.as_caller());
    let scripted = |name, write| Operation::new(&script::CAPABILITIES, name, write);
    let (link, operation) = match &request {
        Request::Point(name) => (script::LINK, scripted(format!("point {name}"), false)),
        Request::Effect(name) => (script::LINK, scripted(format!("effect {name}"), true)),
        Request::Transaction {
            link, name, access, ..
        } => {
            if let Some(mistake) = bad_name("transaction's link", [link]) {
                return trial.fail(mistake);
            }
            if name.trim().is_empty() {
                return trial.fail("a transaction needs a name".into());
            }
            let write = *access == Access::Write;
            (&**link, Operation::new(&TRANSACTIONS, name.clone(), write))
        }
        Request::Claim(effect, claim) => {
            script::state(&gate(script::LINK), effect, claim.to_model()).await;
            return drop(reply.send(Ok(Box::new(()))));
        }
        Request::Log(_) | Request::NoSuchLink(_) => return,
    };
    let gate = gate(link);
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
    trial: &'a Tasks,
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
                let limit = self.trial.scenario.rules.observed_limit;
                ticket.effect(&name, Counting::Named { limit, route: None });
            }
            Some(Request::Transaction { name, work, .. }) => {
                let done = outside::run(&format!("the transaction `{name}`"), work);
                let done = done.map_err(|why| self.trial.fail(why));
                self.result = Some(done.or(Err(io::ErrorKind::Other))?);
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
