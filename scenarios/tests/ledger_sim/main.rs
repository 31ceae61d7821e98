//! The effect ledger in the simulated world.

mod cleanup;
mod exploration;
mod settling;
mod unknown;
mod world;
