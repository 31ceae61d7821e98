//! What a scenario says is secret.

use atmostonce_links::redactor;
use atmostonce_links::table::{At, Flaw};

use crate::names::variable;
use crate::scenario::{Job, Service};

pub(super) fn declared(
    names: Vec<At<String>>,
    jobs: &[Job],
    services: &[Service],
) -> Result<Vec<(String, String)>, Flaw> {
    let mut secrets = Vec::new();
    for name in names {
        let own = jobs
            .iter()
            .map(|job| &job.env)
            .chain(services.iter().map(|service| &service.env));
        let inherited = std::env::var(variable(&name)?).ok();
        let values = own
            .filter_map(|env| env.get(&*name).cloned())
            .chain(inherited)
            .filter(|value| !value.is_empty());
        let before = secrets.len();
        secrets.extend(values.map(|value| (name.to_string(), value)));
        if secrets.len() == before {
            return Err(name.flaw(format!(
                "{} has no value, so it cannot be looked for; set it, or give it in a job's `env`",
                *name
            )));
        }
    }
    // From here on they are hidden in errors too, and in the run's other scenarios.
    redactor().declaring(secrets.iter().map(|(_, value)| value.clone()));
    Ok(secrets)
}

/// Remembers the credentials in the commands, variables and URLs of a scenario or a guards file.
pub fn learn_from_toml(table: &toml::Table) {
    let mut settings = Vec::new();
    for (key, value) in table {
        match value {
            toml::Value::Table(table) => learn_from_toml(table),
            toml::Value::Array(items) => {
                let words: Vec<&str> = items.iter().filter_map(toml::Value::as_str).collect();
                redactor().learn_from_command(&words.join("\0"));
                items
                    .iter()
                    .filter_map(toml::Value::as_table)
                    .for_each(learn_from_toml);
            }
            toml::Value::String(text) => settings.push((key.clone(), text.clone())),
            toml::Value::Integer(number) => settings.push((key.clone(), number.to_string())),
            _ => {}
        }
    }
    redactor().learn_from_settings(&settings);
}
