//! A reply that is held back, from the stub or an upstream, and the ways in which faults spoil one.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;

use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::framing::Framing;
use super::head::{ReplyHead, RequestHead};
use super::reply::{Body, Reply};
use crate::core::spool::Spool;

pub(super) struct HeldReply {
    pub head: ReplyHead,
    /// The body so far, as it was on the wire.
    pub body: Spool,
    /// What the upstream has yet to send. Not done only for a stream that did not end.
    pub rest: Framing,
    marks: Marks,
}

/// Offsets into the held body, kept so that it can be cut without being read again.
#[derive(Default)]
struct Marks {
    /// The last message of a stream.
    message: Range<u64>,
    /// The next byte begins a new message.
    between_messages: bool,
    newlines: u8,
    /// From the first to the last of the body's own bytes.
    payload: Option<Range<u64>>,
}

impl HeldReply {
    pub fn new(head: ReplyHead) -> HeldReply {
        let marks = Marks {
            between_messages: true,
            ..Marks::default()
        };
        HeldReply {
            rest: head.framing,
            head,
            body: Spool::default(),
            marks,
        }
    }

    /// A stub's reply, or one that a fault puts in place of the real one.
    pub fn of(reply: &Reply, request: &RequestHead) -> io::Result<HeldReply> {
        let kind = match &reply.body {
            Body::Json(_) => "application/json",
            Body::Text(_) => "text/plain; charset=utf-8",
            Body::File(path) if path.extension() == Some("json".as_ref()) => "application/json",
            Body::File(_) | Body::Bytes(_) => "application/octet-stream",
            Body::Events(_) => "text/event-stream",
        };
        let body: Spool = match &reply.body {
            Body::Json(json) => json.to_string().into_bytes().into(),
            Body::Text(text) => text.clone().into_bytes().into(),
            Body::File(path) => Spool::of_file(File::open(path)?)?,
            Body::Events(events) => {
                let stream: String = events.iter().map(ToString::to_string).collect();
                stream.into_bytes().into()
            }
            Body::Bytes(bytes) => bytes.to_vec().into(),
        };
        let status = http::StatusCode::from_u16(reply.status).ok();
        let reason = status.and_then(|status| status.canonical_reason());
        let reason = reason.unwrap_or("Unknown");
        let mut head = format!("HTTP/1.1 {} {reason}\r\n", reply.status);
        for (name, value) in &reply.headers {
            head += &format!("{name}: {value}\r\n");
        }
        if ![204, 304].contains(&reply.status) {
            if !reply.has_type("") {
                head += &format!("Content-Type: {kind}\r\n");
            }
            head += &format!("Content-Length: {}\r\n", body.len());
        }
        head += match (request.keeps_alive(), request.minor_version) {
            (false, _) => "Connection: close\r\n\r\n",
            (true, 0) => "Connection: keep-alive\r\n\r\n",
            (true, _) => "\r\n",
        };
        let head = ReplyHead::parse(head.as_bytes(), &request.method)?
            .ok_or(io::ErrorKind::InvalidData)?;
        let mut held = HeldReply {
            rest: Framing::DONE,
            ..HeldReply::new(head)
        };
        if !held.head.framing.is_done() {
            match &reply.body {
                Body::Text(text) => held.mark(0, text.as_bytes()),
                Body::Bytes(bytes) => held.mark(0, bytes),
                Body::File(path) if held.head.is_stream() => held.mark_file(File::open(path)?)?,
                _ => held.marks.payload = Some(0..body.len()),
            }
            held.body = body;
        }
        Ok(held)
    }

    /// Whether the upstream's connection has more for the caller.
    pub fn is_unfinished(&self) -> bool {
        !self.rest.is_done() || self.head.status == 101
    }

    /// Notes a run of the body's own bytes, which starts at this offset of the held body.
    pub fn mark(&mut self, start: u64, payload: &[u8]) {
        let marks = &mut self.marks;
        marks.payload.get_or_insert(start..start).end = start + payload.len() as u64;
        if !self.head.is_stream() {
            return;
        }
        // Events end with an empty line, and the messages of other streams with their line.
        let is_events = self.head.headers.content_type().contains("event-stream");
        for (at, byte) in (start..).zip(payload).filter(|(_, byte)| **byte != b'\r') {
            if *byte == b'\n' {
                marks.newlines = marks.newlines.saturating_add(1);
                marks.between_messages |= marks.newlines > u8::from(is_events);
                continue;
            }
            if std::mem::take(&mut marks.between_messages) {
                marks.message.start = at;
            }
            marks.newlines = 0;
            marks.message.end = at + 1;
        }
    }

    fn mark_file(&mut self, file: File) -> io::Result<()> {
        let mut file = BufReader::new(file);
        let mut start = 0;
        while let block @ [_, ..] = file.fill_buf()? {
            self.mark(start, block);
            let length = block.len();
            start += length as u64;
            file.consume(length);
        }
        Ok(())
    }

    pub async fn write(&self, out: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        self.write_up_to(self.body.len(), out).await
    }

    /// Writes the reply up to the middle of its body, or of a stream's last message. With no body
    /// there is nothing to cut, and half a head would read as a whole one to some clients, so
    /// nothing is written.
    pub async fn write_cut(&self, out: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        match self.middle() {
            Some(middle) => self.write_up_to(middle, out).await,
            None => Ok(()),
        }
    }

    pub fn middle(&self) -> Option<u64> {
        let parts = [Some(&self.marks.message), self.marks.payload.as_ref()];
        let part = parts.into_iter().flatten().find(|part| !part.is_empty())?;
        Some(part.start.midpoint(part.end))
    }

    async fn write_up_to(&self, end: u64, out: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        const TOGETHER: u64 = 16 * 1024;
        // One write for a short reply, so that it travels as one packet.
        let mut start = self.head.raw.clone();
        self.body
            .write_part(0..end.min(TOGETHER), &mut start)
            .await?;
        out.write_all(&start).await?;
        self.body.write_part(end.min(TOGETHER)..end, out).await?;
        out.flush().await
    }

    /// The same status and headers around a body that no parser accepts.
    pub fn garbled(&self) -> Reply {
        let own = [
            "content-length",
            "transfer-encoding",
            "content-encoding",
            "connection",
        ];
        let kept = self
            .head
            .headers
            .iter()
            .filter(|(name, _)| !own.iter().any(|own| own.eq_ignore_ascii_case(name)));
        let text = if self.head.is_stream() {
            "data: {\"garbled\": <\u{fffd}\n\n"
        } else {
            "{\"garbled\": <\u{fffd}"
        };
        let headers = kept
            .map(|(name, value)| (name.to_owned(), value.into_owned()))
            .collect();
        Reply {
            status: self.head.status.max(200),
            headers,
            body: Body::Text(text.to_owned()),
        }
    }
}
