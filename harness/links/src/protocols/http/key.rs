//! Where HTTP providers look for an idempotency key, unless a route says otherwise.

use serde_json::Value;

use super::dialect::{Call, Dialect};
use super::document::Document;
use super::head::RequestHead;
use crate::core::json_rpc;
use crate::core::routing::{KEY_FIELDS, Key, Scope};

/// Beside those with `idempoten` in their names. `X-Request-Id` is not here: it is for tracing, and
/// few honour it.
const HEADERS: [&str; 4] = [
    "paypal-request-id",
    "repeatability-request-id",
    "x-amz-client-token",
    "x-amzn-client-token",
];

/// Elsewhere a client token is a credential.
const AWS_FIELDS: [&str; 5] = [
    "ClientToken",
    "clientToken",
    "ClientRequestToken",
    "clientRequestToken",
    "IdempotencyToken",
];

/// The key in one of the usual places, for the call at this index of its batch.
pub(super) fn usual(head: &RequestHead, call: &Call, index: usize) -> Option<Key> {
    let inline = || Some(Key::new(call.inline_key.as_ref()?, "the key argument"));
    let key = in_header(head, index)
        .or_else(|| in_arguments(head, call))
        .or_else(inline)
        .or_else(|| of_queue(call))?;
    (!key.value.is_empty()).then_some(key)
}

fn in_header(head: &RequestHead, index: usize) -> Option<Key> {
    let is_key = |name: &str| {
        let name = name.to_ascii_lowercase();
        // gRPC marks binary metadata so.
        let stem = name.trim_end_matches("-bin");
        let names_one = ["key", "token", "id"].iter().any(|end| stem.ends_with(end));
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
    Some(Key::new(value, format!("the {name} header")))
}

fn in_arguments(head: &RequestHead, call: &Call) -> Option<Key> {
    let mut places = Vec::from_iter(call.document);
    places.push(Document::query(head));
    if let Some(Document::Json(json)) = call.document.filter(|_| call.dialect.has_batches()) {
        let paths = json_rpc::ARGUMENTS.iter().chain(&["/variables"]);
        let arguments = paths.filter_map(|path| json.pointer(path));
        places.extend(arguments.map(Document::Json));
        if let (Dialect::GraphQl, Value::Object(inputs)) = (&call.dialect, &json["variables"]) {
            places.extend(inputs.values().map(Document::Json));
        }
    }
    let aws = AWS_FIELDS.iter().filter(|_| call.dialect == Dialect::Aws);
    KEY_FIELDS.iter().chain(aws).find_map(|name| {
        let value = places.iter().find_map(|place| place.get(name))?;
        Some(Key::new(value, format!("the field {name}")))
    })
}

/// The key of a message to one of AWS's FIFO queues or topics.
fn of_queue(call: &Call) -> Option<Key> {
    const NAME: &str = "MessageDeduplicationId";
    let body = call.document.filter(|_| call.dialect == Dialect::Aws)?;
    let queue = body.get("QueueUrl").or_else(|| body.get("TopicArn"));
    let of_batch = || {
        let entries = body.field("Entries")?;
        let ids = entries.as_array()?.iter().map(|entry| entry[NAME].as_str());
        Some(ids.collect::<Option<Vec<_>>>()?.join("\n"))
    };
    Some(Key {
        value: body.get(NAME).or_else(of_batch)?,
        place: format!("the field {NAME}"),
        scope: Scope::Queue(queue.unwrap_or_default()),
    })
}
