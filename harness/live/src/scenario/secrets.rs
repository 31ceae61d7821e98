//! What a scenario says is secret.

use atmostonce_links::Redactor;

use super::build::variable;
use super::error::Flaw;
use super::values::At;
use super::{Job, Scenario, Service};

/// The variables that `secrets` lists, and their values.
pub(crate) type Secrets = Vec<(String, String)>;

impl Scenario {
    pub(crate) fn redactor(&self) -> Redactor {
        crate::redactor().declaring(self.secrets.iter().map(|(_, value)| value.clone()))
    }

    /// The harness's own variables that hold this scenario's secrets, or credentials that have been sent.
    pub fn credential_variables(&self) -> Vec<String> {
        let inherited = std::env::vars_os();
        let inherited = inherited.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let needed =
            inherited.filter(|variable| self.secrets.contains(variable) || crate::redactor().was_sent(&variable.1));
        needed.map(|(name, _)| name).collect()
    }
}

pub(super) fn declared(names: Vec<At<String>>, jobs: &[Job], services: &[Service]) -> Result<Secrets, Flaw> {
    let mut secrets = Vec::new();
    for name in names {
        let own = jobs.iter().map(|job| &job.env).chain(services.iter().map(|service| &service.env));
        let inherited = std::env::var(variable(&name)?).ok();
        let values = own.filter_map(|env| env.get(&*name).cloned()).chain(inherited).filter(|value| !value.is_empty());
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
    crate::redactor().declaring(secrets.iter().map(|(_, value)| value.clone()));
    Ok(secrets)
}
