//! Reads a HAR file into a link's recording. Browsers leave out much that the format requires, so
//! these types ask only for what is used.

use std::fs;
use std::path::Path;

use atmostonce_model::{Unreadable, words};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::Value;

use super::dialect::{self, Call, Dialect};
use super::document::{self, Document};
use super::events::ServerEvent;
use super::head::{Headers, RequestHead, is_acceptance};
use super::recording::{self, RecordedHosts};
use super::reply::{Body, Reply};
use super::{grpc, meaning, multipart};
use crate::core::routing::RecordedReply;

const LONGEST_MIB: u64 = 128;

/// With the link's own, a reply's headers must stay within what a head may have.
const MOST_HEADERS: usize = 200;

/// These were about the recorded connection, or about a body that the file holds decoded.
const STALE_HEADERS: [&str; 5] = [
    "alt-svc",
    "connection",
    "content-encoding",
    "keep-alive",
    "trailer",
];

#[derive(Deserialize)]
struct File {
    log: Log,
}

#[derive(Deserialize)]
struct Log {
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    request: Asked,
    response: Option<Answered>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Asked {
    method: String,
    url: String,
    headers: Option<Vec<Pair>>,
    post_data: Option<Content>,
}

#[derive(Deserialize)]
struct Answered {
    status: Option<i64>,
    headers: Option<Vec<Pair>>,
    content: Option<Content>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase")]
struct Content {
    mime_type: Option<String>,
    text: Option<String>,
    encoding: Option<String>,
    size: Option<f64>,
    /// A form, in place of its text.
    params: Option<Vec<Pair>>,
}

pub fn read_recording(path: &Path) -> Result<RecordedHosts, Unreadable> {
    let unread = |error| Unreadable(format!("this file cannot be read: {error}"));
    if fs::metadata(path).map_err(unread)?.len() > LONGEST_MIB << 20 {
        return Err(Unreadable(format!(
            "a recording may have up to {LONGEST_MIB} MiB; save only the requests that the \
             program makes"
        )));
    }
    parse(&fs::read(path).map_err(unread)?)
}

pub(super) fn parse(bytes: &[u8]) -> Result<RecordedHosts, Unreadable> {
    let foreign = |why: String| Unreadable(format!("this is not a HAR file: {why}"));
    let text = words::decode(bytes).ok_or_else(|| foreign("it is not text".into()))?;
    let file: File = serde_json::from_str(&text).map_err(|error| foreign(error.to_string()))?;
    let mut hosts = RecordedHosts::default();
    for (number, entry) in (1..).zip(file.log.entries) {
        add(entry, &mut hosts).map_err(|error| {
            Unreadable(format!("a body of entry {number} is not base64: {error}"))
        })?;
    }
    if hosts.is_empty() {
        let why = "this recording has no request with a reply; save it again with its content";
        return Err(Unreadable(why.into()));
    }
    Ok(hosts)
}

/// Passes over an entry that cannot answer a request.
fn add(entry: Entry, hosts: &mut RecordedHosts) -> Result<(), base64::DecodeError> {
    let asked = entry.request;
    let (Some((host, target)), Some(answered)) = (split_url(&asked.url), entry.response) else {
        return Ok(());
    };
    let Some(reply) = reply(answered, &asked.method)? else {
        return Ok(());
    };
    let sent = asked.post_data.unwrap_or_default();
    let headers = Headers::from_iter(headers(asked.headers, &sent));
    let head = RequestHead::new(asked.method, target, headers);
    let body = sent.bytes()?;
    let json = document::values(&head, &body);
    let delimiter = multipart::delimiter(&head);
    let other = || Document::of(&head, &body, delimiter.as_deref());
    let calls = dialect::calls(
        &head,
        Some(json.as_ref().map_or_else(other, Document::Json)),
    );
    let is_batch = json.as_ref().is_some_and(Value::is_array) && calls[0].dialect.has_batches();
    for (index, call) in calls.iter().enumerate() {
        let operation = recording::operation(&head.method, head.path(), call.qualifier.as_deref());
        let fields = meaning::lasting_fields(&head, call.digest(None).as_ref(), 0);
        let answer = answer_to(call, is_batch.then_some(index), &reply);
        hosts.add(host, operation, fields, answer);
    }
    Ok(())
}

/// The host with its port, and the path with its query.
fn split_url(url: &str) -> Option<(&str, String)> {
    let rest = url
        .strip_prefix("https://")
        .or(url.strip_prefix("http://"))?;
    let rest = rest.split('#').next()?;
    let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let target = format!("/{}", target.strip_prefix('/').unwrap_or(target));
    Some((authority.rsplit('@').next()?, target))
}

impl Content {
    fn bytes(&self) -> Result<Vec<u8>, base64::DecodeError> {
        let text = self.text.as_deref().unwrap_or_default();
        if self.is_base64() {
            return STANDARD.decode(text.replace(char::is_whitespace, ""));
        }
        if !text.is_empty() {
            return Ok(text.into());
        }
        let mut form = form_urlencoded::Serializer::new(String::new());
        for Pair { name, value } in self.params.iter().flatten() {
            form.append_pair(name, value.as_deref().unwrap_or_default());
        }
        Ok(form.finish().into())
    }

    fn is_base64(&self) -> bool {
        self.encoding.as_deref() == Some("base64")
    }
}

/// Those that can be sent again, which HTTP/2's pseudo-headers cannot.
fn headers(recorded: Option<Vec<Pair>>, content: &Content) -> Vec<(String, String)> {
    let mut headers = Vec::new();
    for Pair { name, value } in recorded.into_iter().flatten() {
        // Firefox joins the values of `Set-Cookie` with line ends.
        let values = value.iter().flat_map(|value| value.lines());
        headers.extend(values.map(|value| (name.clone(), value.to_owned())));
    }
    if !headers.iter().any(|(name, _)| is_content_type(name)) {
        let kind = content.mime_type.clone().filter(|kind| !kind.is_empty());
        headers.extend(kind.map(|kind| ("Content-Type".to_owned(), kind)));
    }
    headers.retain(|(name, value)| {
        !STALE_HEADERS.contains(&name.to_ascii_lowercase().as_str())
            && Reply::check_header(name, value).is_ok()
    });
    headers.truncate(MOST_HEADERS);
    headers
}

fn is_content_type(name: &str) -> bool {
    name.eq_ignore_ascii_case("content-type")
}

/// `None` if the request failed or was upgraded, or if the file lacks a body that mattered.
fn reply(answered: Answered, method: &str) -> Result<Option<Reply>, base64::DecodeError> {
    let content = answered.content.unwrap_or_default();
    let body = content.bytes()?;
    let lacks_body = body.is_empty() && content.size > Some(0.0) && method != "HEAD";
    let status = match answered.status.unwrap_or_default() {
        // The browser took the body from its cache, which the program does not have.
        304 if !body.is_empty() => 200,
        304 => return Ok(None),
        200..300 if lacks_body => return Ok(None),
        status @ 200..600 => status as u16,
        _ => return Ok(None),
    };
    let mut headers = headers(answered.headers, &content);
    // The file has a text in UTF-8, whatever the server sent.
    if !content.is_base64() && !body.is_ascii() {
        for (_, kind) in headers.iter_mut().filter(|(name, _)| is_content_type(name)) {
            if let Some(at) = kind.to_ascii_lowercase().find("charset=") {
                kind.replace_range(at.., "charset=utf-8");
            }
        }
    }
    let body = Body::Bytes(body.into());
    Ok(Some(Reply {
        status,
        headers,
        body,
    }))
}

/// One call's part of a reply. `place` is the call's in its batch.
fn answer_to(call: &Call, place: Option<usize>, whole: &Reply) -> RecordedReply<Reply> {
    let mut reply = whole.clone();
    let status = grpc::Status::of(&reply.headers.iter().cloned().collect());
    let mut accepted =
        is_acceptance(reply.status) && status.is_none_or(|it| it == grpc::Status::OK);
    if let (Body::Bytes(bytes), true) = (&whole.body, accepted && call.dialect.has_batches()) {
        // These are kept as JSON, since they are put together anew and given the caller's ids.
        match (document::json(bytes), place) {
            (Some(Value::Array(all)), Some(place)) => {
                let own = match &call.dialect {
                    Dialect::JsonRpc(id) => all.iter().find(|it| it.get("id") == id.as_ref()),
                    _ => all.get(place),
                };
                reply.body = own.map_or(Reply::default().body, |own| Body::Json(own.clone()));
            }
            (Some(json), _) => reply.body = Body::Json(json),
            (None, _) if whole.has_type("event-stream") && call.dialect != Dialect::GraphQl => {
                reply.body = Body::Events(ServerEvent::all_in(&String::from_utf8_lossy(bytes)));
            }
            (None, _) => {}
        }
        let refuses = |message| call.dialect.is_refused_by(message) == Some(true);
        accepted = !reply.body.messages().any(refuses);
    }
    RecordedReply { reply, accepted }
}
