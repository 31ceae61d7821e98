//! The broker, its workers and the turn client as real processes. Faults at every point are in
//! `scenarios`.

mod abandon;
mod admission;
mod commands;
mod host;
mod limits;
mod namespace;
mod peers;
mod privacy;
mod publisher;
mod rig;
mod roots;
mod service;
mod stand_in;
mod stored;
mod tls;
mod turns;
mod upkeep;
mod workers;
