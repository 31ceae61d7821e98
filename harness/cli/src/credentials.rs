//! Commands that are saved, in replay files and by `init`. A variable takes the place of each
//! credential in them.

use std::collections::BTreeSet;
use std::env;

use atmostonce_links::Redactor;
use atmostonce_links::{hide_outcome, redactor};
use atmostonce_report::text::shell_word;
use atmostonce_report::{Record, Source};
use atmostonce_scenario::learn_from_toml;
use toml::{Table, Value};

/// How a saved command says that a variable belongs there: `[redacted $API_KEY]`.
const PLACEHOLDER: &str = "[redacted $";

/// Gives each credential a variable: the one that has it now, or else a new one.
#[derive(Default)]
struct Variables {
    /// Each credential, and its variable.
    chosen: Vec<(String, String)>,
    taken: BTreeSet<String>,
}

impl Variables {
    fn holding(&mut self, secret: &str) -> String {
        if let Some((_, name)) = self.chosen.iter().find(|(known, _)| known == secret) {
            return name.clone();
        }
        let holders = env::vars_os()
            .filter(|(_, value)| value == secret)
            .filter_map(|(name, _)| name.into_string().ok());
        // `USER` may be `root` by chance.
        let holders = holders.filter(|name| {
            is_variable(name) && (Redactor::is_credential(name) || secret.len() >= 8)
        });
        let mut new = (1..).map(|number| format!("ATMOSTONCE_SECRET_{number}"));
        let name = holders
            .min()
            .or_else(|| new.find(|name| !self.taken.contains(name)))
            .unwrap_or_default();
        self.taken.insert(name.clone());
        self.chosen.push((secret.to_owned(), name.clone()));
        name
    }
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The record with no credential in it, by all that is known so far.
pub fn hide_record(mut record: Record) -> Record {
    if let Source::Text(text) = &mut record.source {
        *text = hide_scenario(text);
        record
            .variables
            .extend(placeholders(text).map(|(_, name)| name.to_owned()));
    }
    record.variables.sort();
    record.variables.dedup();
    Record {
        outcome: hide_outcome(record.outcome),
        ..record
    }
}

/// A scenario's text with placeholders for its credentials, and no comments.
pub fn hide_scenario(text: &str) -> String {
    let Ok(mut table) = text.parse::<Table>() else {
        return redactor().text(text);
    };
    learn_from_toml(&table);
    let taken = placeholders(text)
        .map(|(_, name)| name.to_owned())
        .collect();
    let mut variables = Variables {
        taken,
        ..Variables::default()
    };
    rewrite(&mut table, &mut |text| {
        redactor().replace(text, |secret| {
            format!("{PLACEHOLDER}{}]", variables.holding(secret))
        })
    });
    table.to_string()
}

/// A saved scenario with the variables' values in it, and the variables that are not set. Those get
/// made-up values, which a stub takes as well as any.
pub fn fill_scenario(text: &str) -> (String, Vec<String>) {
    let Ok(mut table) = text.parse::<Table>() else {
        return (text.to_owned(), Vec::new());
    };
    let mut unset: Vec<String> = Vec::new();
    let mut value_of = |name: &str| {
        let value = value(name).unwrap_or_else(|| {
            if !unset.iter().any(|known| known == name) {
                unset.push(name.to_owned());
            }
            format!("made-up-{}", name.to_lowercase())
        });
        redactor().learn_from_setting("secret", &value);
        value
    };
    rewrite(&mut table, &mut |text| {
        placeholders(text).fold(text.to_owned(), |filled, (mark, name)| {
            filled.replace(mark, &value_of(name))
        })
    });
    (table.to_string(), unset)
}

/// A CI job gets an empty variable for a secret that it may not see.
pub fn value(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|value| !value.is_empty())
}

/// Each placeholder, and its variable.
fn placeholders(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let marks = Redactor::marks(text).map(|at| &text[at]);
    marks.filter_map(|mark| Some((mark, mark.strip_prefix(PLACEHOLDER)?.strip_suffix(']')?)))
}

/// Changes every string. A list of words is given whole, with NULs between them, so that a flag has
/// its value.
fn rewrite(table: &mut Table, change: &mut dyn FnMut(&str) -> String) {
    for (_, value) in table.iter_mut() {
        match value {
            Value::String(text) => *text = change(text),
            Value::Table(table) => rewrite(table, change),
            Value::Array(items) => {
                match items.iter().map(Value::as_str).collect::<Option<Vec<_>>>() {
                    Some(words) if !words.is_empty() => {
                        *items = change(&words.join("\0"))
                            .split('\0')
                            .map(Value::from)
                            .collect()
                    }
                    _ => items
                        .iter_mut()
                        .filter_map(Value::as_table_mut)
                        .for_each(|table| rewrite(table, change)),
                }
            }
            _ => {}
        }
    }
}

/// A command that takes this one's credentials from variables, and those variables. `None` if it
/// has no credential.
pub fn from_variables(command: &[String]) -> Option<(Vec<String>, Vec<String>)> {
    let words = command.join("\0");
    redactor().learn_from_command(&words);
    let quoted = |text: &str| {
        let words = text.split('\0').map(|word| {
            if word.is_empty() {
                "''".to_owned()
            } else {
                shell_word(word)
            }
        });
        words.collect::<Vec<_>>().join(" ")
    };
    let mut variables = Variables::default();
    let mut script = "exec ".to_owned();
    let mut done = 0;
    for secret in redactor().find(&words) {
        script += &quoted(&words[done..secret.start]);
        done = secret.end;
        script += &format!("\"${{{}:?}}\"", variables.holding(&words[secret]));
    }
    script += &quoted(&words[done..]);
    (done > 0).then(|| {
        (
            vec!["sh".to_owned(), "-c".to_owned(), script],
            variables.taken.into_iter().collect(),
        )
    })
}
