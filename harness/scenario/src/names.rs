//! Checks the names that a scenario gives to its parts and to variables.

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
