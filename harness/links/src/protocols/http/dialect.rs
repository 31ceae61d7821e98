//! Protocols on top of HTTP that send everything to one address: JSON-RPC and MCP, GraphQL, and
//! AWS's.

use serde_json::Value;

use super::document::Document;
use super::graphql;
use super::head::RequestHead;
use crate::Gate;
use crate::core::digest::Digest;
use crate::core::json_rpc;
use crate::core::routing::is_key_field;

const AWS_READS: [&str; 7] = [
    "Describe", "Get", "List", "Lookup", "Query", "Receive", "Search",
];

/// One thing that a request asks for. A batch has several.
pub(super) struct Call<'a> {
    /// What tells it from other calls to the same path.
    pub qualifier: Option<String>,
    pub dialect: Dialect,
    pub access: Access,
    /// `None` if the body is too long to be looked into.
    pub document: Option<Document<'a>>,
    /// An idempotency key in the text of a GraphQL operation.
    pub inline_key: Option<String>,
}

impl Call<'_> {
    /// What it asks for, without its key. The gate is told of its credentials.
    pub fn digest(&self, gate: Option<&Gate>) -> Option<Digest> {
        let counts = |path: &str| self.dialect.counts(path) && !is_key_field(path);
        Some(self.document?.digest(gate, counts))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Dialect {
    Plain,
    Aws,
    /// With the call's id, unless it is a notification.
    JsonRpc(Option<Value>),
    GraphQl,
    Grpc,
}

/// What a call says of itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Access {
    /// Nothing: its HTTP method decides.
    Unstated,
    Read,
    Write,
    /// It calls this MCP tool, which its server may have listed as read-only.
    Tool(String),
}

/// There is always at least one.
pub(super) fn calls<'a>(head: &RequestHead, document: Option<Document<'a>>) -> Vec<Call<'a>> {
    if head.is_grpc() {
        return vec![grpc_call(document)];
    }
    let of_json = |json| json_rpc(json).or_else(|| graphql_in(Document::Json(json)));
    let is_graphql = head
        .headers
        .content_type()
        .starts_with("application/graphql");
    let recognised = match document {
        Some(Document::Json(Value::Array(batch))) if !batch.is_empty() => {
            batch.iter().map(of_json).collect()
        }
        Some(Document::Json(json)) => of_json(json).map(|call| vec![call]),
        Some(form @ Document::Form(_)) => graphql_in(form).map(|call| vec![call]),
        Some(whole @ Document::Other(text)) if is_graphql => {
            graphql_call(&String::from_utf8_lossy(text), None, whole).map(|call| vec![call])
        }
        _ => None,
    };
    recognised.unwrap_or_else(|| {
        let qualifier = aws_action(head, document);
        let authorization = head.headers.get("authorization").unwrap_or_default();
        let is_signed = authorization.starts_with("AWS4-");
        let dialect = if qualifier.is_some() || is_signed {
            Dialect::Aws
        } else {
            Dialect::Plain
        };
        // The query protocol takes any action by GET too.
        let reads = |action: &String| AWS_READS.iter().any(|verb| action.starts_with(verb));
        let writes =
            head.method == "GET" && qualifier.as_ref().is_some_and(|action| !reads(action));
        let access = if writes {
            Access::Write
        } else {
            Access::Unstated
        };
        vec![Call {
            qualifier,
            dialect,
            access,
            document,
            inline_key: None,
        }]
    })
}

fn grpc_call(document: Option<Document<'_>>) -> Call<'_> {
    Call {
        qualifier: None,
        dialect: Dialect::Grpc,
        // A route for a method that is named as a read may still give it an effect.
        access: Access::Unstated,
        document,
        inline_key: None,
    }
}

fn aws_action(head: &RequestHead, body: Option<Document>) -> Option<String> {
    if let Some(target) = head.headers.get("x-amz-target") {
        return Some(target.into_owned());
    }
    let forms = [
        body.filter(|body| matches!(body, Document::Form(_))),
        Some(Document::query(head)),
    ];
    forms.into_iter().flatten().find_map(|form| {
        let action = form.get("Action")?;
        let looks_right = head.path() == "/" && action.starts_with(char::is_uppercase);
        (looks_right || form.get("Version").is_some()).then_some(action)
    })
}

fn json_rpc(json: &Value) -> Option<Call<'_>> {
    json.get("jsonrpc")?;
    let access = match json_rpc::tool(json) {
        Some(tool) => Access::Tool(tool.to_owned()),
        None if json_rpc::is_read(json) => Access::Read,
        None => Access::Unstated,
    };
    Some(Call {
        qualifier: json_rpc::name(json),
        dialect: Dialect::JsonRpc(json.get("id").cloned()),
        access,
        document: Some(Document::Json(json)),
        inline_key: None,
    })
}

fn graphql_in(document: Document<'_>) -> Option<Call<'_>> {
    graphql_call(
        &document.get("query")?,
        document.get("operationName").as_deref(),
        document,
    )
}

fn graphql_call<'a>(text: &str, wanted: Option<&str>, document: Document<'a>) -> Option<Call<'a>> {
    let operation = graphql::operation(text, wanted)?;
    Some(Call {
        qualifier: Some(format!("{} {}", operation.kind, operation.name)),
        dialect: Dialect::GraphQl,
        access: if operation.kind == graphql::MUTATION {
            Access::Write
        } else {
            Access::Read
        },
        document: Some(document),
        inline_key: operation.key,
    })
}

impl Dialect {
    /// Whether the field at this path is part of what is asked for. A retry must have a new
    /// JSON-RPC id.
    pub fn counts(&self, path: &str) -> bool {
        !matches!(self, Dialect::JsonRpc(_)) || json_rpc::counts(path)
    }

    pub fn has_batches(&self) -> bool {
        matches!(self, Dialect::JsonRpc(_) | Dialect::GraphQl)
    }

    /// Whether a reply's body can refuse a call that its status accepts.
    pub fn has_errors_in_body(&self) -> bool {
        matches!(self, Dialect::JsonRpc(Some(_)) | Dialect::GraphQl)
    }

    /// Whether the server refused the call. `None` if this message is not the answer to it.
    pub fn is_refused_by(&self, message: &Value) -> Option<bool> {
        match self {
            Dialect::JsonRpc(Some(id)) => json_rpc::is_refusal(message, id),
            Dialect::GraphQl => {
                let mut data = message["data"].as_object().into_iter().flatten();
                let has_data = data.any(|(_, value)| !value.is_null());
                Some(!has_data && message["errors"].get(0).is_some())
            }
            _ => None,
        }
    }
}
