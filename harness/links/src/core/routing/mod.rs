//! Routes, idempotency keys and the stub, for any protocol that describes its requests.
//!
//! ```text
//!   Request ──▶ Routed::new ──▶ carry ──▶ on delivery, by Routed::responder:
//!   (fields,    (route, key,                 Stub, Recording: Provider::answer gives the reply
//!    name)       effect, point)              Upstream: Provider::accepted, if the server agrees
//! ```
//!
//! `P` is the protocol's pattern, which says what a route matches, and `R` is its reply.

mod effects;
mod key;
mod ledger;
mod provider;
mod recording;
mod reply;
mod route;
mod routed;
mod sequence;
mod template;

pub use self::effects::{Contents, Inferred};
pub use self::key::{KEY_FIELDS, Key, Scope, is_key_field};
pub use self::provider::{Provider, Refusal};
pub use self::recording::{Recorded, RecordedReply, Recording};
pub use self::reply::{ReplyValues, StubReply};
pub use self::route::{Dedupe, Route};
pub use self::routed::{Request, Responder, Routed};
pub use self::template::{Fields, Source, Template, json_field};
