//! The engines, each in a folder of its own, and the one list of them.

mod amqp;
mod mysql;
mod postgres;
mod redis;
#[cfg(test)]
mod tests;

use crate::engine::Engine;

static ENGINES: &[&dyn Engine] = &[
    &postgres::ENGINE,
    &mysql::ENGINE,
    &redis::Redis,
    &amqp::RabbitMq,
];

pub fn engines() -> &'static [&'static dyn Engine] {
    ENGINES
}

/// By the name of its table in a scenario.
pub fn engine(name: &str) -> Option<&'static dyn Engine> {
    ENGINES.iter().copied().find(|engine| engine.name() == name)
}
