//! One server, from its start to its end. Messages keep their order in each direction, but for a
//! request or a reply that a fault holds: the others go on past it.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::sync::{Mutex, Notify, mpsc, oneshot};

use super::lines::Lines;
use super::link::Link;
use super::{call, exchange, lenient};
use crate::Gate;
use crate::core::json_rpc;
use crate::program::message::{Channel, Ending, Wiring};
use crate::program::{Child, Pipe};

/// A server whose input has closed gets to write out what it has, until it rests for this long. So
/// does one that has ended, and whose output some other process keeps open.
const WINDING_UP: Duration = Duration::from_millis(200);

/// A line that holds requests, or answers to them. The next is read once its `turn` is dropped.
pub(super) struct Message {
    pub line: Bytes,
    pub json: Value,
    pub turn: oneshot::Sender<()>,
}

/// What the session knows of a line of requests, until its exchange is over.
pub(super) struct OpenRequest {
    pub ids: Vec<Value>,
    /// Those that the server has yet to answer.
    pub unanswered: RefCell<Vec<Value>>,
    pub is_sent: Cell<bool>,
    pub is_cancelled: Cell<bool>,
    pub answers: mpsc::UnboundedSender<Message>,
}

pub(super) struct Session<'a> {
    pub link: &'a Link,
    pub gate: &'a Gate,
    pub to_client: Outlet,
    pub to_server: Outlet,
    pub open: RefCell<Vec<Rc<OpenRequest>>>,
    /// How many lines have asked for something, and not only for a sign of life.
    pub requests: Cell<u64>,
    pub client_left: Cell<bool>,
    pub server_left: Cell<bool>,
    /// A fault has closed the pipes.
    pub is_dropped: Cell<bool>,
    changed: Notify,
}

/// A pipe that whole lines are written to, until it is closed.
pub(super) struct Outlet(Mutex<Option<Pipe>>);

impl Outlet {
    /// Returns whether it could.
    pub async fn send(&self, bytes: &[u8]) -> bool {
        match &mut *self.0.lock().await {
            Some(pipe) => pipe.write_all(bytes).await.is_ok(),
            None => false,
        }
    }

    pub async fn close(&self) {
        self.0.lock().await.take();
    }
}

pub(super) async fn serve(link: &Link, gate: &Gate, child: &Child<'_>) -> io::Result<()> {
    child.run(Wiring::Piped).await;
    let from_client = child.open(Channel::FromCaller).await?;
    let from_server = child.open(Channel::FromProgram).await?;
    let session = Session {
        link,
        gate,
        to_client: Outlet(Some(child.open(Channel::ToCaller).await?).into()),
        to_server: Outlet(Some(child.open(Channel::ToProgram).await?).into()),
        open: RefCell::default(),
        requests: Cell::new(0),
        client_left: Cell::new(false),
        server_left: Cell::new(false),
        is_dropped: Cell::new(false),
        changed: Notify::new(),
    };
    let (requests, mut arrivals) = mpsc::unbounded_channel();
    let exchanges = stream::poll_fn(|context| arrivals.poll_recv(context))
        .for_each_concurrent(None, |request| exchange::carry_line(&session, request));
    let talk = async {
        let relay = async {
            let upstream = session.read_client(from_client, requests);
            let downstream = session.read_server(from_server, child);
            // A client may give up by stopping its server, and leave the pipes open.
            let stopped = async {
                child.stopped().await;
                session.set(&session.client_left);
            };
            tokio::join!(biased; upstream, downstream, stopped);
            pending().await
        };
        let ending = tokio::select! {
            biased;
            ending = session.wind_up(child) => ending,
            never = relay => never,
        };
        session.set(&session.client_left);
        session.set(&session.server_left);
        if let Some(ending) = ending {
            child.end(ending).await;
        }
    };
    tokio::join!(biased; exchanges, talk);
    Ok(())
}

impl Session<'_> {
    pub fn set(&self, flag: &Cell<bool>) {
        flag.set(true);
        self.announce();
    }

    pub fn announce(&self) {
        self.changed.notify_waiters();
    }

    pub async fn until(&self, condition: impl Fn() -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition() {
                return;
            }
            changed.await;
        }
    }

    /// Waits for the session to be over, and says how the client is to see the server end.
    async fn wind_up(&self, child: &Child<'_>) -> Option<Ending> {
        let has_said_all = || self.server_left.get() && self.open.borrow().is_empty();
        self.until(|| self.is_dropped.get() || has_said_all()).await;
        self.to_client.close().await;
        if !self.is_dropped.get() {
            return Some(Ending::of(child.ended().await?.status));
        }
        let leave = async {
            self.to_server.close().await;
            self.until(|| self.server_left.get()).await;
            child.ended().await
        };
        tokio::select! {
            biased;
            _ = leave => {}
            () = self.gate.injector.control.rest(WINDING_UP) => {}
        }
        Some(Ending::injected())
    }

    async fn read_client(&self, mut pipe: Pipe, requests: mpsc::UnboundedSender<Message>) {
        let mut lines = Lines::default();
        while let Some(line) = self.next_line(&mut pipe, &mut lines).await
            && !self.is_dropped.get()
        {
            let json = parse(&line);
            let messages = json_rpc::messages(&json);
            messages.iter().for_each(|it| self.heed_cancellation(it));
            if !messages.iter().any(call::is_request) {
                if json.is_null() && memchr::memmem::find(&line, b"\"tools/call\"").is_some() {
                    let why = "a tool call is not one line of JSON, so it cannot be judged";
                    self.gate.refuse(why);
                }
                self.to_server.send(&line).await;
                continue;
            }
            if json["method"] != "ping" {
                self.requests.update(|count| count + 1);
                self.announce();
            }
            hand_over(&requests, line, json).await;
        }
        self.set(&self.client_left);
        // A request that a fault holds was sent before the end.
        self.until(|| self.open.borrow().iter().all(|it| it.is_sent.get()))
            .await;
        self.to_server.close().await;
    }

    fn heed_cancellation(&self, message: &Value) {
        if message["method"] == "notifications/cancelled" {
            let id = &message["params"]["requestId"];
            let open = self.open.borrow();
            let cancelled = open.iter().filter(|it| it.ids == std::slice::from_ref(id));
            cancelled.for_each(|request| self.set(&request.is_cancelled));
        }
    }

    async fn read_server(&self, mut pipe: Pipe, child: &Child<'_>) {
        let mut lines = Lines::default();
        loop {
            let ended = async {
                child.ended().await;
                self.gate.injector.control.rest(WINDING_UP).await;
            };
            let line = tokio::select! {
                biased;
                line = self.next_line(&mut pipe, &mut lines) => line,
                () = ended => lines.rest(),
            };
            let Some(line) = line else { break };
            let json = self.parse_servers(&line);
            match self.answered_by(&json) {
                Some(request) => hand_over(&request.answers, line, json).await,
                None => drop(self.to_client.send(&line).await),
            }
        }
        self.set(&self.server_left);
    }

    /// A reply that passed for a banner would escape its fault.
    fn parse_servers(&self, line: &[u8]) -> Value {
        let json = parse(line);
        let text = String::from_utf8_lossy(line);
        if !json.is_null() || !lenient::is_message(&text) {
            return json;
        }
        lenient::parse(&text).unwrap_or_else(|| {
            if !self.open.borrow().is_empty() {
                let why = "a message of the server's is not one line of JSON, so the link cannot \
                           tell which request it answers";
                self.gate.refuse(why);
            }
            Value::Null
        })
    }

    /// The server's own requests have ids too, from another sequence.
    fn answered_by(&self, json: &Value) -> Option<Rc<OpenRequest>> {
        let is_answered = |id: &Value| {
            let mut messages = json_rpc::messages(json).iter();
            messages.any(|it| it["id"] == *id && json_rpc::is_refusal(it, id).is_some())
        };
        let open = self.open.borrow();
        let mut sent = open.iter().filter(|request| request.is_sent.get());
        sent.find(|request| request.unanswered.borrow().iter().any(is_answered))
            .cloned()
    }

    /// May be dropped at any moment.
    async fn next_line(&self, pipe: &mut Pipe, lines: &mut Lines) -> Option<Bytes> {
        loop {
            match lines.next_line() {
                Ok(None) => {}
                Ok(line) => return line,
                Err(why) => {
                    self.gate.refuse(&why.to_string());
                    return None;
                }
            }
            let bytes = pipe.fill_buf().await.unwrap_or_default();
            if bytes.is_empty() {
                return lines.rest();
            }
            lines.push(bytes);
            let length = bytes.len();
            pipe.consume(length);
        }
    }
}

/// What is not JSON, such as a banner that a server prints, is nothing to the link.
fn parse(line: &[u8]) -> Value {
    let text = String::from_utf8_lossy(line);
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

async fn hand_over(to: &mpsc::UnboundedSender<Message>, line: Bytes, json: Value) {
    let (turn, over) = oneshot::channel();
    let _ = to.send(Message { line, json, turn });
    let _ = over.await;
}
