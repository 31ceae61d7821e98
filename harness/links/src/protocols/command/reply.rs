//! What a stubbed command prints, and how it exits.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::program::message::{Ending, Status};
use crate::routing::{Refusal, ReplyValues, StubReply};
use crate::table::{At, Flaw, Json};

#[derive(Deserialize, JsonSchema)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { text = \"done\", exit = 0 }"
)]
#[schemars(rename = "CommandReply")]
pub(super) struct ReplyTable {
    /// What it prints, as it is.
    text: Option<String>,
    /// What it prints, as one line of JSON.
    json: Option<Json>,
    /// What it prints to standard error.
    stderr: Option<String>,
    /// Its exit code. 0 by default.
    exit: Option<u8>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Reply {
    text: String,
    json: Option<Value>,
    stderr: String,
    exit: u8,
}

impl Reply {
    pub fn read(table: &At<ReplyTable>) -> Result<Reply, Flaw> {
        if table.text.is_some() && table.json.is_some() {
            return Err(table.flaw("a reply prints `text` or `json`; take one of them out"));
        }
        Ok(Reply {
            text: table.text.clone().unwrap_or_default(),
            json: table.json.clone().map(|json| json.0),
            stderr: table.stderr.clone().unwrap_or_default(),
            exit: table.exit.unwrap_or(0),
        })
    }
}

impl StubReply for Reply {
    fn texts(&self) -> Vec<&str> {
        let mut texts = vec![self.text.as_str(), &self.stderr];
        texts.extend(self.json.iter().flat_map(Value::texts));
        texts
    }

    fn filled(self, values: &ReplyValues) -> Reply {
        Reply {
            json: self.json.map(|json| json.filled(values)),
            text: self.text.filled(values),
            stderr: self.stderr.filled(values),
            ..self
        }
    }
}

pub(super) fn ending(answer: Result<Reply, Refusal>) -> Ending {
    match answer {
        Ok(reply) => Ending {
            stdout: reply.json.map_or(reply.text, |json| format!("{json}\n")),
            stderr: reply.stderr,
            status: Status::Code(reply.exit.into()),
        },
        Err(refusal) if refusal.status == 404 => Ending {
            status: Status::Code(1),
            ..Ending::failure(&refusal.message)
        },
        Err(refusal) => Ending::failure(&refusal.message),
    }
}
