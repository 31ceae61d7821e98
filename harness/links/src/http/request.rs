//! A request: read far enough to be named, and the rest as it is needed.

use std::io;

use atmostonce_model::{Event, Medium};
use bytes::{Bytes, BytesMut};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWriteExt};

use super::body::Outline;
use super::framing::Framing;
use super::head::RequestHead;
use super::template::Fields;
use super::wire::Wire;
use super::{Config, Dedupe, Route, Template, naming};
use crate::spool::Spool;
use crate::{Gate, Operation, Stream, fingerprint};

/// A body up to this long is read before its point is named.
const SHORT_BODY: u64 = 1024 * 1024;

/// A body up to this long is read first if a template names a field of it.
const TEMPLATE_BODY: u64 = 16 * 1024 * 1024;

pub(super) struct Request<'a> {
    pub head: RequestHead,
    pub meaning: Meaning<'a>,
    pub body: Incoming,
}

/// What a request is, by the link's routes.
pub(super) struct Meaning<'a> {
    pub route: Option<&'a Route>,
    /// The operation without the route's `point`.
    pub operation: String,
    point: Option<String>,
    pub harmless: bool,
    pub write: bool,
    pub key: Option<String>,
    /// The names of the route's effect and of the one that it looks up, or the field that one of them lacks.
    pub effect: Result<Option<String>, String>,
    pub lookup: Result<Option<String>, String>,
}

/// A request's body on its way in.
pub(super) struct Incoming {
    pub framing: Framing,
    pub outline: Outline,
    /// What was read and has not gone upstream, as it was on the wire.
    pub kept: Spool,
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
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.framing.take(stream, buffer, |_, payload| self.outline.add(payload)).await
    }
}

impl<'a> Request<'a> {
    pub async fn read(
        head: RequestHead,
        client: &mut Wire<impl Stream>,
        config: &'a Config,
        (has_upstream, repeats_struck_write): (bool, bool),
        gate: &Gate,
    ) -> io::Result<Request<'a>> {
        head.headers.tell_credentials(gate);
        if head.expects_continue() && !head.framing.is_done() {
            client.stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").await?;
        }
        let wanted = wanted_up_front(&head, config, has_upstream);
        // However long it is, only its end shows whether it keeps the promise of its length.
        let wants_all = repeats_struck_write && matches!(head.framing, Framing::Length(_));
        let mut body =
            Incoming { framing: head.framing, outline: Outline::new(&head), kept: Spool::default(), abandoned: false };
        let (mut payload, mut length, stage) = (Vec::new(), 0, &gate.conductor.stage);
        while wants_all || (wanted > 0 && length <= wanted) {
            let keep = |_, bytes: &[u8]| {
                body.outline.add(bytes);
                if length <= wanted {
                    payload.extend_from_slice(bytes);
                }
            };
            // A caller that resends a spent stream under the old Content-Length waits for a reply that cannot come.
            let raw = tokio::select! {
                biased;
                raw = body.framing.take(&mut client.stream, &mut client.buffer, keep) => raw,
                () = stage.sleep(stage.stall()), if repeats_struck_write => Err(io::ErrorKind::TimedOut.into()),
            };
            match raw {
                Ok(Some(raw)) => {
                    length += raw.len() as u64;
                    if has_upstream {
                        body.kept.push(&raw)?;
                    }
                }
                Ok(None) => break,
                Err(_) if repeats_struck_write => {
                    body.abandoned = true;
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        // A longer body may have come whole too, but its name must not depend on how it was split on the way.
        let is_at_hand = body.framing.is_done() && length <= wanted;
        let meaning = Meaning::of(&head, is_at_hand.then_some(&payload), config, gate);
        Ok(Request { head, meaning, body })
    }

    pub fn operation(&self) -> Operation {
        let Meaning { operation, point, write, key, .. } = &self.meaning;
        let name = point.as_ref().map_or_else(|| operation.clone(), |point| format!("{operation} {point}"));
        let (content, key) = (self.content(), key.as_ref().map(|key| fingerprint(&[key.as_bytes()])));
        Operation { shape: content, content, key, ..Operation::new(Medium::Http, name, *write) }
    }

    /// The fingerprint of the request, as far as it has been read.
    pub fn content(&self) -> u64 {
        let (head, body) = (&self.head, self.body.outline.hash().to_le_bytes());
        fingerprint(&[head.method.as_bytes(), head.target.as_bytes(), &body])
    }
}

/// How much of the body to wait for before the request is named. Whatever is not waited for streams.
fn wanted_up_front(head: &RequestHead, config: &Config, has_upstream: bool) -> u64 {
    let mut routes =
        config.routes.iter().filter(|route| route.request.matches_path(&head.method, head.path()).is_some());
    let is_json = head.headers.get("content-type").is_some_and(|kind| kind.starts_with("application/json"));
    match head.framing {
        _ if routes.any(|route| route.templates().any(Template::reads_body)) => TEMPLATE_BODY,
        Framing::Length(length) if length > SHORT_BODY && !is_json => 0,
        Framing::Chunked(_) if has_upstream && !is_json => 0,
        _ => SHORT_BODY,
    }
}

impl<'a> Meaning<'a> {
    fn of(head: &RequestHead, body: Option<&[u8]>, config: &'a Config, gate: &Gate) -> Meaning<'a> {
        let text = body.map(|body| body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start());
        let json = text.filter(|text| matches!(text.first(), Some(b'{' | b'[')));
        let json: Option<Value> = json.and_then(|text| serde_json::from_slice(text).ok());
        let qualifier = naming::qualifier(head, json.as_ref());
        let matches = |pattern: &super::Pattern| pattern.matches(&head.method, head.path(), qualifier.as_deref());
        let (route, path) = config.routes.iter().find_map(|route| Some((route, matches(&route.request)?))).unzip();

        let general = route.map_or_else(|| naming::general_path(head.path()), |route| route.request.path.clone());
        let operation = [Some(&head.method), Some(&general), qualifier.as_ref()].into_iter().flatten();
        let operation = operation.map(String::as_str).collect::<Vec<_>>().join(" ");
        let harmless = config.harmless.iter().any(|pattern| matches(pattern).is_some());

        let fields = Fields { head, path: &path.unwrap_or_default(), body, json: json.as_ref() };
        let render = |template: Option<&Template>| {
            template.map(|template| template.render(&fields)).transpose().inspect_err(|missing| {
                if gate.watched().is_some() {
                    let message = gate.conductor.redactor().text(&format!("{} {operation}: {missing}", gate.link));
                    gate.conductor.record_once(Event::Malformed(message));
                }
            })
        };
        let key = match route.map(|route| &route.dedupe) {
            Some(Dedupe::By(template)) => render(Some(template)).ok().flatten(),
            _ => head.headers.get("idempotency-key").map(|key| key.trim().trim_matches('"').to_owned()),
        };
        let effect = render(route.and_then(|route| route.effect.as_ref()));
        let is_read = harmless || ["GET", "HEAD", "OPTIONS"].contains(&head.method.as_str());
        Meaning {
            route,
            point: render(route.and_then(|route| route.point.as_ref())).ok().flatten(),
            harmless,
            write: !is_read || !matches!(effect, Ok(None)),
            key: key.filter(|key| !key.is_empty()),
            lookup: render(route.and_then(|route| route.lookup.as_ref())),
            effect,
            operation,
        }
    }
}
