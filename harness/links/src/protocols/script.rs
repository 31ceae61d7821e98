//! The link behind `atmostonce effect`, `point`, `claim` and `phase`: one line in, one line out.

use std::io;
use std::str::FromStr;

use atmostonce_model::{Claim, Counting, Event, Unreadable};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::{Close, Exchange, Gate, Operation, Stream, Ticket, carry};
use atmostonce_model::{Capabilities, Capability};

pub const CAPABILITIES: Capabilities =
    Capabilities::new(&[Capability::Loss, Capability::InertReads]);

/// The name of this link in points.
pub const LINK: &str = "script";

/// What the link says when a request has gone through.
pub const DONE: &[u8] = b"ok\n";

const LONGEST_LINE: u64 = 64 * 1024;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Request {
    Effect(String),
    Point(String),
    Claim(String, Claim),
    Phase(Phase),
}

/// The part of its work that a job is about to do. Only the test meets faults.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Setup,
    Test,
    Teardown,
}

impl Phase {
    fn name(self) -> &'static str {
        match self {
            Phase::Setup => "setup",
            Phase::Test => "test",
            Phase::Teardown => "teardown",
        }
    }
}

impl FromStr for Phase {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Phase, Unreadable> {
        let mut all = [Phase::Setup, Phase::Test, Phase::Teardown].into_iter();
        all.find(|phase| phase.name() == text)
            .ok_or_else(|| Unreadable("write setup, test or teardown".into()))
    }
}

impl Request {
    /// The line that a script's helper sends.
    pub fn encode(&self) -> String {
        let words = match self {
            Request::Effect(name) => serde_json::json!(["effect", name]),
            Request::Point(name) => serde_json::json!(["point", name]),
            Request::Claim(name, claim) => serde_json::json!(["claim", name, claim.to_string()]),
            Request::Phase(phase) => serde_json::json!(["phase", phase.name()]),
        };
        format!("{words}\n")
    }

    fn decode(line: &str) -> Option<Request> {
        match serde_json::from_str::<Vec<String>>(line).ok()?.as_slice() {
            [verb, name] if verb == "effect" => Some(Request::Effect(name.clone())),
            [verb, name] if verb == "point" => Some(Request::Point(name.clone())),
            [verb, name] if verb == "phase" => Some(Request::Phase(name.parse().ok()?)),
            [verb, name, claim] if verb == "claim" => {
                Some(Request::Claim(name.clone(), claim.parse().ok()?))
            }
            _ => None,
        }
    }
}

/// Serves one connection. `limit` is how often each effect may happen.
pub async fn serve(gate: Gate, client: impl Stream, limit: u32) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut line = String::new();
    if (&mut client)
        .take(LONGEST_LINE)
        .read_line(&mut line)
        .await?
        == 0
    {
        return Ok(());
    }
    let (name, effect) = match Request::decode(&line) {
        Some(Request::Effect(name)) => (format!("effect {name}"), Some(name)),
        Some(Request::Point(name)) => (format!("point {name}"), None),
        Some(Request::Claim(effect, claim)) => {
            state(&gate, &effect, claim).await;
            return client.write_all(DONE).await;
        }
        Some(Request::Phase(phase)) => {
            gate.injector.control.enter(phase, &gate.caller).await;
            return client.write_all(DONE).await;
        }
        None => {
            gate.refuse("a request could not be read; a name must be shorter than 64 KiB");
            return Ok(());
        }
    };
    let operation = Operation::new(&CAPABILITIES, name, effect.is_some());
    carry(
        &gate,
        operation,
        &mut Call {
            client: client.into_inner(),
            effect,
            limit,
        },
    )
    .await
    .map(drop)
}

/// Records a claim that a program makes, and the effects that it is to be judged by.
pub async fn state(gate: &Gate, effect: &str, claim: Claim) {
    if let Some(process) = gate.watched() {
        gate.injector.control.observe_effects().await;
        let effect = gate.injector.redactor().name(effect);
        gate.injector.record(Event::Claimed {
            process: process.to_owned(),
            effect,
            claim,
        });
    }
}

struct Call<C> {
    client: C,
    effect: Option<String>,
    limit: u32,
}

impl<C: Stream> Exchange for Call<C> {
    async fn deliver(&mut self, ticket: &Ticket<'_>) -> io::Result<()> {
        if let Some(name) = &self.effect {
            ticket.effect(
                name,
                Counting::Named {
                    limit: self.limit,
                    route: None,
                },
            );
        }
        Ok(())
    }

    async fn release(&mut self, _: &Ticket<'_>) -> io::Result<()> {
        self.client.write_all(DONE).await
    }

    async fn hung_up(&mut self) {
        while self.client.read_u8().await.is_ok() {}
    }

    async fn close(&mut self, _: Close) {
        // A caller that is gone needs no goodbye.
        let _ = self.client.shutdown().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use std::time::Duration;

    use tokio::time::timeout;

    use crate::core::testing::gate;

    #[test]
    fn each_request_reads_back_as_itself() {
        let name = || "a \"b\"\n".to_owned();
        for request in [
            Request::Effect(name()),
            Request::Point(name()),
            Request::Claim(name(), Claim::Failed),
            Request::Phase(Phase::Teardown),
        ] {
            assert_eq!(Request::decode(&request.encode()), Some(request));
        }
        assert_eq!(Request::decode(r#"["other", "test"]"#), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_is_waited_on_until_its_caller_has_gone() {
        let (client, mut script) = tokio::io::duplex(64);
        let mut call = Call {
            client,
            effect: None,
            limit: 1,
        };
        script.write_all(b"more").await.unwrap();
        assert!(
            timeout(Duration::from_secs(1), call.hung_up())
                .await
                .is_err()
        );
        drop(script);
        call.hung_up().await;
    }

    #[tokio::test(start_paused = true)]
    async fn an_effect_whose_reply_is_dropped_has_happened() {
        let gate = gate(LINK, "drop-reply at script effect pay #2");
        for reply in [DONE, b""] {
            let (client, mut script) = tokio::io::duplex(64);
            let line = Request::Effect("pay".into()).encode();
            script.write_all(line.as_bytes()).await.unwrap();
            serve(gate.clone(), client, 1).await.unwrap();
            let mut heard = Vec::new();
            script.read_to_end(&mut heard).await.unwrap();
            assert_eq!(heard, reply);
        }
        let events = gate.injector.events();
        assert_eq!(
            events
                .iter()
                .filter(|it| matches!(it, Event::Effect(_)))
                .count(),
            2
        );
    }
}
