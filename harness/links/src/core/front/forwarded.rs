//! Requests to an HTTP proxy, each of which names its host. [`Forwarded`] reads as a connection
//! straight to one host would, and ends where the client turns to another.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use http::Uri;
use httparse::Status;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::core::dialled::Dialled;
use crate::core::recognition::Match;
use crate::core::rewound::Rewound;
use crate::core::stream::Stream;

const LONGEST_METHOD: usize = 24;
const LONGEST_HEAD: usize = 256 * 1024;
const MOST_HEADERS: usize = 256;

pub(super) fn recognise(bytes: &[u8]) -> Match {
    let is_letter = |byte: &&u8| byte.is_ascii_uppercase();
    let length = bytes.iter().take(LONGEST_METHOD).take_while(is_letter);
    match bytes.split_at(length.count()) {
        ([], _) => Match::No,
        (_, []) => Match::Perhaps,
        (b"CONNECT", [b' ', ..]) => Match::Yes,
        (_, rest) => Match::prefix(rest, b" http://").max(Match::prefix(rest, b" https://")),
    }
}

pub(super) struct Head {
    /// `None` if the request names no host.
    pub dialled: Option<Dialled>,
    pub is_tunnel: bool,
    pub length: usize,
    /// As the client would have sent it with no proxy.
    direct: Vec<u8>,
    body: Place,
}

impl Head {
    /// Reads ahead to the end of a head, and uses none of it up. `None` if the stream ends first.
    pub fn poll(client: &mut Rewound, context: &mut Context) -> Poll<io::Result<Option<Head>>> {
        loop {
            let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
            let mut request = httparse::Request::new(&mut headers);
            match request.parse(&client.ahead) {
                Ok(Status::Complete(length)) => {
                    return Poll::Ready(Ok(Some(Head::of(&request, length))));
                }
                Ok(Status::Partial) if client.ahead.len() <= LONGEST_HEAD => {}
                _ => return Poll::Ready(Err(ErrorKind::InvalidData.into())),
            }
            if !ready!(client.poll_ahead(context)) {
                return Poll::Ready(Ok(None));
            }
        }
    }

    fn of(request: &httparse::Request, length: usize) -> Head {
        let method = request.method.unwrap_or_default();
        let is_tunnel = method == "CONNECT";
        let (dialled, target) = split_target(request.path.unwrap_or_default(), is_tunnel);
        let version = request.version.unwrap_or(1);
        let mut direct = format!("{method} {target} HTTP/1.{version}\r\n").into_bytes();
        let mut body = Place::Head;
        for header in &*request.headers {
            let value = String::from_utf8_lossy(header.value).to_ascii_lowercase();
            match (header.name.to_ascii_lowercase().as_str(), body) {
                ("proxy-connection" | "proxy-authorization", _) => continue,
                ("upgrade", _) if value != "h2c" => body = Place::Body(u64::MAX),
                ("transfer-encoding", _) if value.contains("chunked") => body = Place::ChunkSize,
                ("content-length", Place::Head) => {
                    body = Place::Body(value.trim().parse().unwrap_or(0));
                }
                _ => {}
            }
            direct.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
        direct.extend(b"\r\n");
        Head {
            dialled,
            is_tunnel,
            length,
            direct,
            body,
        }
    }
}

/// The host that a request's target names, and what is left for that host to read.
fn split_target(target: &str, is_tunnel: bool) -> (Option<Dialled>, String) {
    let (usual_port, rest) = match target.split_once("://") {
        Some(("http", rest)) => (80, rest),
        Some(("https", rest)) => (443, rest),
        _ if is_tunnel => (443, target),
        _ => return (None, target.to_owned()),
    };
    let (origin, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let dialled = origin.parse::<Uri>().ok().and_then(|origin| {
        let port = origin.port_u16().unwrap_or(usual_port);
        Some(Dialled::new(origin.host()?, port))
    });
    (
        dialled,
        format!("/{}", path.strip_prefix('/').unwrap_or(path)),
    )
}

/// What the client sends next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Head,
    Body(u64),
    ChunkSize,
    /// With its line end.
    Chunk(u64),
    Trailers,
    /// A request for another host.
    Elsewhere,
}

/// Where a connection is left once the client has turned to another host.
pub(super) type Handover = Rc<Cell<Option<Rewound>>>;

pub(super) struct Forwarded {
    client: Rewound,
    dialled: Dialled,
    handover: Handover,
    place: Place,
    unread: BytesMut,
    /// Whether the last request has had a reply. If not, the next host's would be taken for it.
    is_answered: bool,
    hands_over: bool,
}

impl Forwarded {
    pub fn new(client: Rewound, dialled: Dialled, handover: Handover) -> Forwarded {
        Forwarded {
            client,
            dialled,
            handover,
            place: Place::Head,
            unread: BytesMut::new(),
            is_answered: false,
            hands_over: false,
        }
    }

    /// Takes one step through what the client sends. Returns false at the end.
    fn poll_step(&mut self, context: &mut Context) -> Poll<io::Result<bool>> {
        let ahead = &self.client.ahead;
        let at_most = |left: u64| left.min(ahead.len() as u64);
        let step = match self.place {
            Place::Head => return self.poll_head(context),
            Place::Elsewhere => return Poll::Ready(Ok(false)),
            Place::Body(0) => Some((0, Place::Head)),
            Place::Chunk(0) => Some((0, Place::ChunkSize)),
            _ if ahead.is_empty() => None,
            Place::Body(left) => Some((at_most(left) as usize, Place::Body(left - at_most(left)))),
            Place::Chunk(left) => {
                Some((at_most(left) as usize, Place::Chunk(left - at_most(left))))
            }
            Place::ChunkSize => match httparse::parse_chunk_size(ahead) {
                Ok(Status::Complete((line, 0))) => Some((line, Place::Trailers)),
                Ok(Status::Complete((line, size))) => {
                    Some((line, Place::Chunk(size.saturating_add(2))))
                }
                Ok(Status::Partial) => None,
                // The host's link says what is wrong.
                Err(_) => Some((0, Place::Body(u64::MAX))),
            },
            Place::Trailers => memchr::memchr(b'\n', ahead).map(|end| match end {
                0 | 1 => (end + 1, Place::Head),
                _ => (end + 1, Place::Trailers),
            }),
        };
        let Some((count, next)) = step else {
            if ahead.len() > LONGEST_HEAD {
                return Poll::Ready(Err(ErrorKind::InvalidData.into()));
            }
            return self.client.poll_ahead(context).map(Ok);
        };
        self.unread = self.client.ahead.split_to(count);
        self.place = next;
        Poll::Ready(Ok(true))
    }

    fn poll_head(&mut self, context: &mut Context) -> Poll<io::Result<bool>> {
        let Some(head) = ready!(Head::poll(&mut self.client, context))? else {
            return Poll::Ready(Ok(false));
        };
        if head.is_tunnel || head.dialled.is_some_and(|named| named != self.dialled) {
            self.place = Place::Elsewhere;
            self.hands_over = self.is_answered;
        } else {
            self.client.ahead.advance(head.length);
            self.unread = head.direct.as_slice().into();
            self.place = head.body;
            self.is_answered = false;
        }
        Poll::Ready(Ok(true))
    }
}

impl Drop for Forwarded {
    fn drop(&mut self) {
        if self.hands_over {
            let closed = Rewound::new(Box::new(tokio::io::duplex(1).0), &[]);
            let client = std::mem::replace(&mut self.client, closed);
            self.handover.set(Some(client));
        }
    }
}

impl Stream for Forwarded {
    fn cork(&self) {
        self.client.cork();
    }

    fn reset_on_close(&self) {
        self.client.reset_on_close();
    }
}

impl AsyncRead for Forwarded {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        while self.unread.is_empty() && ready!(self.poll_step(context))? {}
        let count = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(count));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Forwarded {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.is_answered = true;
        Pin::new(&mut self.client).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.client).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        if self.hands_over {
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.client).poll_shutdown(context)
    }
}
