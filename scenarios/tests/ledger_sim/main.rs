//! The effect ledger in the simulated world.

mod cleanup;
mod exploration;
mod refused;
mod settling;
mod unknown;
mod world;
