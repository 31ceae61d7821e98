//! Between the heads that `h2` reads and writes, and the link's own.

use std::io;

use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, request, response};

use crate::protocols::http::config::Config;
use crate::protocols::http::framing::{Chunk, Framing};
use crate::protocols::http::head::{Headers, ReplyHead, RequestHead};

/// These are about one HTTP/1.1 connection, and HTTP/2 forbids them (RFC 9113, section 8.2.2).
const OF_A_CONNECTION: [&str; 6] = [
    "connection",
    "http2-settings",
    "keep-alive",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
];

pub(super) fn headers(map: &HeaderMap) -> Headers {
    let own = |(name, value): (&HeaderName, &HeaderValue)| {
        (name.as_str().to_owned(), value.as_bytes().to_vec())
    };
    Headers(map.iter().map(own).collect())
}

pub(super) fn header_map(headers: &Headers) -> HeaderMap {
    let mut map = HeaderMap::new();
    for (name, value) in &headers.0 {
        let name = HeaderName::from_bytes(name.as_bytes());
        let (Ok(name), Ok(value)) = (name, HeaderValue::from_bytes(value)) else {
            continue;
        };
        if !OF_A_CONNECTION.contains(&name.as_str()) && (name != "te" || value == "trailers") {
            map.append(name, value);
        }
    }
    map
}

/// Only the end of its stream ends a body, so one that is to be empty has no length here.
fn framing(headers: &Headers, has_ended: bool) -> Framing {
    let length = headers.get("content-length").and_then(|it| it.parse().ok());
    match length {
        _ if has_ended => Framing::DONE,
        Some(length @ 1..) => Framing::Length(length),
        _ => Framing::Chunked(Chunk::Size),
    }
}

/// Its `:authority` becomes a `host`.
pub(super) fn request_head(parts: &request::Parts, has_ended: bool) -> RequestHead {
    let mut headers = headers(&parts.headers);
    if let Some(authority) = parts.uri.authority() {
        headers.0.retain(|(name, _)| name != "host");
        let host = ("host".to_owned(), authority.as_str().into());
        headers.0.insert(0, host);
    }
    let target = parts.uri.path_and_query().map_or("/", |it| it.as_str());
    let mut head = RequestHead::new(parts.method.to_string(), target.to_owned(), headers);
    head.framing = framing(&head.headers, has_ended);
    head
}

pub(super) fn reply_head(parts: &response::Parts, has_ended: bool) -> ReplyHead {
    own_reply_head(parts.status.as_u16(), headers(&parts.headers), has_ended)
}

pub(super) fn own_reply_head(status: u16, headers: Headers, has_ended: bool) -> ReplyHead {
    ReplyHead {
        status,
        framing: framing(&headers, has_ended),
        headers,
        keeps_alive: true,
        raw: Vec::new(),
    }
}

/// The request as the upstream gets it. Some servers refuse a scheme that is not their own.
pub(super) fn request(head: &RequestHead, config: &Config) -> io::Result<Request<()>> {
    let mut headers = header_map(&head.headers);
    let dialled = headers.remove("host");
    let dialled = dialled.as_ref().and_then(|host| host.to_str().ok());
    let host = config.host.as_deref().or(dialled).unwrap_or("localhost");
    let scheme = if config.is_https { "https" } else { "http" };
    let uri = http::Uri::builder()
        .scheme(scheme)
        .authority(host)
        .path_and_query(format!("{}{}", config.base_path, head.target));
    let mut request = Request::new(());
    *request.uri_mut() = uri.build().map_err(io::Error::other)?;
    *request.method_mut() = head.method.parse().map_err(io::Error::other)?;
    *request.headers_mut() = headers;
    Ok(request)
}

pub(super) fn response(head: &ReplyHead) -> io::Result<Response<()>> {
    let mut response = Response::new(());
    *response.status_mut() = head.status.try_into().map_err(io::Error::other)?;
    *response.headers_mut() = header_map(&head.headers);
    Ok(response)
}

/// As HTTP/1.1 writes them, with the empty line that ends them. Names get their usual capitals,
/// which simple peers rely on.
pub(super) fn lines(headers: &Headers) -> Vec<u8> {
    let mut lines = Vec::new();
    for (name, value) in &headers.0 {
        for word in name.split_inclusive('-') {
            lines.extend(word.bytes().take(1).map(|first| first.to_ascii_uppercase()));
            lines.extend(word.bytes().skip(1));
        }
        lines.extend([&b": "[..], value, b"\r\n"].concat());
    }
    lines.extend(b"\r\n");
    lines
}

/// One chunk of HTTP/1.1. An empty one would end the body.
pub(super) fn chunk(bytes: &[u8]) -> Vec<u8> {
    match bytes.len() {
        0 => Vec::new(),
        length => [format!("{length:x}\r\n").as_bytes(), bytes, b"\r\n"].concat(),
    }
}

pub(super) fn last_chunk(trailers: Option<&HeaderMap>) -> Vec<u8> {
    let trailers = trailers.map(headers).unwrap_or_default();
    [&b"0\r\n"[..], &lines(&trailers)].concat()
}
