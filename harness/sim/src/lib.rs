//! Deterministic fault injection for async Rust, in virtual time.
