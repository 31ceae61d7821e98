//! Pinned plans.

use atmostonce_model::{self as model, Fault, Unreadable};

use crate::Claim;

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

    pub(crate) fn to_model(&self, actions: &[String]) -> Result<model::Case, Unreadable> {
        let faults = self.faults.iter().map(|text| Fault::parse(text, actions));
        let plan = faults.collect::<Result<_, _>>();
        let claim = |(name, claim): &(String, Claim)| (name.clone(), claim.to_model());
        Ok(model::Case {
            name: self.name.clone(),
            plan: plan.map_err(|error| Unreadable(format!("case {:?}: {error}", self.name)))?,
            effects: self.effects.iter().cloned().collect(),
            claims: self.claims.iter().map(claim).collect(),
        })
    }
}
