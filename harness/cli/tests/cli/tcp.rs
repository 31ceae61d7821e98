//! A protocol that no link knows: MQTT, from paho to Mosquitto.

use serde_json::json;

use crate::project::{Project, Ran, fixture};

/// The reply that says that the broker has passed the message on.
const LOST: &str = "drop-reply at shop:broker send #2";

fn inject(scenario: &str) -> Ran {
    let path = fixture(scenario);
    // Mosquitto drops its privileges, which it cannot do as the root of a user namespace.
    Project::new().offline_script(&format!("atmostonce run '{path}' --fault '{LOST}'"))
}

#[test]
fn a_clean_session_publishes_twice_after_a_lost_reply() {
    inject("tcp/clean-session.toml").finds("at-most-once", LOST);
}

#[test]
fn a_kept_session_publishes_once() {
    inject("tcp/kept-session.toml")
        .exits(0)
        .holds(LOST)
        .leaves(LOST, json!({"charge 42": 1}));
}
