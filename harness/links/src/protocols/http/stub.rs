//! Has the link's provider answer a request in a server's place, and puts its answer into HTTP.

use std::io;

use serde_json::{Value, json};

use super::dialect::Dialect;
use super::meaning::Meaning;
use super::reply::{Body, Reply};
use super::request::Request;
use super::state::LinkState;
use super::suggestion::suggest_route;
use crate::core::routing::{Refusal, Responder};
use crate::{Gate, Ticket};

/// Acts on a request that has been read to its end.
pub(super) fn answer(link: &LinkState, request: &Request, ticket: &Ticket) -> Reply {
    let streamed = request.body.outline.hash();
    let calls = request.calls.iter();
    let calls = calls.map(|call| (&call.routed, call.contents(&request.head, streamed)));
    let refused = |refusal: Refusal| Reply::error(refusal.status, &refusal.message);
    let answers = match link
        .provider
        .borrow_mut()
        .answer_batch(calls.collect(), ticket)
    {
        Ok(answers) => answers,
        Err(refusal) => return refused(refusal),
    };
    let mut replies = Vec::new();
    for (call, answer) in request.calls.iter().zip(answers) {
        let answer = answer.map(|reply| finish(reply, call, link, ticket.gate));
        replies.push(answer.unwrap_or_else(refused));
    }
    if request.is_batch {
        combined(&request.calls, replies)
    } else {
        replies.swap_remove(0)
    }
}

pub(super) fn refuse_file(gate: &Gate, error: &io::Error) {
    gate.refuse(&format!("a reply's file cannot be read: {error}"));
}

fn finish(mut reply: Reply, call: &Meaning, link: &LinkState, gate: &Gate) -> Reply {
    match (call.routed.responder(false), &call.dialect) {
        (Responder::Stub, _) if call.routed.route.is_none() => suggest_route(link, call, gate),
        // The caller knows its answer by the id that it sent this time.
        (Responder::Recording, Dialect::JsonRpc(Some(id))) => reply.body.change_messages(|json| {
            if json.get("id").is_some() && json.get("method").is_none() {
                json["id"] = id.clone();
            }
        }),
        _ => {}
    }
    for json in reply.body.messages() {
        link.learn_from(json, gate);
    }
    reply
}

/// One reply to a batch. A route whose reply is no JSON object has written that of the whole batch.
fn combined(calls: &[Meaning], replies: Vec<Reply>) -> Reply {
    let mut answers = Vec::new();
    for (call, reply) in calls.iter().zip(replies) {
        let Body::Json(Value::Object(fields)) = &reply.body else {
            return reply;
        };
        let mut answer = Value::Object(fields.clone());
        match &call.dialect {
            Dialect::JsonRpc(None) => continue,
            Dialect::JsonRpc(Some(id)) => {
                if !fields.contains_key("result") && !fields.contains_key("error") {
                    answer = json!({ "result": answer });
                }
                answer["jsonrpc"] = "2.0".into();
                answer["id"] = id.clone();
            }
            _ => {}
        }
        answers.push(answer);
    }
    Reply {
        body: Body::Json(answers.into()),
        ..Reply::default()
    }
}
