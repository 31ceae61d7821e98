//! The `atmostonce` command.

fn main() {}
