//! The protocols, each in a folder of its own, and the registry, through which the harness reaches
//! them. Only the simulation, for its HTTP stub, and `record` use one directly: `http`.

#[cfg(feature = "live")]
mod amqp;
#[cfg(feature = "live")]
mod command;
pub mod http;
#[cfg(feature = "live")]
pub mod mcp;
#[cfg(feature = "live")]
mod mysql;
#[cfg(feature = "live")]
pub(crate) mod postgres;
#[cfg(feature = "live")]
pub(crate) mod redis;
pub mod script;
#[cfg(feature = "live")]
mod smtp;
#[cfg(feature = "live")]
pub(crate) mod sql;
#[cfg(feature = "live")]
mod tcp;
#[cfg(all(test, feature = "live"))]
mod tests;

/// The protocols that have tables, in the order in which help and errors list them.
#[cfg(feature = "live")]
pub fn registry() -> crate::Registry {
    crate::Registry(vec![
        &http::HttpProtocol { recorder: None },
        &postgres::PROTOCOL,
        &mysql::PROTOCOL,
        &redis::RedisProtocol,
        &smtp::SmtpProtocol,
        &amqp::AmqpProtocol,
        &tcp::TcpProtocol,
        &command::CommandProtocol,
        &mcp::McpProtocol,
    ])
}
