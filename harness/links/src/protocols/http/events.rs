//! Server-sent events: those that a route's reply lists, and those in a server's stream.

use std::fmt;

use serde_json::Value;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ServerEvent {
    pub name: Option<String>,
    pub id: Option<String>,
    /// A string is sent as it is, and anything else as JSON.
    pub data: Value,
}

impl ServerEvent {
    /// The events of a stream. Data that is a JSON object or array is read as one.
    pub(super) fn all_in(stream: &str) -> Vec<ServerEvent> {
        let stream = stream.replace("\r\n", "\n");
        stream.split("\n\n").filter_map(ServerEvent::read).collect()
    }

    fn read(text: &str) -> Option<ServerEvent> {
        let field = |name| {
            let values = text.lines().filter_map(move |line| line.strip_prefix(name));
            values.map(|value: &str| value.strip_prefix(' ').unwrap_or(value))
        };
        field("data:").next()?;
        let data = field("data:").collect::<Vec<_>>().join("\n");
        let json = serde_json::from_str::<Value>(&data).ok();
        let json = json.filter(|json| json.is_object() || json.is_array());
        Some(ServerEvent {
            name: field("event:").next_back().map(str::to_owned),
            id: field("id:").next_back().map(str::to_owned),
            data: json.unwrap_or(Value::String(data)),
        })
    }
}

/// As it is on the wire, with the empty line that ends it.
impl fmt::Display for ServerEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            writeln!(f, "event: {name}")?;
        }
        if let Some(id) = &self.id {
            writeln!(f, "id: {id}")?;
        }
        match &self.data {
            Value::String(text) => {
                for line in text.replace("\r\n", "\n").split(['\r', '\n']) {
                    writeln!(f, "data: {line}")?;
                }
            }
            json => writeln!(f, "data: {json}")?,
        }
        writeln!(f)
    }
}
