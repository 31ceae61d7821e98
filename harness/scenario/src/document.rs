//! Parts a scenario's text: each link's table goes to its protocol, and the rest is a [`File`]. The
//! JSON Schema is put together from the same parts.

use atmostonce_links::table::{At, Flaw};
use atmostonce_links::{Protocol, Reach, Registry};
use atmostonce_model::words;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Value, json};
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer, ValueDeserializer};

use crate::syntax::{Address, File};

/// A JSON Schema for scenario files.
pub fn json_schema(registry: &Registry) -> Value {
    let mut generator = SchemaGenerator::default();
    let mut tables = Vec::new();
    for protocol in &registry.0 {
        tables.push((
            protocol.about().table,
            link_schema(*protocol, &mut generator),
        ));
    }
    let mut schema = generator.into_root_schema_for::<File>().to_value();
    for (key, table) in tables {
        schema["properties"][key] = json!({ "additionalProperties": table, "type": "object" });
    }
    schema
}

/// A protocol's own keys, and those of every link.
fn link_schema(protocol: &dyn Protocol, generator: &mut SchemaGenerator) -> Value {
    let mut schema = protocol.schema(generator).to_value();
    let shared = Address::json_schema(generator).to_value();
    let mut keys = keys_of(&shared);
    if protocol.reached_by() == Reach::Program {
        keys.retain(|key| !["env", "host"].contains(key));
    }
    for key in keys {
        schema["properties"][key] = shared["properties"][key].clone();
    }
    schema
}

fn keys_of(schema: &Value) -> Vec<&str> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(|(key, _)| key.as_str()).collect()
}

/// Serde would offer only the keys of the part that it reads.
fn refuse_unknown_keys(table: &DeTable, schema: &Value) -> Result<(), Flaw> {
    let known = keys_of(schema);
    let Some(key) = table.keys().find(|key| !known.contains(&&**key.get_ref())) else {
        return Ok(());
    };
    let advice = words::suggest(key.get_ref(), &known);
    Err(At::from(key.clone()).flaw(format!("unknown key `{key}`; {advice}")))
}

/// One `[TABLE.NAME]` that its protocol has yet to read.
pub(super) struct LinkTable<'a> {
    pub protocol: &'static dyn Protocol,
    pub name: At<String>,
    pub address: Address,
    pub keys: ValueDeserializer<'a>,
}

pub(super) fn parse<'a>(
    text: &'a str,
    registry: &Registry,
) -> Result<(File, Vec<LinkTable<'a>>), Flaw> {
    let mut top = DeTable::parse(text)?;
    let schema = json_schema(registry);
    refuse_unknown_keys(top.get_ref(), &schema)?;
    let mut links = Vec::new();
    for &protocol in &registry.0 {
        let key = protocol.about().table;
        let Some(tables) = top.get_mut().remove(key) else {
            continue;
        };
        for (name, keys) in table_of(&tables, key)? {
            let mut own = table_of(&keys, key)?;
            refuse_unknown_keys(&own, &schema["properties"][key]["additionalProperties"])?;
            let address = Address::deserialize(ValueDeserializer::from(keys.clone()))?;
            own.remove("env");
            own.remove("host");
            own.remove("faults");
            links.push(LinkTable {
                protocol,
                name: Spanned::new(name.span(), name.into_inner().into_owned()).into(),
                address,
                keys: Spanned::new(keys.span(), DeValue::Table(own)).into(),
            });
        }
    }
    Ok((File::deserialize(Deserializer::from(top))?, links))
}

fn table_of<'a>(value: &Spanned<DeValue<'a>>, kind: &str) -> Result<DeTable<'a>, Flaw> {
    let why = format!("expected a table of its own, as in [{kind}.NAME]");
    let table = value.get_ref().as_table().cloned();
    table.ok_or_else(|| At::from(value.clone()).flaw(why))
}
