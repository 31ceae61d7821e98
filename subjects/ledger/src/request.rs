//! What to call, checked before any intent is stored.

use serde::Serialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use subject_http::{
    Bytes,
    http::{HeaderMap, HeaderName, HeaderValue, Method, Uri},
};
use subject_store::MAX_KEY_CHARS;

use crate::Invalid;

/// Headers that frame a request or belong to an MCP session.
const RESERVED_HEADERS: [&str; 4] = ["content-length", "transfer-encoding", "mcp-session-id", "mcp-protocol-version"];

/// The caller's name for one effect. Derive it from the work, so that it is the same after a restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CallId(String);

impl CallId {
    pub fn new(id: &str) -> Result<Self, Invalid> {
        if !(1..=MAX_KEY_CHARS).contains(&id.chars().count()) || id.contains(char::is_control) {
            return Err(Invalid("a call id has 1 to 191 characters, and no control character"));
        }
        Ok(Self(id.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A URL, and the headers that go with every request to it. It has no `Debug`, since both may hold credentials.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
}

impl Endpoint {
    pub fn new(url: &str) -> Result<Self, Invalid> {
        let unusable = Invalid("a URL starts with http:// or https:// and a host, and has its spaces escaped");
        let uri: Uri = url.parse().map_err(|_| unusable)?;
        let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(unusable);
        };
        if authority.as_str().contains('@') {
            return Err(Invalid("a URL cannot hold a user or password; send an Authorization header"));
        }
        Ok(Self { uri, headers: HeaderMap::new() })
    }

    /// Headers are no part of a call's identity, so that a credential can be renewed between a call and its recovery.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, Invalid> {
        let name = HeaderName::try_from(name).map_err(|_| Invalid("a header's name is one ASCII word"))?;
        if RESERVED_HEADERS.contains(&name.as_str()) {
            return Err(Invalid("the ledger sets the framing and MCP session headers itself; leave them out"));
        }
        let mut value = HeaderValue::try_from(value).map_err(|_| Invalid("a header's value is one line of text"))?;
        value.set_sensitive(true);
        self.headers.try_insert(name, value).map_err(|_| Invalid("there are too many headers"))?;
        Ok(self)
    }
}

/// One call.
#[derive(Clone)]
pub struct Request {
    pub(crate) endpoint: Endpoint,
    pub(crate) action: Action,
}

#[derive(Clone)]
pub(crate) enum Action {
    Http { method: Method, body: Bytes },
    Mcp(McpAction),
}

#[derive(Clone)]
pub(crate) enum McpAction {
    Tool { name: String, arguments: Map<String, Value> },
    Resource { uri: String },
}

impl Request {
    /// A plain HTTP request.
    pub fn http(endpoint: Endpoint, method: &str, body: impl Into<Bytes>) -> Result<Self, Invalid> {
        let method = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE]
            .into_iter()
            .find(|known| known.as_str().eq_ignore_ascii_case(method))
            .ok_or(Invalid("the method is GET, POST, PUT, PATCH or DELETE"))?;
        Ok(Self { endpoint, action: Action::Http { method, body: body.into() } })
    }

    /// A call to an MCP tool. `arguments` is a JSON object, whose spacing and order of keys do not matter.
    pub fn tool(endpoint: Endpoint, name: &str, arguments: &str) -> Result<Self, Invalid> {
        if name.is_empty() || name.contains(char::is_control) {
            return Err(Invalid("a tool's name is one line of text"));
        }
        let mut arguments = serde_json::from_str(arguments.trim_start_matches('\u{feff}')).unwrap_or(Value::Null);
        arguments.sort_all_objects();
        let Value::Object(arguments) = arguments else { return Err(Invalid("a tool's arguments are a JSON object")) };
        Ok(Self { endpoint, action: Action::Mcp(McpAction::Tool { name: name.to_owned(), arguments }) })
    }

    /// A read of an MCP resource.
    pub fn resource(endpoint: Endpoint, uri: &str) -> Self {
        Self { endpoint, action: Action::Mcp(McpAction::Resource { uri: uri.to_owned() }) }
    }

    /// What an operator is shown. It leaves out URLs and arguments.
    pub(crate) fn operation(&self) -> String {
        match &self.action {
            Action::Http { method, .. } => format!("http {method}"),
            Action::Mcp(McpAction::Tool { name, .. }) => format!("tool {name}"),
            Action::Mcp(McpAction::Resource { .. }) => "resource".to_owned(),
        }
    }

    pub(crate) fn digest(&self) -> String {
        let payload = match &self.action {
            Action::Http { body, .. } => body.clone(),
            Action::Mcp(McpAction::Tool { arguments, .. }) => Value::Object(arguments.clone()).to_string().into(),
            Action::Mcp(McpAction::Resource { uri }) => uri.clone().into(),
        };
        digest(&[self.endpoint.uri.to_string().as_bytes(), self.operation().as_bytes(), &payload])
    }
}

/// Each part is hashed after its length, so that no byte can move from one part to the next unnoticed.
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
        Request::tool(Endpoint::new(url).unwrap(), name, arguments).unwrap().digest()
    }

    #[test]
    fn a_call_is_identified_by_its_url_tool_and_arguments_however_they_are_spelled() {
        let call = tool("http://a/mcp", "pay", r#"{"a":{"x":1,"y":2},"b":2}"#);
        assert_eq!(call, tool("http://a/mcp", "pay", "\u{feff}{ \"b\": 2,\r\n \"a\": {\"y\":2, \"x\":1} }"));
        assert_ne!(call, tool("http://b/mcp", "pay", r#"{"a":{"x":1,"y":2},"b":2}"#));
        assert_ne!(call, tool("http://a/mcp", "refund", r#"{"a":{"x":1,"y":2},"b":2}"#));
        assert_ne!(call, tool("http://a/mcp", "pay", r#"{"a":{"x":1,"y":3},"b":2}"#));
    }

    #[test]
    fn a_renewed_credential_does_not_make_another_call() {
        let with = |token| {
            let endpoint = Endpoint::new("http://a/pay").unwrap().header("authorization", token).unwrap();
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
}
