//! The heads of requests and replies: parsed for what the link needs, and kept as they came.

use std::borrow::Cow;
use std::io;

use bytes::{Buf, BytesMut};
use tokio::io::AsyncRead;

use super::config::Config;
use super::framing::{Chunk, Framing};
use super::grpc;
use super::wire::{Wire, fill};
use crate::{Gate, Stream, Ticket};

const LONGEST_HEAD: usize = 256 * 1024;
const MOST_HEADERS: usize = 256;

#[derive(Debug, Clone, Default)]
pub(super) struct Headers(pub Vec<(String, Vec<u8>)>);

impl FromIterator<(String, String)> for Headers {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(headers: I) -> Headers {
        let headers = headers.into_iter();
        Headers(headers.map(|(name, value)| (name, value.into())).collect())
    }
}

impl Headers {
    fn of(parsed: &[httparse::Header]) -> Headers {
        let own = |header: &httparse::Header| (header.name.to_owned(), header.value.to_vec());
        Headers(parsed.iter().map(own).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value)))
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        let named = self
            .0
            .iter()
            .filter(|(other, _)| other.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value.as_slice())
    }

    pub fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        self.all(name).next().map(String::from_utf8_lossy)
    }

    pub fn add(&mut self, name: &str, value: impl Into<Vec<u8>>) {
        self.0.push((name.to_owned(), value.into()));
    }

    /// Returns their values.
    pub fn remove(&mut self, name: &str) -> Vec<Vec<u8>> {
        let named = self
            .0
            .extract_if(.., |(it, _)| it.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value).collect()
    }

    /// In lower case, and empty if there is none.
    pub fn content_type(&self) -> String {
        self.get("content-type")
            .unwrap_or_default()
            .to_ascii_lowercase()
    }

    /// Whether a header that is a list has this item.
    pub fn lists(&self, name: &str, item: &str) -> bool {
        self.all(name)
            .flat_map(|value| value.split(|byte| *byte == b','))
            .any(|each| each.trim_ascii().eq_ignore_ascii_case(item.as_bytes()))
    }

    /// Has the credentials among them kept out of the trial's report.
    pub fn tell_credentials(&self, gate: &Gate) {
        for (name, value) in self.iter() {
            gate.injector.redactor.borrow_mut().overhear(name, &value);
        }
    }

    fn framing(&self) -> Result<Option<Framing>, std::num::ParseIntError> {
        if self.lists("transfer-encoding", "chunked") {
            return Ok(Some(Framing::Chunked(Chunk::Size)));
        }
        self.get("content-length")
            .map(|length| length.trim().parse().map(Framing::Length))
            .transpose()
    }

    fn keeps_alive(&self, minor_version: u8) -> bool {
        if minor_version == 0 {
            self.lists("connection", "keep-alive")
        } else {
            !self.lists("connection", "close")
        }
    }
}

/// Why there is no request.
pub(super) enum NoRequest {
    Closed,
    /// The caller speaks something else. The text says what, and how to put it right.
    Foreign(String),
}

#[derive(Debug, Clone)]
pub(super) struct RequestHead {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub minor_version: u8,
    pub headers: Headers,
    pub framing: Framing,
    raw: Vec<u8>,
}

impl RequestHead {
    /// That of a request which is not sent on in HTTP/1.1.
    pub fn new(method: String, target: String, headers: Headers) -> RequestHead {
        RequestHead {
            method,
            target,
            minor_version: 1,
            headers,
            framing: Framing::DONE,
            raw: Vec::new(),
        }
    }

    pub async fn read(client: &mut Wire<impl Stream>) -> Result<RequestHead, NoRequest> {
        loop {
            if let Some(head) = RequestHead::parse(&client.buffer).map_err(NoRequest::Foreign)? {
                client.buffer.advance(head.raw.len());
                return Ok(head);
            }
            if !matches!(
                fill(&mut client.stream, &mut client.buffer, 4096).await,
                Ok(true)
            ) {
                return Err(NoRequest::Closed);
            }
        }
    }

    fn parse(input: &[u8]) -> Result<Option<RequestHead>, String> {
        if input.starts_with(&[0x16, 0x03]) {
            let why = "the caller began a TLS handshake, and links speak plain HTTP. Let it use \
                       the http:// URL in the link's variable as it is";
            return Err(why.into());
        }
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let length = match request.parse(input) {
            Ok(httparse::Status::Complete(length)) => length,
            Ok(httparse::Status::Partial) if input.len() <= LONGEST_HEAD => return Ok(None),
            Ok(httparse::Status::Partial) => {
                return Err("a request's head is longer than 256 KiB".into());
            }
            Err(error) => {
                return Err(format!(
                    "the caller does not speak HTTP ({error}). Is this the right kind of link?"
                ));
            }
        };
        let method = request.method.unwrap_or_default();
        let target = request.path.unwrap_or_default();
        if method == "CONNECT" {
            return Err(
                "the caller asked for a tunnel, as of a proxy. Give it the link as its base URL"
                    .into(),
            );
        }
        let headers = Headers::of(request.headers);
        let framing = headers
            .framing()
            .map_err(|_| "a request's Content-Length is not a number")?;
        Ok(Some(RequestHead {
            method: method.to_owned(),
            target: without_origin(target).to_owned(),
            minor_version: request.version.unwrap_or(1),
            framing: framing.unwrap_or(Framing::DONE),
            headers,
            raw: input[..length].to_vec(),
        }))
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub fn query(&self) -> &str {
        self.target.split_once('?').map_or("", |(_, query)| query)
    }

    pub fn keeps_alive(&self) -> bool {
        self.headers.keeps_alive(self.minor_version)
    }

    pub fn is_grpc(&self) -> bool {
        self.method == "POST" && grpc::is_its_type(&self.headers.content_type())
    }

    pub fn expects_continue(&self) -> bool {
        self.headers.lists("expect", "100-continue") && self.minor_version > 0
    }

    /// The head as the upstream gets it: as it came, but for an offer of HTTP/2 and the upstream's
    /// own address.
    pub fn for_upstream(&self, config: &Config) -> Vec<u8> {
        let offers_http2 = self.headers.lists("upgrade", "h2c");
        if !offers_http2 && config.host.is_none() && config.base_path.is_empty() {
            return self.raw.clone();
        }
        let line = format!(
            "{} {}{} HTTP/1.{}\r\n",
            self.method, config.base_path, self.target, self.minor_version
        );
        let mut head = line.into_bytes();
        for (name, value) in &self.headers.0 {
            let value = match (name.to_ascii_lowercase().as_str(), &config.host) {
                ("upgrade" | "http2-settings" | "connection", _) if offers_http2 => continue,
                ("host", Some(host)) => host.as_bytes(),
                _ => value,
            };
            head.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        head.extend(b"\r\n");
        head
    }
}

fn without_origin(target: &str) -> &str {
    target.strip_prefix("http://").map_or(target, |rest| {
        rest.find('/').map_or("/", |path| &rest[path..])
    })
}

/// Whether a server's first bytes are a SETTINGS or a GOAWAY frame. It has then acted on nothing
/// that was said in HTTP/1.1.
pub(super) fn greets_in_http2(bytes: &[u8]) -> bool {
    matches!(bytes, [0, _, _, 4 | 7, ..])
}

/// Whether a status says that the request was carried out, as 303 alone among redirects does.
pub(super) fn is_acceptance(status: u16) -> bool {
    matches!(status, ..300 | 303)
}

#[derive(Debug, Clone)]
pub(super) struct ReplyHead {
    pub status: u16,
    pub headers: Headers,
    pub framing: Framing,
    pub keeps_alive: bool,
    pub raw: Vec<u8>,
}

impl ReplyHead {
    pub async fn read(
        stream: &mut (impl AsyncRead + Unpin),
        buffer: &mut BytesMut,
        method: &str,
    ) -> io::Result<ReplyHead> {
        loop {
            if let Some(head) = ReplyHead::parse(buffer, method)? {
                buffer.advance(head.raw.len());
                return Ok(head);
            }
            if !fill(stream, buffer, 4096).await? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    pub fn parse(input: &[u8], method: &str) -> io::Result<Option<ReplyHead>> {
        let foreign = || {
            io::Error::new(
                io::ErrorKind::InvalidData,
                "the upstream does not speak HTTP/1.1",
            )
        };
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut reply = httparse::Response::new(&mut headers);
        let length = match reply.parse(input) {
            Ok(httparse::Status::Complete(length)) => length,
            Ok(httparse::Status::Partial) if input.len() <= LONGEST_HEAD => return Ok(None),
            _ => return Err(foreign()),
        };
        let status = reply.code.unwrap_or_default();
        let headers = Headers::of(reply.headers);
        let framing = match status {
            101 => Framing::UntilClose,
            100..200 | 204 | 304 => Framing::DONE,
            _ if method == "HEAD" => Framing::DONE,
            _ => headers
                .framing()
                .map_err(|_| foreign())?
                .unwrap_or(Framing::UntilClose),
        };
        let keeps_alive =
            headers.keeps_alive(reply.version.unwrap_or(1)) && framing != Framing::UntilClose;
        Ok(Some(ReplyHead {
            status,
            headers,
            framing,
            keeps_alive,
            raw: input[..length].to_vec(),
        }))
    }

    /// Records what the server said.
    pub fn report(&self, ticket: &Ticket) {
        ticket.answer(self.status.to_string(), self.status < 400);
        if let Some(status) = grpc::Status::of(&self.headers) {
            status.report(ticket);
        }
        self.headers.tell_credentials(ticket.gate);
    }

    /// Whether the real reply is still to come.
    pub fn is_interim(&self) -> bool {
        (100..200).contains(&self.status) && self.status != 101
    }

    /// Whether the body is a series of messages, which may never end.
    pub fn is_stream(&self) -> bool {
        let kind = self.headers.content_type();
        self.status == 101
            || ["event-stream", "ndjson", "jsonl"]
                .iter()
                .any(|name| kind.contains(name))
    }
}
