//! The effect ledger in the simulated world.

mod cleanup;
mod exploration;
mod refused;
mod searches;
mod settling;
mod unknown;
mod world;
