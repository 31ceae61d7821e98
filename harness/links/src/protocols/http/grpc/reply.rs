//! Puts a reply that the link gives itself into gRPC: a route's, a stub's refusal, or a fault's.

use std::time::Duration;
use std::{fs, io};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

use super::protobuf;
use super::status::Status;
use crate::protocols::http::head::{Headers, RequestHead};
use crate::protocols::http::reply::{Body, Reply};

const MESSAGE: &str = "grpc-message";
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// The link writes these itself, or they belong in the trailers.
const NOT_METADATA: [&str; 4] = ["content-length", "content-type", Status::HEADER, MESSAGE];

pub struct StubAnswer {
    pub status: Status,
    pub headers: Headers,
    /// Its messages, as they are on the wire.
    pub body: Vec<u8>,
    /// `None` for a failure with no message, which is all in its head. Clients retry only those.
    pub trailers: Option<Headers>,
}

impl StubAnswer {
    pub fn of(reply: &Reply, request: &RequestHead) -> io::Result<StubAnswer> {
        let written: Headers = reply.headers.iter().cloned().collect();
        let status = Status::of(&written).unwrap_or(status_for(reply.status));
        let kind = request.headers.content_type();
        let body = match &reply.body {
            Body::Bytes(recorded) if reply.status == 200 => recorded.to_vec(),
            _ if status != Status::OK => Vec::new(),
            body => messages(body, kind.contains("+json"))?,
        };
        let mut ending = vec![(Status::HEADER.to_owned(), status.0.to_string())];
        let why = written.get(MESSAGE).map(String::from);
        let why = why.or_else(|| why_in(&reply.body).filter(|_| status != Status::OK));
        ending.extend(why.map(|why| (MESSAGE.to_owned(), why)));

        let mut headers = reply.headers.clone();
        headers.retain(|(name, _)| !NOT_METADATA.contains(&&*name.to_ascii_lowercase()));
        headers.push(("content-type".to_owned(), kind));
        let has_only_trailers = status != Status::OK && body.is_empty();
        if has_only_trailers {
            headers.append(&mut ending);
        }
        Ok(StubAnswer {
            status,
            headers: Headers::from_iter(headers),
            body,
            trailers: (!has_only_trailers).then(|| Headers::from_iter(ending)),
        })
    }
}

/// What a server means by an HTTP status, as `google.rpc.Code` pairs them. A 502 is a proxy's.
fn status_for(http: u16) -> Status {
    Status(match http {
        ..300 => 0,
        400 | 422 => 3,
        401 => 16,
        403 => 7,
        404 => 5,
        408 | 504 => 4,
        409 => 10,
        412 => 9,
        429 => 8,
        499 => 1,
        500 => 13,
        501 => 12,
        502 | 503 => 14,
        _ => 2,
    })
}

fn why_in(body: &Body) -> Option<String> {
    let why = match body {
        Body::Text(text) => text,
        Body::Json(json) => json["error"]["message"].as_str()?,
        _ => return None,
    };
    Some(utf8_percent_encode(why.trim(), ESCAPED).to_string())
}

fn messages(body: &Body, wants_json: bool) -> io::Result<Vec<u8>> {
    let of_json = |json: &Value| match json {
        Value::String(text) => framed(text.as_bytes()),
        _ => {
            let message = protobuf::encode(json).filter(|_| !wants_json);
            framed(&message.unwrap_or_else(|| json.to_string().into_bytes()))
        }
    };
    Ok(match body {
        Body::Json(_) | Body::Events(_) => body.messages().flat_map(of_json).collect(),
        Body::Text(text) => framed(text.as_bytes()),
        Body::File(path) => framed(&fs::read(path)?),
        Body::Bytes(bytes) => framed(bytes),
    })
}

fn framed(message: &[u8]) -> Vec<u8> {
    let length = u32::try_from(message.len()).unwrap_or(u32::MAX);
    [&[0][..], &length.to_be_bytes(), message].concat()
}

/// How long the caller will wait for its reply.
pub fn timeout(headers: &Headers) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?;
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failures_text_or_its_errors_message_is_its_grpc_message() {
        let json = Body::Json(serde_json::json!({ "error": { "message": "100% é" } }));
        assert_eq!(why_in(&json).as_deref(), Some("100%25 %C3%A9"));
        assert_eq!(why_in(&Body::Text("no\n".into())).as_deref(), Some("no"));
    }
}
