//! The broker, its workers and the turn client as real processes. Faults at every point are in `scenarios`.

mod admission;
mod commands;
mod host;
mod limits;
mod peers;
mod publisher;
mod rig;
mod service;
mod stand_in;
mod turns;
mod workers;
