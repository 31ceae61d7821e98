//! The stub: answers in a provider's place, and treats idempotency keys as real ones do.

use atmostonce_model::FaultKind;
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::document::Document;
use super::key::Scope;
use super::meaning::{Meaning, complain};
use super::provider::{Accepted, Provider, Setback, note_reliance};
use super::request::Request;
use super::{Body, Config, Reply};
use crate::Ticket;

/// A stored 500 is also forgotten after this many tries. A caller that retries without sleeping
/// would otherwise keep a skipping clock from ever reaching its end.
const MOST_REPLAYS: u32 = 100;

pub(super) struct Stub<'a> {
    pub provider: &'a mut Provider,
    pub config: &'a Config,
    pub request: &'a Request<'a>,
    pub ticket: &'a Ticket<'a>,
}

impl Stub<'_> {
    /// Acts on a request that has been read to its end.
    pub fn answer(mut self) -> Reply {
        let calls = &self.request.calls;
        let mut setbacks: Vec<Reply> = calls.iter().filter_map(|call| self.setback(call)).collect();
        let reply = setbacks.pop().unwrap_or_else(|| {
            let mut replies: Vec<Reply> = calls.iter().map(|call| self.answer_call(call)).collect();
            if self.request.is_batch {
                combined(calls, replies)
            } else {
                replies.swap_remove(0)
            }
        });
        calls.iter().for_each(|call| self.leave_setback(call));
        reply
    }

    fn answer_call(&mut self, call: &Meaning) -> Reply {
        let gate = self.ticket.gate;
        if call.route.is_none() && !self.config.routes.is_empty() && !call.harmless {
            let why = format!(
                "The stub `{}` answered 404 to `{}`: no route matches it.",
                gate.link(),
                call.operation()
            );
            if call.write && gate.watched().is_some() {
                complain(
                    gate,
                    &format!(
                        "{why} That write would go unjudged, so give it a route or list it as `harmless`."
                    ),
                );
            } else {
                gate.injector.note(why.clone());
            }
            return Reply::error(404, &why);
        }
        match (&call.effect, &call.lookup) {
            (Err(missing), _) | (_, Err(missing)) => return Reply::error(400, missing),
            (_, Ok(Some(effect))) if !self.provider.has_happened(effect) => {
                return Reply::error(404, "not found");
            }
            _ => {}
        }
        let accepted = Accepted {
            call,
            head: &self.request.head,
            streamed: self.request.body.outline.hash(),
        };
        let reply = call
            .route
            .and_then(|route| route.reply.clone())
            .unwrap_or_default();
        if let Some(key) = call.honoured_key() {
            let content = call.content_of_any_try(accepted.head, accepted.streamed);
            match self.provider.under(key) {
                None => self.provider.remember(key, content, reply.clone()),
                Some(first) if first.content == content || matches!(key.scope, Scope::Queue(_)) => {
                    note_reliance(call, key, self.ticket);
                    return first.reply.clone();
                }
                Some(_) => {
                    let why = format!("{} was used before, with another path or body", key.place);
                    let refusal = format!(
                        "The stub `{}` answered 422 to `{}`",
                        gate.link(),
                        call.operation()
                    );
                    complain(
                        gate,
                        &format!("{refusal}: {why}. Give each request a key of its own."),
                    );
                    return Reply::error(422, &why);
                }
            }
        }
        if let Body::Json(json) = &reply.body {
            Document::Json(json).tell_credentials(gate);
            self.provider.hear(json);
        }
        self.provider.act(&accepted, self.config, self.ticket);
        reply
    }

    /// The reply that an earlier fault has left for this call's key.
    fn setback(&mut self, call: &Meaning) -> Option<Reply> {
        let injector = &self.ticket.gate.injector;
        let slot = &mut self.provider.under(call.honoured_key()?)?.setback;
        match slot.take()? {
            Setback::InFlight => Some(Reply::error(
                409,
                "a request with this idempotency key is still under way",
            )),
            Setback::Stored500 {
                until,
                lifts,
                tries_left,
            } => {
                let lasts = injector.control.now() < until
                    && injector.lasting.lifts() == lifts
                    && tries_left > 0;
                *slot = lasts.then(|| Setback::Stored500 {
                    until,
                    lifts,
                    tries_left: tries_left - 1,
                });
                lasts.then(|| {
                    Reply::error(500, "the first request with this idempotency key failed")
                })
            }
        }
    }

    fn leave_setback(&mut self, call: &Meaning) {
        let injector = &self.ticket.gate.injector;
        let Some(fault) = &self.ticket.fault else {
            return;
        };
        let setback = match fault.kind {
            FaultKind::InFlight => Setback::InFlight,
            FaultKind::StatusAfter(500) => Setback::Stored500 {
                until: injector.control.now() + fault.lasting.unwrap_or(injector.control.stall()),
                lifts: injector.lasting.lifts(),
                tries_left: MOST_REPLAYS,
            },
            _ => return,
        };
        if let Some(first) = call.honoured_key().and_then(|key| self.provider.under(key)) {
            first.setback = Some(setback);
        }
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
