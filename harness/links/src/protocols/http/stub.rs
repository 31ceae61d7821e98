//! Has the link's provider answer a request in a server's place, and puts its answer into HTTP.

use serde_json::{Value, json};

use super::dialect::Dialect;
use super::meaning::Meaning;
use super::reply::{Body, Reply};
use super::request::Request;
use super::state::LinkState;
use crate::Ticket;
use crate::core::routing::Refusal;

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
    for reply in answers.iter().flatten() {
        if let Body::Json(json) = &reply.body {
            link.learn_from(json, ticket.gate);
        }
    }
    let replies = answers.into_iter().map(|it| it.unwrap_or_else(refused));
    let mut replies: Vec<Reply> = replies.collect();
    if request.is_batch {
        combined(&request.calls, replies)
    } else {
        replies.swap_remove(0)
    }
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
