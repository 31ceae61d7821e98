//! The server behind a link, as one trial sees it. As a stub it answers, and treats idempotency
//! keys as real ones do. Beside an upstream it only keeps count.

use std::fmt::Display;

use atmostonce_model::Field;

use super::effects::{Contents, EffectLog};
use super::key::{Key, Scope};
use super::ledger::{KeyLedger, Obstacle};
use super::recording::Playback;
use super::reply::StubReply;
use super::routed::{Responder, Routed, complain};
use super::sequence::Turns;
use crate::core::gate::{Gate, Ticket};

/// Why a stub did not act. Its protocol says so in its own way.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// Numbered as the statuses of faults are: 404 is "not found".
    pub status: u16,
    pub message: String,
}

fn refusal(status: u16, message: impl Into<String>) -> Refusal {
    let message = message.into();
    Refusal { status, message }
}

/// One for each link in each trial.
#[derive(Default)]
pub struct Provider<R> {
    keys: KeyLedger<R>,
    effects: EffectLog,
    turns: Turns,
    playback: Playback,
}

impl<R: StubReply> Provider<R> {
    /// Acts on a request as a stub or a recording, and counts its effect.
    pub fn answer<P: Display>(
        &mut self,
        call: &Routed<P, R>,
        contents: Contents,
        ticket: &Ticket,
    ) -> Result<R, Refusal> {
        self.answer_batch(vec![(call, contents)], ticket)?
            .swap_remove(0)
    }

    /// The same for the calls of one request. What a fault has left under any of their keys refuses
    /// them all.
    pub fn answer_batch<P: Display>(
        &mut self,
        calls: Vec<(&Routed<P, R>, Contents)>,
        ticket: &Ticket,
    ) -> Result<Vec<Result<R, Refusal>>, Refusal> {
        let keys = calls.iter().filter_map(|(call, _)| call.honoured_key());
        let keys: Vec<&Key> = keys.collect();
        let obstacles = keys
            .iter()
            .filter_map(|key| self.keys.meet_obstacle(key, ticket));
        let answers = match obstacles.last() {
            Some(Obstacle::InFlight) => Err(refusal(
                409,
                "a request with this idempotency key is still under way",
            )),
            Some(Obstacle::StoredFailure { .. }) => Err(refusal(
                500,
                "the first request with this idempotency key failed",
            )),
            None => Ok(calls
                .into_iter()
                .map(|(call, contents)| self.act(call, contents, ticket))
                .collect()),
        };
        for key in keys {
            self.keys.leave_obstacle(key, ticket);
        }
        answers
    }

    fn act<P: Display>(
        &mut self,
        call: &Routed<P, R>,
        contents: Contents,
        ticket: &Ticket,
    ) -> Result<R, Refusal> {
        let gate = ticket.gate;
        let is_recorded = call.responder(false) == Responder::Recording;
        let needs_route = call.link_has_routes && !call.harmless && !call.has_usual_effect;
        if call.route.is_none() && needs_route && !is_recorded {
            return Err(no_route(call, gate));
        }
        match (&call.effect, &call.lookup) {
            (Err(missing), _) | (_, Err(missing)) => return Err(refusal(400, missing)),
            (_, Ok(Some(effect))) if !self.effects.has(effect) => {
                return Err(refusal(404, "not found"));
            }
            _ => {}
        }
        let values = Field::digest(&contents.fields).to_le_bytes();
        let request = crate::fingerprint(&[gate.link().as_bytes(), call.name.as_bytes(), &values]);
        // A repeat is filled in anew, since it may need its own id echoed.
        let finished = |reply| {
            if is_recorded {
                reply
            } else {
                fill(reply, call, request, gate)
            }
        };
        let key = call.honoured_key();
        if let Some(key) = key
            && let Some(first) = self.keys.first_use(key)
        {
            if first.content != contents.hash && !matches!(key.scope, Scope::Queue(_)) {
                return Err(reused_key(&call.name, key, gate));
            }
            note_reliance(&call.name, key, gate);
            return Ok(finished(first.reply.clone()));
        }
        let reply = match call.recorded.filter(|_| is_recorded) {
            None => self.next_reply(call, request, gate),
            Some(requests) => match self.playback.next(requests, &contents.fields) {
                None => return Err(not_recorded(&call.name, gate)),
                Some(refused) if !refused.accepted => return Ok(refused.reply.clone()),
                Some(accepted) => accepted.reply.clone(),
            },
        };
        if let Some(key) = key {
            self.keys.insert(key, contents.hash, reply.clone());
        }
        self.effects.count(call, contents.inferred, ticket);
        Ok(finished(reply))
    }

    fn next_reply<P: Display>(&mut self, call: &Routed<P, R>, request: u64, gate: &Gate) -> R {
        let Some(route) = call.route else {
            return R::default();
        };
        let last = match &route.replies[..] {
            [] => return R::default(),
            [only] => return only.clone(),
            [.., last] => last,
        };
        let turn = self.turns.of(route.request.to_string(), request);
        let reply = route.replies.get(turn).unwrap_or_else(|| {
            gate.injector.note(format!(
                "The route `{}` of `{}` got more different requests than it has `replies`, and \
                 gave its last again.",
                route.request,
                gate.link()
            ));
            last
        });
        reply.clone()
    }

    /// Counts the effect of a request that an upstream has accepted, unless it has seen its key.
    pub fn accepted<P: Display>(
        &mut self,
        call: &Routed<P, R>,
        contents: Contents,
        ticket: &Ticket,
    ) {
        let named = call.effect.iter().flatten().next();
        if named.is_none() && !(call.infers_effect() && contents.inferred.is_some()) {
            return;
        }
        if let Some(mut key) = call.honoured_key().cloned() {
            if key.scope == Scope::Link {
                key.scope = Scope::Address(call.name.clone(), contents.address);
            }
            let effect = crate::fingerprint(&[named.map_or(&[], String::as_bytes)]);
            match self.keys.first_use(&key) {
                None => self.keys.insert(&key, effect, R::default()),
                Some(first) if first.content == effect => {
                    return note_reliance(&call.name, &key, ticket.gate);
                }
                Some(_) => {
                    let message = format!(
                        "On `{}`, two effects of `{}` have one value in {}. Give each a key of its \
                         own.",
                        ticket.gate.link(),
                        call.name,
                        key.place
                    );
                    return complain(ticket.gate, &message);
                }
            }
        }
        self.effects.count(call, contents.inferred, ticket);
    }
}

fn fill<P, R: StubReply>(reply: R, call: &Routed<P, R>, request: u64, gate: &Gate) -> R {
    let mut values = call.values.clone();
    values.seed = request;
    for (field, ..) in reply
        .fields()
        .filter(|(field, ..)| values.get(field).is_none())
    {
        gate.injector.note(format!(
            "The reply of `{}` to `{}` has `{{{field}}}`. The request had no such field, so that \
             was sent as it is written.",
            gate.link(),
            call.name
        ));
    }
    reply.filled(&values)
}

/// It is no 404, which a program would take for the server's word that a thing does not exist.
fn not_recorded(name: &str, gate: &Gate) -> Refusal {
    let why = format!(
        "The recording of `{}` has no reply to `{name}`, so it answered 501. Record that request \
         too, or give it a route with a `reply`.",
        gate.link()
    );
    if gate.watched().is_some() {
        complain(gate, &why);
    } else {
        gate.injector.note(why.clone());
    }
    refusal(501, gate.injector.redactor().text(&why))
}

fn no_route<P, R>(call: &Routed<P, R>, gate: &Gate) -> Refusal {
    let link = gate.link();
    let name = &call.name;
    let why = format!("The stub `{link}` answered 404 to `{name}`: no route matches it.");
    if call.write && gate.watched().is_some() {
        let advice = "That write would go unjudged, so give it a route or list it as `harmless`.";
        complain(gate, &format!("{why} {advice}"));
    } else {
        gate.injector.note(why.clone());
    }
    refusal(404, why)
}

fn reused_key(name: &str, key: &Key, gate: &Gate) -> Refusal {
    let why = format!("{} was used before, with another path or body", key.place);
    let message = format!(
        "The stub `{}` answered 422 to `{name}`: {why}. Give each request a key of its own.",
        gate.link()
    );
    complain(gate, &message);
    refusal(422, why)
}

/// Says that a repeat had no effect only because of its key.
fn note_reliance(name: &str, key: &Key, gate: &Gate) {
    gate.injector.note(format!(
        "This assumes that the provider behind `{}` honours {} on `{name}`. If it does not, give \
         that route `dedupe = false`.",
        gate.link(),
        key.place,
    ));
}
