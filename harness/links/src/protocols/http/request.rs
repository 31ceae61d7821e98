//! A request: read far enough to be named, and the rest as it is needed.

use std::io;
use std::io::ErrorKind::{TimedOut, UnexpectedEof};

use bytes::{Bytes, BytesMut};
use serde_json::Value;
use tokio::io::AsyncRead;

use super::body::Outline;
use super::config::{CAPABILITIES, Config, Route};
use super::document::{self, Document};
use super::faulted_writes::Write;
use super::framing::Framing;
use super::head::RequestHead;
use super::meaning::{Meaning, Unrouted};
use super::state::LinkState;
use super::wire::Wire;
use super::{dialect, encoding, grpc, multipart};
use crate::core::routing::{Responder, Source, StubReply, Template};
use crate::core::spool::Spool;
use crate::{Gate, Operation, Stream, Ticket, fingerprint};

/// A body up to this long is read before its point is named.
const SHORT_BODY: u64 = 1024 * 1024;

/// A body up to this long is read first if it is compressed, or a template names a field of it.
const TEMPLATE_BODY: u64 = 16 * 1024 * 1024;

/// A body up to this long can be sent again after it has streamed. It needs no file.
const RESENT_BODY: u64 = 256 * 1024;

/// The most calls of a batch that its point is named for.
const MOST_NAMED: usize = 4;

pub(super) struct Request<'a> {
    pub head: RequestHead,
    /// One, or those of a batch.
    pub calls: Vec<Meaning<'a>>,
    pub is_batch: bool,
    pub body: Incoming,
    is_described: bool,
}

/// Where the start of a body comes from, before its request is named.
pub(super) trait BodySource {
    /// The next bytes, as they were on the wire. `payload` is given the body's own. `None` at the
    /// end, or if the name needs no more.
    async fn take(
        &mut self,
        framing: &mut Framing,
        payload: impl FnMut(&[u8]),
    ) -> io::Result<Option<Bytes>>;
}

impl<S: Stream> BodySource for Wire<S> {
    async fn take(
        &mut self,
        framing: &mut Framing,
        mut payload: impl FnMut(&[u8]),
    ) -> io::Result<Option<Bytes>> {
        let Wire { stream, buffer } = self;
        framing.take(stream, buffer, |_, own| payload(own)).await
    }
}

/// A request's body on its way in.
pub(super) struct Incoming {
    pub framing: Framing,
    pub outline: Outline,
    /// Its start, as it was on the wire.
    pub kept: Spool,
    /// More than that has gone upstream, so it cannot be sent again.
    pub is_spent: bool,
    /// All of it, decompressed, if the link has a recorder and read it before naming it.
    pub recorded: Option<Vec<u8>>,
    /// The caller stopped sending before the end.
    pub abandoned: bool,
}

impl Incoming {
    pub async fn take(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        buffer: &mut BytesMut,
    ) -> io::Result<Option<Bytes>> {
        if self.abandoned {
            return Err(UnexpectedEof.into());
        }
        self.framing
            .take(stream, buffer, |_, payload| self.outline.add(payload))
            .await
    }

    /// Keeps what streams by, while it is short, for a server that turns out to need HTTP/2.
    pub fn keep_if_short(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.is_spent |= self.kept.len() + bytes.len() as u64 > RESENT_BODY;
        match self.is_spent {
            true => Ok(()),
            false => self.kept.push(bytes),
        }
    }
}

impl<'a> Request<'a> {
    pub async fn read(
        head: RequestHead,
        client: &mut impl BodySource,
        link: &'a LinkState,
        has_upstream: bool,
        gate: &Gate,
    ) -> io::Result<Request<'a>> {
        head.headers.tell_credentials(gate);
        Document::query(&head).tell_credentials(gate);
        let wanted = wanted_up_front(&head, &link.config, has_upstream);
        let is_repeat = link.faulted_writes.borrow().has(Write::of(gate, &head));
        // However long it is, only its end shows whether it keeps the promise of its length.
        let wants_all = is_repeat && matches!(head.framing, Framing::Length(_));
        let mut body = Incoming {
            framing: head.framing,
            outline: Outline::new(&head),
            kept: Spool::default(),
            is_spent: false,
            recorded: None,
            abandoned: false,
        };
        let mut payload = Vec::new();
        let mut length = 0;
        let control = &gate.injector.control;
        while wants_all || (wanted > 0 && length <= wanted) {
            let keep = |bytes: &[u8]| {
                body.outline.add(bytes);
                if length <= wanted {
                    payload.extend_from_slice(bytes);
                }
            };
            // A caller that resends a spent stream under the old Content-Length waits for a reply
            // that cannot come.
            let raw = tokio::select! {
                biased;
                raw = client.take(&mut body.framing, keep) => raw,
                () = control.sleep(control.stall()), if is_repeat => Err(TimedOut.into()),
            };
            match raw {
                Ok(Some(raw)) => {
                    length += raw.len() as u64;
                    if has_upstream {
                        body.kept.push(&raw)?;
                    }
                }
                Ok(None) => break,
                Err(_) if is_repeat => {
                    body.abandoned = true;
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        // A longer body may have come whole too, but its name must not depend on how it was split
        // on the way.
        let is_at_hand = body.framing.is_done() && length <= wanted;
        payload.truncate(wanted as usize);
        let plain = match head.is_grpc() && !payload.is_empty() {
            true => grpc::first_message(&head.headers, &payload),
            false if is_at_hand => encoding::decoded(&head.headers, &payload),
            false => None,
        };
        if let Some(plain) = &plain
            && encoding::is_compressed(&head.headers)
        {
            body.outline = Outline::new(&head);
            body.outline.add(plain);
        }
        let json = plain.as_ref().and_then(|it| document::values(&head, it));
        let calls = calls(link, &head, plain.as_deref(), json.as_ref(), gate);
        let is_batch = json.is_some_and(|json| json.is_array()) && calls[0].dialect.has_batches();
        body.recorded = link.config.recorder.as_ref().and(plain).map(Vec::from);
        Ok(Request {
            head,
            calls,
            is_batch,
            body,
            is_described: false,
        })
    }

    /// Records what only the whole body tells: the request's fingerprint, and whether it is a
    /// remnant of another.
    pub fn describe(&mut self, link: &LinkState, ticket: &Ticket) {
        if std::mem::replace(&mut self.is_described, true) || !self.is_write() {
            return;
        }
        let gate = ticket.gate;
        let outline = &self.body.outline;
        let write = Write::of(gate, &self.head);
        let mut faulted = link.faulted_writes.borrow_mut();
        // A stream of messages may rightly go on from where it broke off.
        let ended_empty = outline.is_empty() && self.body.framing.is_done();
        let may_resume = self.head.is_grpc() && !ended_empty;
        let remnant = faulted.compare(write, outline) && !may_resume;
        if ticket.is_faulted() {
            faulted.add(write, outline);
        }
        ticket.amend(|visit| {
            visit.content = self.content();
            visit.shape = visit.content;
            visit.remnant = remnant;
            if self.is_batch && !link.config.routes.is_empty() {
                let calls = self.calls.iter().map(|call| &call.routed);
                let unjudged = calls.filter(|call| call.write && call.effect == Ok(None));
                let unjudged = unjudged.filter(|call| !call.infers_effect());
                visit.unjudged = unjudged.map(|call| gate.printable(&call.name)).collect();
            }
        });
    }

    pub fn is_write(&self) -> bool {
        self.calls.iter().any(|call| call.routed.write)
    }

    /// The stub answers all of a batch if it answers any of it.
    pub fn responder(&self, has_upstream: bool) -> Responder {
        let mut responders = self
            .calls
            .iter()
            .map(|call| call.routed.responder(has_upstream));
        let own = responders.find(|responder| *responder != Responder::Upstream);
        own.unwrap_or(Responder::Upstream)
    }

    pub fn operation(&self, has_upstream: bool) -> Operation {
        let calls = || self.calls.iter().map(|call| &call.routed);
        let keys = calls().filter_map(|call| Some(call.key.as_ref()?.value.as_bytes()));
        let keys: Vec<_> = keys.collect();
        // A batch admits the faults that any of its calls does.
        let keyed = calls().find(|call| call.honoured_key().is_some());
        let call = keyed.unwrap_or(&self.calls[0].routed);
        Operation {
            name: self.name(),
            write: self.is_write(),
            key: (!keys.is_empty()).then(|| fingerprint(&keys)),
            ..call.operation(&CAPABILITIES, self.content(), self.responder(has_upstream))
        }
    }

    /// A batch has its calls' names: `POST /rpc balance + charge`.
    fn name(&self) -> String {
        let mut names: Vec<String> = Vec::new();
        for call in &self.calls {
            let words = call.qualifier.iter().chain(&call.routed.point);
            let name = words.map(String::as_str).collect::<Vec<_>>().join(" ");
            if !name.is_empty() && !names.contains(&name) && names.len() < MOST_NAMED {
                names.push(name);
            }
        }
        let method_and_path = self.calls[0].routed.name.split(' ').take(2);
        let address = method_and_path.collect::<Vec<_>>().join(" ");
        format!("{address} {}", names.join(" + "))
            .trim_end()
            .to_owned()
    }

    /// The fingerprint of the request, as far as it has been read.
    pub fn content(&self) -> u64 {
        let streamed = self.body.outline.hash();
        let contents = self.calls.iter().map(|it| it.content(&self.head, streamed));
        contents.fold(0, u64::wrapping_add)
    }
}

fn calls<'a>(
    link: &'a LinkState,
    head: &RequestHead,
    body: Option<&[u8]>,
    json: Option<&Value>,
    gate: &Gate,
) -> Vec<Meaning<'a>> {
    let delimiter = multipart::delimiter(head);
    let other = || body.map(|body| Document::of(head, body, delimiter.as_deref()));
    let calls = dialect::calls(head, json.map(Document::Json).or_else(other));
    let calls = calls.into_iter().enumerate().map(|(index, call)| Unrouted {
        link,
        head,
        body,
        call,
        index,
    });
    calls.map(|call| Meaning::of(call, gate)).collect()
}

/// Whether a route that may match has a template over the body.
pub(super) fn is_read_by_a_route(head: &RequestHead, config: &Config) -> bool {
    let may_match = |route: &&Route| route.request.captures(&head.method, head.path()).is_some();
    let reads_body = |route: &Route| {
        let in_names = route.templates().flat_map(Template::fields);
        let in_replies = route.replies.iter().flat_map(StubReply::fields);
        let in_replies = in_replies.map(|(_, source, name)| (source, name));
        in_names
            .chain(in_replies)
            .any(|(source, _)| source == Source::Body)
    };
    config.routes.iter().filter(may_match).any(reads_body)
}

/// How much of the body to wait for before the request is named. Whatever is not waited for
/// streams.
fn wanted_up_front(head: &RequestHead, config: &Config, has_upstream: bool) -> u64 {
    let kind = head.headers.content_type();
    let has_fields = ["/json", "+json", "amz-json", "graphql", "urlencoded"]
        .iter()
        .any(|name| kind.contains(name));
    match head.framing {
        _ if is_read_by_a_route(head, config) => TEMPLATE_BODY,
        _ if head.is_grpc() => SHORT_BODY,
        // The Connect protocol's streams may wait for an answer halfway.
        _ if has_upstream && kind.starts_with("application/connect+") => 0,
        _ if encoding::is_compressed(&head.headers) => TEMPLATE_BODY,
        Framing::Length(length) if length > SHORT_BODY && !has_fields => 0,
        Framing::Chunked(_) if has_upstream && !has_fields => 0,
        _ => SHORT_BODY,
    }
}
