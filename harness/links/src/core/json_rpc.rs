//! What JSON-RPC's messages mean, and MCP's, whether HTTP or a child's pipes carry them.

use serde_json::Value;

/// All that an MCP client sends but `tools/call`.
const MCP_READS: [&str; 21] = [
    "completion/complete",
    "logging/setLevel",
    "notifications/cancelled",
    "notifications/initialized",
    "notifications/progress",
    "notifications/roots/list_changed",
    "ping",
    "prompts/get",
    "prompts/list",
    "resources/list",
    "resources/read",
    "resources/subscribe",
    "resources/templates/list",
    "resources/unsubscribe",
    "server/discover",
    "subscriptions/listen",
    "tasks/cancel",
    "tasks/get",
    "tasks/list",
    "tasks/result",
    "tools/list",
];

/// Where a call has its arguments. A key deeper down, as among metadata, is only data.
pub(crate) const ARGUMENTS: [&str; 3] = ["/params", "/params/arguments", "/params/_meta"];

/// The MCP tool that it calls.
pub(crate) fn tool(message: &Value) -> Option<&str> {
    let name = message.pointer("/params/name")?.as_str();
    name.filter(|_| message["method"] == "tools/call")
}

/// Its method, and its tool if it has one: `tools/call charge`.
pub(crate) fn name(message: &Value) -> Option<String> {
    let method = message["method"].as_str()?;
    Some(tool(message).map_or_else(|| method.to_owned(), |tool| format!("{method} {tool}")))
}

/// Whether it is known to change nothing.
pub(crate) fn is_read(message: &Value) -> bool {
    match message["method"].as_str() {
        // It answers a request of the server's.
        None => true,
        Some("initialize") => is_handshake(&message["params"]),
        Some(method) => MCP_READS.contains(&method),
    }
}

/// Another protocol's `initialize` may well make something.
fn is_handshake(params: &Value) -> bool {
    let is_ours =
        |name: &String| ["protocolVersion", "capabilities", "clientInfo"].contains(&name.as_str());
    params.is_null()
        || params
            .as_object()
            .is_some_and(|params| params.is_empty() || params.keys().any(is_ours))
}

/// Whether the field at this path is part of what is asked for. A retry must have a new id.
pub(crate) fn counts(path: &str) -> bool {
    let path = path.trim_end_matches('#');
    path != ".id" && !path.starts_with(".params._meta.")
}

/// Whether the server refused the call with this id. `None` if this message is not the answer to
/// it. A server that asks for more input has not acted yet: the client is to call again.
pub(crate) fn is_refusal(message: &Value, id: &Value) -> Option<bool> {
    let failed = !message["error"].is_null();
    // An error with no id says that the request could not be read.
    let is_ours = message["id"] == *id || (failed && message["id"].is_null());
    let is_answer = failed || message.get("result").is_some();
    let result = &message["result"];
    (is_ours && is_answer)
        .then(|| failed || result["isError"] == true || result["resultType"] == "input_required")
}

/// The tools that an answer to `tools/list` marks as read-only.
pub(crate) fn read_only_tools(message: &Value) -> impl Iterator<Item = &str> {
    let tools = message["result"]["tools"].as_array().into_iter().flatten();
    tools
        .filter(|tool| tool["annotations"]["readOnlyHint"] == true)
        .filter_map(|tool| tool["name"].as_str())
}

/// The messages of a batch, or the one.
pub(crate) fn messages(json: &Value) -> &[Value] {
    json.as_array()
        .map_or(std::slice::from_ref(json), Vec::as_slice)
}
