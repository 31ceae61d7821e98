//! Where providers look for an idempotency key.

use super::dialect::{Call, Dialect};
use super::document::Document;
use super::head::RequestHead;

/// Beside those with `idempoten` in their names. `X-Request-Id` is not here: it is for tracing, and
/// few honour it.
const HEADERS: [&str; 4] = [
    "paypal-request-id",
    "repeatability-request-id",
    "x-amz-client-token",
    "x-amzn-client-token",
];
const FIELDS: [&str; 5] = [
    "idempotency_key",
    "idempotencyKey",
    "IdempotencyKey",
    "idempotency_token",
    "idempotencyToken",
];

/// Elsewhere a client token is a credential.
const AWS_FIELDS: [&str; 5] = [
    "ClientToken",
    "clientToken",
    "ClientRequestToken",
    "clientRequestToken",
    "IdempotencyToken",
];

/// Where a call has its arguments. A key deeper down, as among metadata, is only data.
const ARGUMENTS: [&str; 4] = [
    "/params",
    "/params/arguments",
    "/params/_meta",
    "/variables",
];

#[derive(Debug, Clone)]
pub(super) struct Key {
    pub value: String,
    /// Where it was found, as in "the Idempotency-Key header".
    pub place: String,
    pub scope: Scope,
}

/// Among which requests a key is unique.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Scope {
    Link,
    /// It is a route's own `dedupe`.
    Route(String),
    /// A FIFO queue or topic of AWS's, which drops another message under the key and does not
    /// refuse it.
    Queue(String),
    /// One operation at one address of an upstream, whose answers show whether it takes the key
    /// elsewhere too.
    Address(String),
}

/// The key in one of the usual places, for the call at this index of its batch.
pub(super) fn usual(head: &RequestHead, call: &Call, index: usize) -> Option<Key> {
    let inline = || {
        Some(Key {
            value: call.inline_key.clone()?,
            place: "the key argument".into(),
            scope: Scope::Link,
        })
    };
    let key = in_header(head, index)
        .or_else(|| in_arguments(head, call))
        .or_else(inline)
        .or_else(|| of_queue(call))?;
    (!key.value.is_empty()).then_some(key)
}

fn in_header(head: &RequestHead, index: usize) -> Option<Key> {
    let is_key = |name: &str| {
        let name = name.to_ascii_lowercase();
        let names_one = ["key", "token", "id"].iter().any(|end| name.ends_with(end));
        (name.contains("idempoten") && names_one) || HEADERS.contains(&name.as_str())
    };
    let (name, value) = head.headers.iter().find(|(name, _)| is_key(name))?;
    let name = if name.eq_ignore_ascii_case("idempotency-key") {
        "Idempotency-Key"
    } else {
        name
    };
    let value = value.trim().trim_matches('"');
    // It stands for the whole batch, so each call has its own share of it.
    let value = if index == 0 || value.is_empty() {
        value.to_owned()
    } else {
        format!("{value}\n{index}")
    };
    Some(Key {
        value,
        place: format!("the {name} header"),
        scope: Scope::Link,
    })
}

fn in_arguments(head: &RequestHead, call: &Call) -> Option<Key> {
    let mut places: Vec<Document> = call
        .document
        .into_iter()
        .chain([head.query_document()])
        .collect();
    if let (Some(Document::Json(json)), Dialect::JsonRpc(_) | Dialect::GraphQl) =
        (call.document, &call.dialect)
    {
        places.extend(
            ARGUMENTS
                .iter()
                .filter_map(|path| json.pointer(path))
                .map(Document::Json),
        );
    }
    if let (Some(Document::Json(json)), Dialect::GraphQl) = (call.document, &call.dialect) {
        places.extend(
            json["variables"]
                .as_object()
                .into_iter()
                .flat_map(|inputs| inputs.values())
                .map(Document::Json),
        );
    }
    let aws = AWS_FIELDS.iter().filter(|_| call.dialect == Dialect::Aws);
    FIELDS.iter().chain(aws).find_map(|name| {
        let value = places
            .iter()
            .find_map(|place| place.get(name))?
            .into_owned();
        Some(Key {
            value,
            place: format!("the field {name}"),
            scope: Scope::Link,
        })
    })
}

fn of_queue(call: &Call) -> Option<Key> {
    const NAME: &str = "MessageDeduplicationId";
    let body = call.document.filter(|_| call.dialect == Dialect::Aws)?;
    let queue = body
        .get("QueueUrl")
        .or_else(|| body.get("TopicArn"))
        .unwrap_or_default()
        .into_owned();
    let of_batch = || {
        let Document::Json(json) = body else {
            return None;
        };
        let ids: Option<Vec<&str>> = json["Entries"]
            .as_array()?
            .iter()
            .map(|entry| entry[NAME].as_str())
            .collect();
        Some(ids?.join("\n"))
    };
    let value = body.get(NAME).map(|id| id.into_owned()).or_else(of_batch)?;
    Some(Key {
        value,
        place: format!("the field {NAME}"),
        scope: Scope::Queue(queue),
    })
}

/// Whether the field at this path holds a key, so that a retry under a new one is still the same
/// request.
pub(super) fn is_field(path: &str) -> bool {
    let name = path
        .trim_end_matches('#')
        .rsplit('.')
        .next()
        .unwrap_or_default();
    FIELDS.contains(&name)
}
