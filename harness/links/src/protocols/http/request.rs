//! A request: read far enough to be named, and the rest as it is needed.

use std::io;

use atmostonce_model::FaultKind;
use bytes::{Bytes, BytesMut};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWriteExt};

use super::body::Outline;
use super::document::{self, Document};
use super::framing::Framing;
use super::head::RequestHead;
use super::meaning::{Context, Meaning};
use super::wire::Wire;
use super::{Config, Link, Template, dialect, encoding, multipart};
use crate::core::spool::Spool;
use crate::{Gate, Operation, Stream, fingerprint};

/// A body up to this long is read before its point is named.
const SHORT_BODY: u64 = 1024 * 1024;

/// A body up to this long is read first if it is compressed, or a template names a field of it.
const TEMPLATE_BODY: u64 = 16 * 1024 * 1024;

/// The most calls of a batch that its point is named for.
const MOST_NAMED: usize = 4;

pub(super) struct Request<'a> {
    pub head: RequestHead,
    /// One, or those of a batch.
    pub calls: Vec<Meaning<'a>>,
    pub is_batch: bool,
    pub body: Incoming,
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
        self.framing
            .take(stream, buffer, |_, payload| self.outline.add(payload))
            .await
    }
}

impl<'a> Request<'a> {
    pub async fn read(
        head: RequestHead,
        client: &mut Wire<impl Stream>,
        link: &'a Link,
        (has_upstream, repeats_struck_write): (bool, bool),
        gate: &Gate,
    ) -> io::Result<Request<'a>> {
        head.headers.tell_credentials(gate);
        head.query_document().tell_credentials(gate);
        if head.expects_continue() && !head.framing.is_done() {
            client
                .stream
                .write_all(b"HTTP/1.1 100 Continue\r\n\r\n")
                .await?;
        }
        let wanted = wanted_up_front(&head, &link.config, has_upstream);
        // However long it is, only its end shows whether it keeps the promise of its length.
        let wants_all = repeats_struck_write && matches!(head.framing, Framing::Length(_));
        let mut body = Incoming {
            framing: head.framing,
            outline: Outline::new(&head),
            kept: Spool::default(),
            abandoned: false,
        };
        let (mut payload, mut length, stage) = (Vec::new(), 0, &gate.injector.control);
        while wants_all || (wanted > 0 && length <= wanted) {
            let keep = |_, bytes: &[u8]| {
                body.outline.add(bytes);
                if length <= wanted {
                    payload.extend_from_slice(bytes);
                }
            };
            // A caller that resends a spent stream under the old Content-Length waits for a reply
            // that cannot come.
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
        // A longer body may have come whole too, but its name must not depend on how it was split
        // on the way.
        let is_at_hand = body.framing.is_done() && length <= wanted;
        let plain = is_at_hand
            .then(|| encoding::decoded(&head.headers, &payload))
            .flatten();
        if let Some(plain) = plain
            .as_ref()
            .filter(|_| encoding::is_compressed(&head.headers))
        {
            body.outline = Outline::new(&head);
            body.outline.add(plain);
        }
        let json = plain.as_deref().and_then(document::json);
        let calls = calls(
            json.as_ref(),
            &Context {
                link,
                gate,
                head: &head,
                body: plain.as_deref(),
            },
        );
        let is_batch = json.is_some_and(|json| json.is_array()) && calls[0].dialect.has_batches();
        Ok(Request {
            head,
            calls,
            is_batch,
            body,
        })
    }

    pub fn is_write(&self) -> bool {
        self.calls.iter().any(|call| call.write)
    }

    pub fn is_stubbed(&self) -> bool {
        self.calls.iter().any(Meaning::is_stubbed)
    }

    pub fn operation(&self, has_upstream: bool) -> Operation {
        let keys: Vec<_> = self
            .calls
            .iter()
            .filter_map(|call| Some(call.key.as_ref()?.value.as_bytes()))
            .collect();
        let stub_has_key = (!has_upstream || self.is_stubbed())
            && self.calls.iter().any(|call| call.honoured_key().is_some());
        let content = self.content();
        Operation {
            shape: content,
            content,
            key: (!keys.is_empty()).then(|| fingerprint(&keys)),
            declines: if stub_has_key {
                &[]
            } else {
                &[FaultKind::InFlight]
            },
            ..Operation::new(&super::CAPABILITIES, self.name(), self.is_write())
        }
    }

    /// A batch has its calls' names: `POST /rpc balance + charge`.
    fn name(&self) -> String {
        let mut names: Vec<String> = Vec::new();
        for call in &self.calls {
            let name = call
                .qualifier
                .iter()
                .chain(&call.point)
                .map(String::as_str)
                .collect::<Vec<_>>()
                .join(" ");
            if !name.is_empty() && !names.contains(&name) && names.len() < MOST_NAMED {
                names.push(name);
            }
        }
        format!("{} {}", self.calls[0].address, names.join(" + "))
            .trim_end()
            .to_owned()
    }

    /// The fingerprint of the request, as far as it has been read.
    pub fn content(&self) -> u64 {
        let contents = self
            .calls
            .iter()
            .map(|call| call.content(&self.head, self.body.outline.hash()));
        contents.fold(0, u64::wrapping_add)
    }
}

fn calls<'a>(json: Option<&Value>, context: &Context<'a, '_>) -> Vec<Meaning<'a>> {
    let delimiter = multipart::delimiter(context.head);
    let other = || {
        context
            .body
            .map(|body| Document::of(context.head, body, delimiter.as_deref()))
    };
    let document = json.map(Document::Json).or_else(other);
    if let Some(document) = document {
        document.tell_credentials(context.gate);
    }
    let calls = dialect::calls(context.head, document)
        .into_iter()
        .enumerate();
    calls
        .map(|(index, call)| Meaning::of(call, index, context))
        .collect()
}

/// How much of the body to wait for before the request is named. Whatever is not waited for
/// streams.
fn wanted_up_front(head: &RequestHead, config: &Config, has_upstream: bool) -> u64 {
    let mut routes = config.routes.iter().filter(|route| {
        route
            .request
            .matches_path(&head.method, head.path())
            .is_some()
    });
    let has_fields = head.headers.get("content-type").is_some_and(|kind| {
        let kind = kind.to_ascii_lowercase();
        ["/json", "+json", "amz-json", "graphql", "urlencoded"]
            .iter()
            .any(|name| kind.contains(name))
    });
    match head.framing {
        _ if routes.any(|route| route.templates().any(Template::reads_body)) => TEMPLATE_BODY,
        _ if encoding::is_compressed(&head.headers) => TEMPLATE_BODY,
        Framing::Length(length) if length > SHORT_BODY && !has_fields => 0,
        Framing::Chunked(_) if has_upstream && !has_fields => 0,
        _ => SHORT_BODY,
    }
}
