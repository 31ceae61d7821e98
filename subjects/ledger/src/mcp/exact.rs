//! Carries a call's arguments and its result past rmcp, whose values round large numbers and drop
//! unknown fields.

use std::{
    borrow::Cow,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use crate::{Category, State, json, record::Answer, request::McpAction};

const REQUEST_ID_KEY: &str = "ledger/request-id";

/// The one call of a session, as its transport sees it.
pub(super) struct Call {
    pub(super) action: McpAction,
    request_id: Option<String>,
    /// The JSON-RPC id that rmcp gave it.
    id: OnceLock<String>,
    unsent: AtomicBool,
    result: OnceLock<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Response<'a> {
    jsonrpc: String,
    id: Value,
    #[serde(borrow)]
    result: &'a RawValue,
    error: Option<IgnoredAny>,
}

/// The fields by which a result is known to be one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shape {
    result_type: Option<String>,
    content: Option<Vec<IgnoredAny>>,
    structured_content: Option<IgnoredAny>,
    is_error: Option<bool>,
    contents: Option<Vec<IgnoredAny>>,
}

impl Call {
    pub(super) fn new(action: McpAction, request_id: Option<String>) -> Self {
        Self {
            action,
            request_id,
            id: OnceLock::new(),
            unsent: AtomicBool::new(false),
            result: OnceLock::new(),
        }
    }

    /// Whether `message` is the call, and not a part of the session around it.
    pub(super) fn is(message: &ClientJsonRpcMessage) -> bool {
        let JsonRpcMessage::Request(message) = message else {
            return false;
        };
        matches!(
            message.request,
            ClientRequest::CallToolRequest(_) | ClientRequest::ReadResourceRequest(_)
        )
    }

    /// The message as one line of JSON.
    pub(super) fn encode(&self, message: &ClientJsonRpcMessage) -> Result<String, Category> {
        let mut value = serde_json::to_value(message).map_err(|_| Category::Invalid)?;
        if !Self::is(message) {
            return Ok(value.to_string());
        }
        self.id.get_or_init(|| value["id"].to_string());
        if let Some(request_id) = &self.request_id {
            value["params"]["_meta"][REQUEST_ID_KEY] = request_id.as_str().into();
        }
        let McpAction::Tool { arguments, .. } = &self.action else {
            return Ok(value.to_string());
        };
        let params = with_member(&value["params"], "arguments", &arguments.written)
            .ok_or(Category::Invalid)?;
        let whole = with_member(&value, "params", &params).ok_or(Category::Invalid)?;
        // In JSON a line break can only be spacing.
        Ok(whole.get().replace(['\n', '\r'], " "))
    }

    /// What rmcp is given for a message of the server's. The call's result is kept here, and rmcp
    /// gets an empty one.
    pub(super) fn decode<'a>(&self, message: &'a str) -> Cow<'a, str> {
        let Ok(Response {
            jsonrpc,
            id,
            result,
            error: None,
        }) = serde_json::from_str(message)
        else {
            return message.into();
        };
        let is_ours = self
            .id
            .get()
            .is_some_and(|ours| ours == id.to_string().trim_matches('"'));
        if !is_ours || jsonrpc != "2.0" {
            return message.into();
        }
        self.result.get_or_init(|| result.to_owned());
        json!({ "jsonrpc": jsonrpc, "id": id, "result": {} })
            .to_string()
            .into()
    }

    /// The result as the server wrote it, if one has come and is a final answer to this kind of
    /// request.
    pub(super) fn answer(&self) -> Option<Answer> {
        let result = self
            .result
            .get()
            .map(|result| result.get())
            .filter(|text| text.starts_with('{'))?;
        let shape: Shape = serde_json::from_str(result).ok()?;
        if shape.result_type.is_some_and(|kind| kind != "complete") {
            return None;
        }
        let state = match self.action {
            McpAction::Tool { .. } if shape.is_error == Some(true) => State::Errored,
            McpAction::Tool { .. }
                if shape.content.is_some() || shape.structured_content.is_some() =>
            {
                State::Done
            }
            McpAction::Tool { .. } if shape.is_error.is_some() => State::Done,
            McpAction::Resource { .. } if shape.contents.is_some() => State::Done,
            _ => return None,
        };
        Some(Answer {
            state,
            body: result.to_owned().into(),
        })
    }

    pub(super) fn mark_unsent(&self) {
        self.unsent.store(true, Ordering::SeqCst);
    }

    /// Whether the connection for the call itself was refused. That of a later request says nothing
    /// about the call.
    pub(super) fn is_unsent(&self) -> bool {
        self.unsent.load(Ordering::SeqCst)
    }
}

fn with_member(object: &Value, key: &str, value: &RawValue) -> Option<Box<RawValue>> {
    let object = to_raw_value(object).ok()?;
    let mut members = json::members(&object)?;
    members.insert(key.to_owned(), value);
    to_raw_value(&members).ok()
}
