//! Checks the names that a scenario gives to its parts and to variables, and expands variables.

use atmostonce_links::table::{At, Flaw};

/// A name goes into points, where spaces and colons have a meaning.
pub(super) fn name(name: &At<String>) -> Result<String, Flaw> {
    if name.is_empty()
        || !name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c))
    {
        return Err(name.flaw(format!(
            "{:?} cannot be a name; use letters, digits, `-` and `_`",
            **name
        )));
    }
    Ok(name.to_string())
}

pub(super) fn variable(name: &At<String>) -> Result<String, Flaw> {
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || "=$/:\0".contains(c)) {
        return Err(name.flaw(format!(
            "{:?} is not the name of a variable; write it bare, as in API_URL",
            **name
        )));
    }
    Ok(name.to_string())
}

/// Puts these variables' values in the place of `$NAME` and `${NAME}`. Any other `$` stays.
pub fn expand(text: &str, variables: &[(String, String)]) -> String {
    let value = |name: &str| {
        variables
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value)
    };
    let mut pieces = text.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let braced = piece
            .strip_prefix('{')
            .and_then(|rest| rest.split_once('}'));
        let (name, rest) = braced.unwrap_or(piece.split_at(end.unwrap_or(piece.len())));
        expanded += &match value(name) {
            Some(value) => format!("{value}{rest}"),
            None => format!("${piece}"),
        };
    }
    expanded
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_known_variables_are_expanded() {
        let variables = [("DIR".to_owned(), "/$DIR".to_owned())];
        let expanded = super::expand("$DIR/a ${DIR}b $DIRS pa$$word ${DIR $", &variables);
        assert_eq!(expanded, "/$DIR/a /$DIRb $DIRS pa$$word ${DIR $");
    }
}
