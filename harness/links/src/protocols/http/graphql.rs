//! Which operation a GraphQL document runs. The only module that uses graphql-parser.

use graphql_parser::query::{
    Definition, Field, OperationDefinition, Selection, SelectionSet, Value, parse_query,
};

use crate::core::routing::is_key_field;

pub(super) const MUTATION: &str = "mutation";

/// Fragments may name one another in a circle.
const DEEPEST: usize = 16;

pub(super) struct Operation {
    pub kind: &'static str,
    /// Its own, or else that of its first field.
    pub name: String,
    /// The idempotency key among the arguments of its first field.
    pub key: Option<String>,
}

/// `None` if the text is not GraphQL, or does not say which of its operations is meant.
pub(super) fn operation(text: &str, wanted: Option<&str>) -> Option<Operation> {
    let document = parse_query::<&str>(text).ok()?;
    let mut operations: Vec<_> = document.definitions.iter().filter_map(parts).collect();
    if operations.len() > 1 {
        operations.retain(|(_, name, _)| *name == wanted);
    }
    let [(kind, name, selections)] = operations[..] else {
        return None;
    };
    let field = first_field(selections, &document.definitions)?;
    let key = field
        .arguments
        .iter()
        .find_map(|(name, value)| key_in(name, value));
    Some(Operation {
        kind,
        name: name.unwrap_or(field.name).to_owned(),
        key,
    })
}

/// A key is an argument, or a field of one.
fn key_in<'a>(name: &str, value: &Value<'a, &'a str>) -> Option<String> {
    let as_key = |name: &str, value: &Value<'a, &'a str>| match value {
        Value::String(text) if is_key_field(name) => Some(text.clone()),
        _ => None,
    };
    match value {
        Value::Object(fields) => fields.iter().find_map(|(name, value)| as_key(name, value)),
        _ => as_key(name, value),
    }
}

type Selections<'a> = SelectionSet<'a, &'a str>;

fn parts<'d, 'a>(
    definition: &'d Definition<'a, &'a str>,
) -> Option<(&'static str, Option<&'a str>, &'d Selections<'a>)> {
    let Definition::Operation(operation) = definition else {
        return None;
    };
    Some(match operation {
        OperationDefinition::SelectionSet(selections) => ("query", None, selections),
        OperationDefinition::Query(query) => ("query", query.name, &query.selection_set),
        OperationDefinition::Mutation(mutation) => {
            (MUTATION, mutation.name, &mutation.selection_set)
        }
        OperationDefinition::Subscription(stream) => {
            ("subscription", stream.name, &stream.selection_set)
        }
    })
}

fn first_field<'d, 'a>(
    mut selections: &'d Selections<'a>,
    all: &'d [Definition<'a, &'a str>],
) -> Option<&'d Field<'a, &'a str>> {
    for _ in 0..DEEPEST {
        selections = match selections.items.first()? {
            Selection::Field(field) => return Some(field),
            Selection::InlineFragment(fragment) => &fragment.selection_set,
            Selection::FragmentSpread(spread) => {
                all.iter().find_map(|definition| match definition {
                    Definition::Fragment(fragment) if fragment.name == spread.fragment_name => {
                        Some(&fragment.selection_set)
                    }
                    _ => None,
                })?
            }
        };
    }
    None
}
