//! The values that a statement gets from earlier set-up, and does not show: its schema, and
//! variables.

use std::collections::BTreeMap;

use atmostonce_sql::Token;

use super::kinds::StatementKind;
use super::path::Path;
use crate::core::relay::Values;

/// More variables than this are forgotten.
const MOST_VARIABLES: usize = 1000;

/// What one statement has to do with them.
#[derive(Clone, Debug, Default)]
pub(super) struct ContextUse {
    /// It sets the schema, the role, or a setting of the user's such as `app.tenant`, to these
    /// words.
    scope: Option<(String, Values)>,
    /// Each `@name`.
    variables: Vec<String>,
}

impl ContextUse {
    pub fn of(tokens: &[Token], kind: StatementKind) -> ContextUse {
        let at_signs = tokens.split(|token| *token == Token::Symbol(b'@')).skip(1);
        let variables = at_signs
            .filter_map(Path::read)
            .map(Path::lowercase)
            .collect();
        let scope = setting(tokens)
            .filter(|_| kind == StatementKind::Setup)
            .map(|setting| {
                let mut values = Values::default();
                tokens
                    .iter()
                    .filter_map(|token| token.name())
                    .for_each(|name| values.add(name));
                (setting, values)
            });
        ContextUse { scope, variables }
    }
}

fn setting(tokens: &[Token]) -> Option<String> {
    let is_scope =
        |name: &String| name.contains('.') || ["search_path", "schema", "role"].contains(&&**name);
    let name = match tokens {
        [verb, rest @ ..] if verb.is("set") => {
            let start = rest
                .iter()
                .position(|token| !token.is_in("local session"))?;
            let path = Path::read(&rest[start..])?;
            let dot = if path.schema.is_some() { "." } else { "" };
            format!("{dot}{}", path.lowercase())
        }
        _ => match tokens[tokens.iter().position(|token| token.is("set_config"))?..] {
            [_, _, Token::Value(name), ..] => String::from_utf8_lossy(name).into_owned(),
            _ => return None,
        },
    };
    Some(name).filter(is_scope)
}

#[derive(Default)]
pub(super) struct Context {
    scope: BTreeMap<String, Values>,
    variables: BTreeMap<String, Values>,
}

impl Context {
    /// Takes note of set-up that has these values.
    pub fn set(&mut self, used: &ContextUse, values: &Values) {
        if self.scope.len() + self.variables.len() > MOST_VARIABLES {
            *self = Context::default();
        }
        if let Some((setting, mut words)) = used.scope.clone() {
            words.extend(values);
            self.scope.insert(setting, words);
        }
        self.variables.extend(
            used.variables
                .iter()
                .map(|name| (name.clone(), values.clone())),
        );
    }

    pub fn add_to(&self, values: &mut Values, used: &ContextUse) {
        let variables = used
            .variables
            .iter()
            .filter_map(|name| self.variables.get(name));
        self.scope
            .values()
            .chain(variables)
            .for_each(|each| values.extend(each));
    }
}
