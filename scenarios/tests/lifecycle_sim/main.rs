//! The plugin lifecycle in the simulated world, under any two faults.

mod cleanup;
mod contexts;
mod retries;

use std::{fmt::Debug, sync::Mutex};

use atmostonce_sim::{Claim, Host, Route, Sim, Stub};
use subject_lifecycle::Failed;

#[derive(Default)]
struct Notes {
    /// The effects that the program has said are done.
    done: Mutex<Vec<String>>,
    broken: Mutex<Vec<String>>,
}

type World = Host<Notes>;

impl Notes {
    fn claim_done(&self, effect: &str) {
        self.done.lock().unwrap().push(effect.to_owned());
    }

    /// Unlike an assertion, this lets the job end, so that a rule that is broken with no fault is a
    /// finding too.
    fn expect<T: PartialEq + Debug>(&self, what: &str, found: T, expected: T) {
        self.broken
            .lock()
            .unwrap()
            .extend((found != expected).then(|| format!("{what}: {found:?}, not {expected:?}")));
    }
}

/// A run can end well with fewer effects than the baseline's, so it claims each one, and its exit
/// claims nothing.
fn sim(name: &str) -> Sim<Notes> {
    Sim::with_state(name, async || Notes::default())
        .claims(async |notes| {
            notes
                .done
                .lock()
                .unwrap()
                .iter()
                .map(|effect| (effect.clone(), Claim::Done))
                .collect()
        })
        .verify(async |notes, _| {
            notes
                .broken
                .lock()
                .unwrap()
                .first()
                .cloned()
                .map_or(Ok(()), Err)
        })
        .depth(2)
        .strict()
        .fail_fast()
}

/// Posts to the stub `link`, whose effect for that is `name`.
async fn act(world: World, link: &str, name: &str) -> Result<(), Failed> {
    let reply = world
        .http_client(link)
        .post("/acts", format!(r#"{{"name":"{name}"}}"#))
        .await
        .map_err(|_| Failed)?;
    reply
        .status()
        .is_success()
        .then(|| world.state().claim_done(name))
        .ok_or(Failed)
}

fn acts() -> Stub {
    let route = Route::new("POST /acts")
        .effect("{body.name}")
        .point("{body.name}");
    Stub::new().route(route)
}
