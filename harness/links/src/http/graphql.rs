//! Which operation a GraphQL document runs. The only module that uses graphql-parser.

use graphql_parser::query::{Definition, OperationDefinition, Selection, SelectionSet, parse_query};

pub(super) const MUTATION: &str = "mutation";

/// Fragments may name one another in a circle.
const DEEPEST: usize = 16;

pub(super) struct Operation {
    pub kind: &'static str,
    /// Its own, or else that of its first field.
    pub name: String,
}

/// `None` if the text is not GraphQL, or does not say which of its operations is meant.
pub(super) fn operation(text: &str, wanted: Option<&str>) -> Option<Operation> {
    let document = parse_query::<&str>(text).ok()?;
    let mut operations: Vec<_> = document.definitions.iter().filter_map(parts).collect();
    if operations.len() > 1 {
        operations.retain(|(_, name, _)| *name == wanted);
    }
    let [(kind, name, selections)] = operations[..] else { return None };
    let name = name.or_else(|| first_field(selections, &document.definitions))?;
    Some(Operation { kind, name: name.to_owned() })
}

type Selections<'a> = SelectionSet<'a, &'a str>;

fn parts<'d, 'a>(
    definition: &'d Definition<'a, &'a str>,
) -> Option<(&'static str, Option<&'a str>, &'d Selections<'a>)> {
    let Definition::Operation(operation) = definition else { return None };
    Some(match operation {
        OperationDefinition::SelectionSet(selections) => ("query", None, selections),
        OperationDefinition::Query(query) => ("query", query.name, &query.selection_set),
        OperationDefinition::Mutation(mutation) => (MUTATION, mutation.name, &mutation.selection_set),
        OperationDefinition::Subscription(stream) => ("subscription", stream.name, &stream.selection_set),
    })
}

fn first_field<'d, 'a>(mut selections: &'d Selections<'a>, all: &'d [Definition<'a, &'a str>]) -> Option<&'a str> {
    for _ in 0..DEEPEST {
        selections = match selections.items.first()? {
            Selection::Field(field) => return Some(field.name),
            Selection::InlineFragment(fragment) => &fragment.selection_set,
            Selection::FragmentSpread(spread) => all.iter().find_map(|definition| match definition {
                Definition::Fragment(fragment) if fragment.name == spread.fragment_name => {
                    Some(&fragment.selection_set)
                }
                _ => None,
            })?,
        };
    }
    None
}
