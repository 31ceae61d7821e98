//! MCP on standard input and output, as the registry knows it, and the keys of `[mcp.X]`.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use toml::de::ValueDeserializer;

use super::call::Pattern;
use super::link::{Config, Link};
use super::reply::{Reply, ReplyTable};
use crate::program::{Program, ProgramLink};
use crate::routing::{Source, Template};
use crate::table::{At, Context, Flaw, RouteTable};
use crate::{About, LinkSpec, Protocol, Reach, Server};

pub(crate) struct McpProtocol;

/// An MCP server that a job or a service starts, and talks to on its standard input and output.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Table {
    /// The name of what is started, or of its script.
    program: At<String>,
    /// Only a fault leads to it, so a baseline need not start it.
    optional: Option<bool>,
    /// Operations that are reads, such as "tools/call search".
    harmless: Option<Vec<At<String>>>,
    route: Option<Vec<RouteTable<ReplyTable>>>,
}

impl Table {
    fn read(&self) -> Result<(Program, Config), Flaw> {
        let harmless = self.harmless.iter().flatten();
        let harmless = harmless.map(|text| pattern(text, &[]).map_err(|why| text.flaw(why)));
        let routes = self.route.as_deref().unwrap_or_default();
        let config = Config {
            routes: RouteTable::read_all(routes, pattern, Reply::read)?,
            harmless: harmless.collect::<Result<_, _>>()?,
        };
        Ok((Program::read(&self.program, self.optional)?, config))
    }
}

fn pattern(text: &str, templates: &[&Template]) -> Result<Pattern, String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    if !matches!(words[..], [_] | ["tools/call", _, ..]) {
        return Err(format!(
            "{text:?} is not a method, or `tools/call` and a tool, as in \"tools/call charge\""
        ));
    }
    let mut fields = templates.iter().flat_map(|template| template.fields());
    if fields.any(|(source, _)| source != Source::Body) {
        return Err("a call has only a body, as in {body.params.arguments.order}".to_owned());
    }
    Ok(words.join(" "))
}

impl Protocol for McpProtocol {
    fn about(&self) -> About {
        About::of_programs(
            "mcp",
            "MCP",
            "Stand between this MCP server and the client that starts it",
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
        let names_effects = config.routes.iter().any(|route| route.effect.is_some());
        let start = move |counted| ProgramLink::new(Link::new(config.clone(), counted));
        Ok(LinkSpec {
            program: Some(program),
            names_effects,
            ..LinkSpec::new(Server::Program, start)
        })
    }

    fn is_own_operation(&self, text: &str) -> Option<bool> {
        Some(text.split_whitespace().next() == Some("tools/call"))
    }

    fn example(&self, link: &str, _: &[String]) -> String {
        format!(
            "# With no routes, each call of a tool that is not listed as read-only is an effect.\n\
             # [[mcp.{link}.route]]\n\
             # request = \"tools/call charge\"\n\
             # effect = \"charge {{body.params.arguments.order}}\"\n"
        )
    }
}
