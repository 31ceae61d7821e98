//! What a simulation tells the audit that runs its test. A test fails for any verdict but `holds`,
//! and only a finding or a case that did not match catches a change.

use std::path::Path;
use std::{fs, io};

use atmostonce_model::{Coverage, Outcome, Verdict};
use serde::{Deserialize, Serialize};

use crate::stored::{self, Error, FORMAT};
use crate::{Replay, ReplayOptions, Simulation, Source};

/// The latest search of one test.
#[derive(Debug, Serialize, Deserialize)]
pub struct Simulated {
    format: u32,
    pub test: String,
    pub ending: Ending,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Held,
    StaleAccept,
    Inconclusive,
    Error,
    /// The shortest finding, or else a case that did not match.
    Found {
        replay: Box<Replay>,
        /// What the check said.
        message: Option<String>,
        /// Whether a search found the plan, and no test named it.
        explored: bool,
    },
}

impl Simulated {
    /// Names the folder that the audit reads these from.
    pub const VARIABLE: &str = "ATMOSTONCE_RESULTS";

    pub fn new(site: Simulation, outcome: &Outcome) -> Simulated {
        let test = site.test.clone();
        let ending = match outcome.verdict() {
            Verdict::Holds => Ending::Held,
            Verdict::Inconclusive => Ending::Inconclusive,
            Verdict::Error => Ending::Error,
            Verdict::Fails => found(site, outcome).unwrap_or(Ending::StaleAccept),
        };
        Simulated {
            format: FORMAT,
            test,
            ending,
        }
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        fs::write(path, serde_json::to_vec(self)?)
    }

    pub fn read(path: &Path) -> Result<Simulated, Error> {
        stored::read(path, "the result of a simulation", 4 * 1024 * 1024)
    }
}

fn found(site: Simulation, outcome: &Outcome) -> Option<Ending> {
    let findings = outcome.findings();
    let news = findings.iter().filter(|it| it.accepted.is_none());
    let finding = news.min_by_key(|finding| finding.trial.plan.depth());
    let mismatched = || outcome.trials.iter().find(|it| !it.mismatches.is_empty());
    let trial = finding.map(|finding| finding.trial).or_else(mismatched)?;
    let replay = Replay::new(
        &outcome.name,
        Source::Simulation(site),
        trial.plan.clone(),
        finding.map(|finding| finding.violation.check),
        ReplayOptions::default(),
    );
    let is_pinned = matches!(outcome.coverage, Coverage::Pinned) || outcome.depth == 0;
    let baseline_fails = outcome.trials.len() == 1;
    Some(Ending::Found {
        replay: Box::new(replay),
        message: finding.map(|finding| finding.violation.message.clone()),
        explored: finding.is_some() && (!is_pinned || baseline_fails),
    })
}
