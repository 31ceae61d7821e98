//! Commands, as the registry knows them, and the keys of `[command.X]`.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toml::de::ValueDeserializer;

use super::link::{Config, Link, answers};
use super::pattern::Pattern;
use super::reply::{Reply, ReplyTable};
use crate::program::{Program, ProgramLink};
use crate::table::{At, Context, Flaw, RouteTable};
use crate::{About, LinkSpec, Protocol, Reach, Server};

pub(crate) struct CommandProtocol;

/// A program that jobs and services start.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Table {
    /// The name of what is started, or of its script.
    program: At<String>,
    /// Run the real program. Without this it is a stub that exits 0.
    run: Option<bool>,
    /// Only a fault leads to it, so a baseline need not start it.
    optional: Option<bool>,
    /// Operations that are reads, such as "git log".
    harmless: Option<Vec<At<String>>>,
    route: Option<Vec<RouteTable<ReplyTable>>>,
}

impl Table {
    fn read(&self) -> Result<(Program, Config), Flaw> {
        let mut program = Program::read(&self.program, self.optional)?;
        let harmless = self.harmless.iter().flatten();
        let harmless = harmless.map(|text| Pattern::parse(text).map_err(|why| text.flaw(why)));
        let config = Config {
            program: program.file_name().to_owned(),
            runs: self.run == Some(true),
            routes: RouteTable::read_all(
                self.route.as_deref().unwrap_or_default(),
                |text, templates| Pattern::of_route(text, program.file_name(), templates),
                Reply::read,
            )?,
            harmless: harmless.collect::<Result<_, _>>()?,
        };
        program.is_partly_stubbed = config.runs && config.routes.iter().any(answers);
        Ok((program, config))
    }
}

impl Protocol for CommandProtocol {
    fn about(&self) -> About {
        About::of_programs(
            "command",
            "Command",
            "Put a stub that exits 0 in the place of this program",
        )
    }

    fn reached_by(&self) -> Reach {
        Reach::Program
    }

    fn schema(&self, generator: &mut SchemaGenerator) -> Schema {
        Table::json_schema(generator)
    }

    fn read(&self, table: ValueDeserializer, _: &Context) -> Result<LinkSpec, Flaw> {
        let (program, config) = Table::deserialize(table)?.read()?;
        let server = if config.runs {
            Server::Program
        } else {
            Server::Stub
        };
        let names_effects = config.routes.iter().any(|route| route.effect.is_some());
        let start = move |_| ProgramLink::new(Link::new(config.clone()));
        Ok(LinkSpec {
            program: Some(program),
            names_effects,
            ..LinkSpec::new(server, start)
        })
    }

    fn example(&self, _: &str, _: &[String]) -> String {
        "# This stub exits 0, and each of its runs is an effect. To run the real program, add the\n\
         # next line, and name its effects with [effects] or a route.\n\
         # run = true\n"
            .to_owned()
    }
}
