//! The plugin lifecycle in the simulated world, under any two faults.

mod cleanup;
mod contexts;
mod retries;

use std::sync::Mutex;

use atmostonce_sim::{Claim, Host, Route, Sim, Stub};
use subject_lifecycle::Failed;

/// The effects that the program has said are done.
type Done = Mutex<Vec<String>>;
type World = Host<Done>;

/// A run can end well with fewer effects than the baseline's, so it claims each one, and its exit claims nothing.
fn sim(name: &str) -> Sim<Done> {
    Sim::with_state(name, async || Done::default())
        .claims(async |done| done.lock().unwrap().iter().map(|effect| (effect.clone(), Claim::Done)).collect())
        .depth(2)
        .strict()
}

/// Posts to the stub `link`, whose effect for that is `name`.
async fn act(world: World, link: &str, name: &str) -> Result<(), Failed> {
    let reply = world.http_client(link).post("/acts", format!(r#"{{"name":"{name}"}}"#)).await.map_err(|_| Failed)?;
    reply.status().is_success().then(|| world.state().lock().unwrap().push(name.to_owned())).ok_or(Failed)
}

fn acts() -> Stub {
    let route = Route::new("POST /acts").effect("{body.name}").point("{body.name}");
    Stub::new().route(route)
}
