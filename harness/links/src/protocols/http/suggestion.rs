//! The route to add for a request that a stub answered with `{}`. A baseline that fails shows it.

use atmostonce_model::Event;
use serde_json::Value;

use super::dialect::Dialect;
use super::meaning::Meaning;
use super::state::LinkState;
use crate::Gate;

/// A program that needs more routes than this is better served by a recording.
const MOST: usize = 10;

pub(super) fn suggest_route(link: &LinkState, call: &Meaning, gate: &Gate) {
    let name = &call.routed.name;
    let mut suggested = link.suggested.borrow_mut();
    let is_wanted = link.config.suggests_routes && gate.watched().is_some();
    if !is_wanted || suggested.len() == MOST || !suggested.insert(name.clone()) {
        return;
    }
    // A JSON string is a TOML string too.
    let quoted = |text: &str| Value::from(gate.injector.redactor().text(text)).to_string();
    let is_bare = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let table = match gate.link() {
        bare if bare.chars().all(is_bare) => format!("http.{bare}"),
        other => format!("http.{}", quoted(other)),
    };
    let mut lines = String::new();
    if let (Some(host), 1) = (&link.config.automatic_host, suggested.len()) {
        lines += &format!("[{table}]\nhost = {}\n\n", quoted(host));
    }
    lines += &format!("[[{table}.route]]\nrequest = {}\n", quoted(name));
    // Once a link has a route, only the effects that routes name are counted. A named effect
    // may not be repeated, which a PUT or a DELETE may.
    if call.routed.write && !name.starts_with("PUT ") && !name.starts_with("DELETE ") {
        let effect = quoted(&name.replace("{id}", "{path.id}"));
        lines += &format!("effect = {effect}  # add what tells two apart, as {{body.order}}\n");
    }
    lines += match call.dialect {
        Dialect::Grpc => "reply = { json = { 1 = \"{generated.id}\" } }  # fields by number",
        _ => "reply = { json = { id = \"{generated.id}\" } }",
    };
    gate.injector.record(Event::SuggestedRoute(lines));
}
