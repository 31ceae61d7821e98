//! What a gRPC call means, with no schema: whether it reads, what it asks for and how it ended.
//! `http2` carries the calls, and the routes, keys and recordings are those of any HTTP request.

mod messages;
mod method;
pub mod protobuf;
#[cfg(feature = "live")]
mod reply;
mod status;

pub use self::messages::Messages;
pub(super) use self::messages::first_message;
pub(super) use self::method::is_read;
#[cfg(feature = "live")]
pub(super) use self::method::looks_like_method;
#[cfg(feature = "live")]
pub(super) use self::reply::{StubAnswer, timeout};
pub(super) use self::status::Status;

/// `content_type` is in lower case. gRPC-Web is not gRPC: it is plain HTTP to a link.
pub(super) fn is_its_type(content_type: &str) -> bool {
    let rest = content_type.strip_prefix("application/grpc");
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['+', ';']))
}
