//! What to call, checked before any intent is stored.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, value::RawValue};
use sha2::{Digest, Sha256};
use subject_http::{
    Bytes,
    http::{HeaderName, Method},
};
use subject_store::MAX_KEY_CHARS;

use crate::{Endpoint, Invalid, Server, json};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// The caller's name for one effect. Derive it from the work, so that it is the same after a
/// restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CallId(String);

impl CallId {
    pub fn new(id: &str) -> Result<Self, Invalid> {
        if !is_label(id) {
            return Err(Invalid(
                "a call id has 1 to 191 characters, and no control character",
            ));
        }
        Ok(Self(id.to_owned()))
    }

    /// The id of a damaged row, which need not be valid.
    pub(crate) fn damaged(id: String) -> Self {
        Self(id)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn is_label(text: &str) -> bool {
    (1..=MAX_KEY_CHARS).contains(&text.chars().count()) && !text.contains(char::is_control)
}

/// One call.
#[derive(Clone)]
pub struct Request {
    pub(crate) action: Action,
    pub(crate) reference: Option<String>,
    pub(crate) request_id: Option<String>,
}

#[derive(Clone)]
pub(crate) enum Action {
    Http {
        endpoint: Endpoint,
        method: Method,
        body: Bytes,
    },
    Mcp(Server, McpAction),
}

#[derive(Clone)]
pub(crate) enum McpAction {
    Tool {
        name: String,
        arguments: Arc<Arguments>,
    },
    Resource {
        uri: String,
    },
}

pub(crate) struct Arguments {
    /// What is sent.
    pub(crate) written: Box<RawValue>,
    /// What identifies the call.
    canonical: String,
}

impl Request {
    pub(crate) fn new(action: Action) -> Self {
        Self {
            action,
            reference: None,
            request_id: None,
        }
    }

    /// A plain HTTP request.
    pub fn http(endpoint: Endpoint, method: &str, body: impl Into<Bytes>) -> Result<Self, Invalid> {
        let method = [
            Method::GET,
            Method::POST,
            Method::PUT,
            Method::PATCH,
            Method::DELETE,
        ]
        .into_iter()
        .find(|known| known.as_str().eq_ignore_ascii_case(method))
        .ok_or(Invalid("the method is GET, POST, PUT, PATCH or DELETE"))?;
        Ok(Self::new(Action::Http {
            endpoint,
            method,
            body: body.into(),
        }))
    }

    /// A call to an MCP tool. `arguments` is a JSON object, and is sent as it is written. Its
    /// spacing and order of keys are no part of the call's identity.
    pub fn tool(server: impl Into<Server>, name: &str, arguments: &str) -> Result<Self, Invalid> {
        if name.is_empty() || name.contains(char::is_control) {
            return Err(Invalid("a tool's name is one line of text"));
        }
        let unusable =
            Invalid("a tool's arguments are a JSON object, with no key twice and up to 128 levels");
        let written =
            serde_json::from_str::<Box<RawValue>>(arguments.trim_start_matches('\u{feff}'));
        let written = written
            .ok()
            .filter(|value| value.get().starts_with('{'))
            .ok_or(unusable)?;
        let arguments = Arc::new(Arguments {
            canonical: json::canonical(&written).ok_or(unusable)?,
            written,
        });
        Ok(Self::new(Action::Mcp(
            server.into(),
            McpAction::Tool {
                name: name.to_owned(),
                arguments,
            },
        )))
    }

    /// A read of an MCP resource.
    pub fn resource(server: impl Into<Server>, uri: &str) -> Self {
        Self::new(Action::Mcp(
            server.into(),
            McpAction::Resource {
                uri: uri.to_owned(),
            },
        ))
    }

    /// Words by which an operator can find the call at its provider. They are stored and shown, and
    /// are neither sent nor part of the call's identity.
    pub fn reference(self, reference: &str) -> Result<Self, Invalid> {
        if !is_label(reference) {
            return Err(Invalid(
                "a reference has 1 to 191 characters, and no control character",
            ));
        }
        Ok(Self {
            reference: Some(reference.to_owned()),
            ..self
        })
    }

    /// The request with an id for the provider's logs, unless the caller has given it one in a
    /// header.
    pub(crate) fn with_request_id(&self, id: &CallId, now_ms: i64) -> Self {
        let mut request = self.clone();
        let hash = digest(&[id.as_str().as_bytes(), &now_ms.to_be_bytes()]);
        let request_id = hash[hash.len() - 32..].to_owned();
        if let Action::Http { endpoint, .. } | Action::Mcp(Server::Http(endpoint), _) =
            &mut request.action
        {
            if endpoint.headers.contains_key(REQUEST_ID) {
                return request;
            }
            endpoint
                .headers
                .extend(request_id.parse().ok().map(|value| (REQUEST_ID, value)));
        }
        Self {
            request_id: Some(request_id),
            ..request
        }
    }

    /// What an operator is shown. It leaves out URLs and arguments.
    pub(crate) fn operation(&self) -> String {
        match &self.action {
            Action::Http { method, .. } => format!("http {method}"),
            Action::Mcp(_, McpAction::Tool { name, .. }) => format!("tool {name}"),
            Action::Mcp(_, McpAction::Resource { .. }) => "resource".to_owned(),
        }
    }

    pub(crate) fn provider(&self) -> String {
        match &self.action {
            Action::Http { endpoint, .. } => endpoint.provider(),
            Action::Mcp(server, _) => server.provider(),
        }
    }

    pub(crate) fn digest(&self) -> String {
        match &self.action {
            Action::Http { endpoint, body, .. } => self.digest_of(&endpoint.uri.to_string(), body),
            Action::Mcp(server, McpAction::Resource { uri }) => {
                self.digest_of(&server.identity(), uri.as_bytes())
            }
            Action::Mcp(server, McpAction::Tool { arguments, .. }) => {
                self.digest_of(&server.identity(), arguments.canonical.as_bytes())
            }
        }
    }

    /// The digest of a tool call with its numbers rounded to 64 bits, which is what the first
    /// schema's rows hold.
    pub(crate) fn rounded_digest(&self) -> Option<String> {
        let Action::Mcp(server, McpAction::Tool { arguments, .. }) = &self.action else {
            return None;
        };
        let mut rounded: Value = serde_json::from_str(arguments.written.get()).ok()?;
        rounded.sort_all_objects();
        Some(self.digest_of(&server.identity(), rounded.to_string().as_bytes()))
    }

    fn digest_of(&self, place: &str, payload: &[u8]) -> String {
        digest(&[place.as_bytes(), self.operation().as_bytes(), payload])
    }
}

/// Each part is hashed after its length, so that no byte can move from one part to the next
/// unnoticed.
pub(crate) fn digest(parts: &[&[u8]]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    format!("sha256:{}", hex::encode(hash.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tool(url: &str, name: &str, arguments: &str) -> String {
        Request::tool(Endpoint::new(url).unwrap(), name, arguments)
            .unwrap()
            .digest()
    }

    #[test]
    fn a_call_is_identified_by_its_url_tool_and_arguments_however_they_are_spelled() {
        let call = tool("http://a/mcp", "pay", r#"{"a":{"x":1,"y":2},"b":2}"#);
        assert_eq!(
            call,
            tool(
                "http://a/mcp",
                "pay",
                "\u{feff}{ \"b\": 2,\r\n \"a\": {\"y\":2, \"x\":1} }"
            )
        );
        assert_ne!(
            call,
            tool("http://b/mcp", "pay", r#"{"a":{"x":1,"y":2},"b":2}"#)
        );
        assert_ne!(
            call,
            tool("http://a/mcp", "refund", r#"{"a":{"x":1,"y":2},"b":2}"#)
        );
        assert_ne!(
            call,
            tool("http://a/mcp", "pay", r#"{"a":{"x":1,"y":3},"b":2}"#)
        );
    }

    #[test]
    fn a_renewed_credential_does_not_make_another_call() {
        let with = |token| {
            let endpoint = Endpoint::new("http://a/pay")
                .unwrap()
                .header("authorization", token)
                .unwrap();
            Request::http(endpoint, "post", "{}").unwrap().digest()
        };
        assert_eq!(with("old"), with("new"));
    }

    #[test]
    fn ids_that_a_database_could_not_keep_are_refused() {
        for id in ["", "a\0b", "a\nb", &"x".repeat(192)] {
            assert!(CallId::new(id).is_err(), "{id:?}");
        }
        assert!(CallId::new(&"注".repeat(191)).is_ok());
    }

    #[test]
    fn a_provider_is_the_same_whether_or_not_its_usual_port_is_written() {
        let provider = |url| Endpoint::new(url).unwrap().provider();
        assert_eq!(provider("https://A/pay"), provider("https://a:443"));
        assert_eq!(provider("http://a"), provider("http://a:80"));
        assert_ne!(provider("http://a"), provider("https://a"));
    }
}
