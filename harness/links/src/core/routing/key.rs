//! An idempotency key. A protocol finds it in its usual places, or a route's `dedupe` names it.

/// The usual names of a field that holds one.
pub const KEY_FIELDS: [&str; 5] = [
    "idempotency_key",
    "idempotencyKey",
    "IdempotencyKey",
    "idempotency_token",
    "idempotencyToken",
];

#[derive(Debug, Clone)]
pub struct Key {
    pub value: String,
    /// Where it was found, as in "the Idempotency-Key header".
    pub place: String,
    pub scope: Scope,
}

/// Among which requests a key is unique.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Scope {
    Link,
    /// It is a route's own `dedupe`.
    Route(String),
    /// A queue that drops another message under the key, and does not refuse it.
    Queue(String),
    /// One operation at one address of an upstream, whose answers show whether it takes the key
    /// elsewhere too.
    Address(String, u64),
}

impl Key {
    /// A key that is unique on its link.
    pub fn new(value: impl Into<String>, place: impl Into<String>) -> Key {
        Key {
            value: value.into(),
            place: place.into(),
            scope: Scope::Link,
        }
    }
}

/// Whether the field at this path holds a key, so that a retry under a new one is still the same
/// request.
pub fn is_key_field(path: &str) -> bool {
    let name = path.trim_end_matches('#').rsplit('.').next();
    KEY_FIELDS.contains(&name.unwrap_or_default())
}
