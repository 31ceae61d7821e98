//! One line of requests on its way through a point: the steps that [`carry`] asks for. A batch is
//! one point, and each of its calls is judged by itself.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use atmostonce_model::{AssumedEffects, Capabilities, Capability, FaultKind, words};
use bytes::Bytes;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::call::{self, Call};
use super::reply;
use super::session::{Message, OpenRequest, Session};
use crate::core::json_rpc;
use crate::routing::Responder;
use crate::{Close, Exchange, Flow, Forgery, Operation, Ticket, carry};

const CAPABILITIES: Capabilities = Capabilities {
    assumed: Some(AssumedEffects {
        table: "mcp",
        requests: "tool call",
        covers: |pattern, operation| words::starts_with(operation, pattern),
    }),
    ..Capabilities::new(&[
        Capability::Loss,
        Capability::Server,
        Capability::Connection,
        Capability::ErrorReplies,
        Capability::DamagedReplies,
        Capability::Keys,
        Capability::PromptAnswers,
    ])
};

/// The server ends with its pipes, so nothing lands late, and a pipe has no reset. Every status is
/// the same JSON-RPC error, for which `503-after` stands.
const DECLINED: &[FaultKind] = &[
    FaultKind::Late,
    FaultKind::Reset,
    FaultKind::InFlight,
    FaultKind::StatusAfter(500),
    FaultKind::StatusAfter(502),
    FaultKind::StatusAfter(504),
];

/// The most calls of a batch that its point is named for.
const MOST_NAMED: usize = 4;

const MIXED_BATCH: &str = "a batch has calls that a route answers and calls for the server, and \
    cannot be split; give all of them a route with a `reply`, or none, or send them one by one";

fn is_stubbed(call: &Call) -> bool {
    call.routed.responder(true) != Responder::Upstream
}

pub(super) async fn carry_line(session: &Session<'_>, Message { line, json, turn }: Message) {
    let requests = json_rpc::messages(&json).iter();
    let calls: Vec<Call> = (requests.filter(|message| call::is_request(message)))
        .map(|message| Call::of(message, session.link, session.gate))
        .collect();
    if calls.iter().any(is_stubbed) && !calls.iter().all(is_stubbed) {
        session.gate.refuse(MIXED_BATCH);
    }
    let ids: Vec<Value> = calls.iter().map(|call| call.id.clone()).collect();
    let (sender, answers) = mpsc::unbounded_channel();
    let open = Rc::new(OpenRequest {
        unanswered: ids.clone().into(),
        ids,
        is_sent: Cell::new(false),
        is_cancelled: Cell::new(false),
        answers: sender,
    });
    session.open.borrow_mut().push(open.clone());
    let mut exchange = McpExchange {
        session,
        line,
        is_batch: json.is_array(),
        calls,
        open,
        answers,
        turn: Some(turn),
        held: Vec::new(),
        was_withdrawn: false,
    };
    drop(json);
    // No step fails: a pipe that has closed ends the session by itself.
    let _ = carry(session.gate, exchange.operation(), &mut exchange).await;
    (session.open.borrow_mut()).retain(|other| !Rc::ptr_eq(other, &exchange.open));
    session.announce();
}

struct McpExchange<'a> {
    session: &'a Session<'a>,
    line: Bytes,
    is_batch: bool,
    /// There is at least one.
    calls: Vec<Call<'a>>,
    open: Rc<OpenRequest>,
    answers: mpsc::UnboundedReceiver<Message>,
    turn: Option<oneshot::Sender<()>>,
    held: Vec<u8>,
    /// The client ended a stall by cancelling this request, and so keeps its pipes.
    was_withdrawn: bool,
}

impl McpExchange<'_> {
    fn operation(&self) -> Operation {
        let of_call = |call: &Call| {
            (call.routed).operation(&CAPABILITIES, call.contents.hash, Responder::Upstream)
        };
        let mut names: Vec<String> = Vec::new();
        let mut whole = of_call(&self.calls[0]);
        whole.content = 0;
        for part in self.calls.iter().map(of_call) {
            whole.write |= part.write;
            whole.content = whole.content.wrapping_add(part.content);
            if !names.contains(&part.name) && names.len() < MOST_NAMED {
                names.push(part.name);
            }
        }
        Operation {
            name: names.join(" + "),
            shape: whole.content,
            declines: DECLINED,
            ..whole
        }
    }

    /// A mixed batch has been refused, and is kept from the server too.
    fn is_stubbed(&self) -> bool {
        self.calls.iter().any(is_stubbed)
    }

    fn answer_as_stub(&mut self, ticket: &Ticket) {
        let link = self.session.link;
        let replies = self.calls.iter().map(|call| {
            let contents = call.contents.clone();
            let answer = (link.provider.borrow_mut()).answer(&call.routed, contents, ticket);
            let message = match answer {
                Ok(reply) => reply.to(&call.id),
                Err(refusal) => reply::error(&call.id, refusal.status, &refusal.message),
            };
            link.learn_from(&message, ticket.gate);
            report(&message, &call.id, ticket);
            message
        });
        self.held = self.line_of(replies.collect());
    }

    fn line_of(&self, mut messages: Vec<Value>) -> Vec<u8> {
        let json = if self.is_batch {
            messages.into()
        } else {
            messages.swap_remove(0)
        };
        format!("{json}\n").into_bytes()
    }

    /// Sends the line, and takes the answers, which it holds or passes on.
    async fn ask_server(&mut self, ticket: &Ticket<'_>, holds: bool) {
        let session = self.session;
        let open = self.open.clone();
        // A request that was held may have been cancelled before the server knew of it.
        let was_cancelled = open.is_cancelled.get();
        let line = std::mem::take(&mut self.line);
        session.set(&open.is_sent);
        let arrived = !session.server_left.get() && session.to_server.send(&line).await;
        self.turn = None;
        if !arrived {
            return ticket.answer("not delivered", false);
        }
        let is_vain = || session.server_left.get() || open.is_cancelled.get() != was_cancelled;
        while !open.unanswered.borrow().is_empty() {
            let answer = tokio::select! {
                biased;
                Some(answer) = self.answers.recv() => answer,
                () = session.until(is_vain) => break,
            };
            (json_rpc::messages(&answer.json).iter()).for_each(|it| self.hear(it, ticket));
            if holds {
                self.held.extend(&answer.line);
            } else {
                session.to_client.send(&answer.line).await;
            }
        }
        // The server may well have acted on a call that it never answered.
        for id in open.unanswered.take() {
            ticket.answer("no answer", false);
            self.count(&id, ticket);
        }
    }

    fn hear(&self, message: &Value, ticket: &Ticket) {
        self.session.link.learn_from(message, ticket.gate);
        let id = &message["id"];
        let mut unanswered = self.open.unanswered.borrow_mut();
        if let Some(at) = unanswered.iter().position(|other| other == id) {
            unanswered.remove(at);
            if report(message, id, ticket) {
                self.count(id, ticket);
            }
        }
    }

    fn count(&self, id: &Value, ticket: &Ticket) {
        if let Some(call) = self.calls.iter().find(|call| call.id == *id) {
            let mut provider = self.session.link.provider.borrow_mut();
            provider.accepted(&call.routed, call.contents.clone(), ticket);
        }
    }

    /// The point's name may be that of a call which is judged, and hide one that is not.
    fn list_unjudged(&self, ticket: &Ticket) {
        let is_unjudged = |call: &&Call| {
            let is_inferred = call.routed.infers_effect() && call.contents.inferred.is_some();
            call.routed.write && call.routed.effect == Ok(None) && !is_inferred
        };
        let calls = self.calls.iter().filter(is_unjudged);
        let names = calls.map(|call| ticket.gate.printable(&call.routed.name));
        let names = names.collect();
        ticket.amend(|visit| visit.unjudged = names);
    }

    fn has_no_client(&self) -> bool {
        self.session.client_left.get() || self.session.is_dropped.get()
    }
}

/// Records what a reply says, and returns whether it accepts the call.
fn report(message: &Value, id: &Value, ticket: &Ticket) -> bool {
    let is_accepted = json_rpc::is_refusal(message, id) != Some(true);
    let words = match &message["error"] {
        Value::Null if is_accepted => "result".to_owned(),
        Value::Null if message["result"]["isError"] == true => "isError".to_owned(),
        Value::Null => "input required".to_owned(),
        error => format!("error {}", error["code"].as_i64().unwrap_or_default()),
    };
    ticket.answer(words, is_accepted);
    is_accepted
}

impl Exchange for McpExchange<'_> {
    async fn pass(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        if self.is_batch {
            self.list_unjudged(ticket);
        }
        if self.is_stubbed() {
            self.answer_as_stub(ticket);
            return self.release(ticket).await;
        }
        self.ask_server(ticket, false).await;
        Ok(())
    }

    async fn retain(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        self.turn = None;
        Ok(())
    }

    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        if self.is_stubbed() {
            self.answer_as_stub(ticket);
        } else {
            self.ask_server(ticket, true).await;
        }
        Ok(())
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        self.session.to_client.send(&self.held).await;
        Ok(())
    }

    async fn hung_up(&mut self) {
        let is_over = || self.has_no_client() || self.open.is_cancelled.get();
        self.session.until(is_over).await;
        self.was_withdrawn = self.open.is_cancelled.get();
    }

    async fn moved_on(&mut self) {
        let requests = &self.session.requests;
        let before = requests.get();
        let has_moved_on =
            || self.has_no_client() || self.open.is_cancelled.get() || requests.get() != before;
        self.session.until(has_moved_on).await;
    }

    async fn close(&mut self, _: Close) {
        if !self.was_withdrawn {
            self.session.set(&self.session.is_dropped);
            self.session.to_client.close().await;
        }
    }

    async fn forge(&mut self, forgery: Forgery, ticket: &Ticket<'_>) -> io::Result<Flow> {
        match forgery {
            Forgery::Status(status) => {
                let why = "a fault injected by atmostonce";
                let errors = self
                    .calls
                    .iter()
                    .map(|it| reply::error(&it.id, status, why));
                self.held = self.line_of(errors.collect());
            }
            Forgery::Cut => self.held.truncate(self.held.len() / 2),
            Forgery::Garble => {
                self.held.truncate(self.held.len() / 2);
                self.held.push(b'\n');
            }
            _ => return Err(io::ErrorKind::Unsupported.into()),
        }
        self.release(ticket).await.map(|()| Flow::Open)
    }
}
