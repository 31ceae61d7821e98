//! A trial as a person reads it: its timeline, and what its programs printed.

use std::collections::BTreeMap;

use crate::claimed::exit_claims;
use crate::history::History;
use crate::timeline::timeline;
use crate::{Printed, Rules, Step, Trace, words};

#[derive(Debug, Clone, PartialEq)]
pub struct Story {
    pub steps: Vec<Step>,
    pub output: Vec<Printed>,
}

impl Story {
    pub fn of(trace: &Trace) -> Story {
        Story::shortened(&timeline(trace, BTreeMap::new()), trace)
    }

    /// The story with what each exit code claimed.
    pub(crate) fn judged(history: &History, rules: &Rules) -> Box<Story> {
        let steps = timeline(history.trace, exit_claims(history, rules));
        Box::new(Story::shortened(&steps, history.trace))
    }

    /// A run can have thousands of trials of thousands of points each, so long timelines lose their
    /// quiet parts.
    fn shortened(all: &[Step], trace: &Trace) -> Story {
        const CONTEXT: usize = 20;
        let near_fault = |at: usize| {
            all[at.saturating_sub(CONTEXT)..]
                .iter()
                .take(2 * CONTEXT + 1)
                .any(|step| step.fault)
        };
        let mut steps = Vec::new();
        let mut hidden = 0;
        for (at, step) in all.iter().enumerate() {
            let at_an_end = at < CONTEXT || all.len() - at <= CONTEXT;
            if !at_an_end && (steps.len() >= 10 * CONTEXT || !near_fault(at)) {
                hidden += 1;
                continue;
            }
            if hidden > 0 {
                steps.push(Step {
                    what: format!("... {} ...", words::count(hidden, "more step")),
                    ..Step::default()
                });
            }
            hidden = 0;
            steps.push(step.clone());
        }
        Story {
            steps,
            output: trace.output.clone(),
        }
    }
}
