//! What a scenario says about claims and checks. The baseline and the checks read it beside a
//! trace.

use crate::{Check, Trace, words};

#[derive(Debug, Clone)]
pub struct Rules {
    pub jobs: Vec<String>,
    /// The scenario has `[claims]`, so at least one `done` must match an effect.
    pub claims_given: bool,
    /// The exit codes that claim `done`. Empty if exit codes claim nothing.
    pub done_exit: Vec<i32>,
    pub failed_exit: Vec<i32>,
    /// The limit of each effect that `[effects]` lists.
    pub observed_limit: u32,
    /// The link and the text of `[effects] sql`.
    pub effects_sql: Option<(String, String)>,
    /// Links, and the first words of operations or inferred effects on them that are safe to repeat
    /// or to lose.
    pub harmless: Vec<(String, String)>,
    pub at_least_once: bool,
    pub no_false_unknown: bool,
    pub atomic: Vec<Vec<String>>,
    pub before: Vec<[String; 2]>,
    pub max_attempts: Option<u32>,
    /// The jobs for which failing under a fault is a finding.
    pub must_pass: Vec<String>,
    pub skip: Vec<Check>,
}

impl Default for Rules {
    fn default() -> Rules {
        Rules {
            jobs: Vec::new(),
            claims_given: false,
            done_exit: vec![0],
            failed_exit: Vec::new(),
            observed_limit: 1,
            effects_sql: None,
            harmless: Vec::new(),
            at_least_once: false,
            no_false_unknown: false,
            atomic: Vec::new(),
            before: Vec::new(),
            max_attempts: None,
            must_pass: Vec::new(),
            skip: Vec::new(),
        }
    }
}

impl Rules {
    /// Whether a run with this exit code needs no recovery.
    pub fn is_success(&self, code: i32) -> bool {
        code == 0 || self.done_exit.contains(&code)
    }

    pub(crate) fn exits_claim(&self) -> bool {
        !self.done_exit.is_empty() || !self.failed_exit.is_empty()
    }

    /// Whether an operation or an inferred effect, on a link of this trace, is `harmless`.
    pub(crate) fn is_harmless(&self, trace: &Trace, link: &str, operation: &str) -> bool {
        let change = |operation| trace.change_made_by(link, operation);
        self.harmless
            .iter()
            .any(|(on, first)| on == link && words::starts_with(&change(operation), &change(first)))
    }
}
