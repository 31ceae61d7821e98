//! The replies that the link makes itself: a route's, and errors.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::routing::{ReplyValues, StubReply};
use crate::table::{At, Flaw, Json};

const INTERNAL_ERROR: i32 = -32603;

#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { text = \"charged\" }"
)]
#[schemars(rename = "McpReply")]
pub(super) struct ReplyTable {
    /// A tool's result, which is this one text.
    text: Option<String>,
    /// The whole `result`.
    json: Option<Json>,
}

/// A `result`.
#[derive(Debug, Clone)]
pub(super) struct Reply(Value);

impl Reply {
    pub fn read(table: &At<ReplyTable>) -> Result<Reply, Flaw> {
        match (&table.text, &table.json) {
            (None, None) => Ok(Reply::default()),
            (Some(text), None) => Ok(Reply::of_tool(json!([{ "type": "text", "text": text }]))),
            (None, Some(json)) => Ok(Reply(json.0.clone())),
            _ => Err(table.flaw("a reply has `text` or `json`; take one of them out")),
        }
    }

    /// Newer versions of the protocol need its type, and older ones pass over it.
    fn of_tool(content: Value) -> Reply {
        Reply(json!({ "resultType": "complete", "content": content }))
    }

    pub fn to(self, id: &Value) -> Value {
        json!({ "jsonrpc": "2.0", "id": id, "result": self.0 })
    }
}

impl Default for Reply {
    fn default() -> Reply {
        Reply::of_tool(json!([]))
    }
}

impl StubReply for Reply {
    fn texts(&self) -> Vec<&str> {
        self.0.texts()
    }

    fn filled(self, values: &ReplyValues) -> Reply {
        Reply(self.0.filled(values))
    }
}

pub(super) fn error(id: &Value, status: u16, why: &str) -> Value {
    let error = json!({ "code": INTERNAL_ERROR, "message": format!("{status}: {why}") });
    json!({ "jsonrpc": "2.0", "id": id, "error": error })
}
