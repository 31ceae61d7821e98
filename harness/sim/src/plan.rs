//! A plan as a test writes it, and as outcomes and replay files give it back.

/// The faults of one trial, and its seed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    faults: Vec<String>,
    seed: u64,
}

impl Plan {
    /// A plan under the seed 0: `Plan::new(["drop-reply at api POST /v1/charges #1"])`.
    pub fn new(faults: impl IntoIterator<Item: Into<String>>) -> Plan {
        Plan {
            faults: faults.into_iter().map(Into::into).collect(),
            seed: 0,
        }
    }

    /// The same faults under another seed.
    pub fn with_seed(self, seed: u64) -> Plan {
        Plan { seed, ..self }
    }

    /// The faults, in order.
    pub fn faults(&self) -> &[String] {
        &self.faults
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }
}
