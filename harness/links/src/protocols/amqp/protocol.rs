//! AMQP, as the registry knows it.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toml::de::ValueDeserializer;

use super::login;
use super::pattern::Pattern;
use super::table::Amqp;
use crate::table::{Context, Flaw};
use crate::{About, LinkSpec, Opening, Protocol, Recognition};

pub(crate) struct AmqpProtocol;

impl Protocol for AmqpProtocol {
    fn about(&self) -> About {
        About {
            table: "amqp",
            title: "AMQP",
            flag_help: "Put the URL of an empty RabbitMQ in this variable",
            scheme: "amqp",
            takes_sql: false,
            recognition: Recognition {
                ports: &[5672, 5671],
                opening: Opening::ClientAtOnce,
                alpn: &[],
                proxies: false,
                first_bytes: login::recognise,
            },
        }
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        Amqp::json_schema(generator)
    }

    fn read(&self, table: ValueDeserializer, context: &Context) -> Result<LinkSpec, Flaw> {
        Amqp::deserialize(table)?.link(context)
    }

    /// It claims none for itself alone, since Redis has a `PUBLISH` and SQL a `COMMIT`.
    fn is_own_operation(&self, text: &str) -> Option<bool> {
        text.parse::<Pattern>().is_err().then_some(false)
    }
}
