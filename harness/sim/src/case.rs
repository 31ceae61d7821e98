//! Pinned plans.

use atmostonce_model::{self as model, Unreadable};

use crate::Claim;
use crate::scenario::Scenario;

/// A pinned plan, and what is expected at its end. The checks apply too.
#[derive(Debug, Clone)]
pub struct Case {
    name: String,
    faults: Vec<String>,
    effects: Vec<(String, u32)>,
    claims: Vec<(String, Claim)>,
}

impl Case {
    /// A case with no fault yet.
    pub fn new(name: &str) -> Case {
        Case {
            name: name.to_owned(),
            faults: Vec::new(),
            effects: Vec::new(),
            claims: Vec::new(),
        }
    }

    /// Adds a fault: `"drop-reply at api POST /v1/charges #1"`. The case fails if it never fires.
    pub fn fault(mut self, fault: &str) -> Case {
        self.faults.push(fault.to_owned());
        self
    }

    /// Expects an effect to have happened this often.
    pub fn effect(mut self, effect: &str, count: u32) -> Case {
        self.effects.push((effect.to_owned(), count));
        self
    }

    /// Expects this last claim about an effect.
    pub fn claim(mut self, effect: &str, claim: Claim) -> Case {
        self.claims.push((effect.to_owned(), claim));
        self
    }

    pub(crate) fn to_model(&self, scenario: &Scenario) -> Result<model::Case, Unreadable> {
        Ok(model::Case {
            name: self.name.clone(),
            plan: scenario
                .plan(&self.faults)
                .map_err(|error| Unreadable(format!("case {:?}: {error}", self.name)))?,
            effects: self.effects.iter().cloned().collect(),
            claims: self
                .claims
                .iter()
                .map(|(name, claim)| (name.clone(), claim.to_model()))
                .collect(),
        })
    }
}
