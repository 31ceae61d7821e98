//! A broker that starts a command and never settles it.

use std::time::Duration;

use atmostonce_sim::{Case, Exit, Host, Listener};
use axum::Router;
use axum::routing::post;
use serde_json::json;
use subject_store::Dialect;
use tokio::time::{sleep, timeout};

use crate::world::{World, bare, turn};

const MINUTE: Duration = Duration::from_secs(60);

/// Each poll reports more output until the fifth minute, and none does after it.
async fn serve(host: Host<World>, listener: Listener) -> std::io::Result<()> {
    host.state().mark(&"w".parse().unwrap());
    let poll = async move || {
        sleep(MINUTE / 2).await;
        json!({ "pending": { "published": [host.elapsed().min(5 * MINUTE).as_secs(), 0] } })
            .to_string()
    };
    let router = Router::new()
        .route("/executions/{id}/poll", post(poll))
        .fallback(async || "null");
    axum::serve(listener, router).await
}

#[test]
fn a_client_gives_up_ten_minutes_after_the_last_progress() {
    let client = async |host| {
        // It is judged by when it ends, not by how.
        let _ = timeout(30 * MINUTE, turn(host, "w", 100)).await;
        Exit::done()
    };
    let sim = bare("broker-stuck", Dialect::Sqlite, MINUTE)
        .service("broker", serve)
        .job("w", client);
    let sim = sim.verify(async |_, record| match record.elapsed().as_secs() / 60 {
        15 | 16 => Ok(()),
        minutes => Err(format!("it ended after {minutes} minutes")),
    });
    sim.timeout(60 * MINUTE)
        .depth(0)
        .case(Case::new("no fault").effect("x in w", 1).effect("ask w", 0))
        .check();
}
