//! Which mutants may go uncaught: the accepted survivors, and the threshold. It is stored with each
//! shard, since only the merged audit shows a stale acceptance or the whole share.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::guard::{Guard, Verdict};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Policy {
    /// How many mutants there are, audited or not.
    pub mutants: usize,
    /// The least percentage of the viable mutants that must be caught.
    pub threshold: Option<f64>,
    /// With `None`, a threshold is all that has to be met.
    pub survivors: Option<Vec<Survivor>>,
}

/// Accepts one mutant.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Survivor {
    /// Without the line and column, which change whenever code is added above.
    pub name: String,
    pub reason: String,
    /// How many mutants have that name, audited or not.
    pub alike: usize,
}

impl Survivor {
    pub fn is_for(&self, mutant: &str) -> bool {
        without_place(mutant).is_some_and(|parts| self.name.split_once(": ") == Some(parts))
    }
}

/// The file and the change, from a name such as `src/pay.rs:12:5: delete ! in retry`.
pub fn without_place(mutant: &str) -> Option<(&str, &str)> {
    let (place, change) = mutant.split_once(": ")?;
    Some((place.rsplitn(3, ':').last()?, change))
}

impl Policy {
    /// Marks the guards that are accepted, and returns what is wrong.
    pub(super) fn apply(&self, guards: &mut [Guard], is_shard: bool) -> Vec<String> {
        let is_whole = guards.len() == self.mutants;
        let share_decides =
            self.threshold.is_some() && self.survivors.is_none() && (is_whole || is_shard);
        for guard in guards.iter_mut() {
            let reason = || "only the share that is caught is judged".to_owned();
            guard.accepted = (share_decides && guard.is_missed()).then(reason);
        }
        let mut objections = Vec::new();
        for survivor in self.survivors.iter().flatten() {
            let mut alike: Vec<&mut Guard> = guards
                .iter_mut()
                .filter(|guard| !guard.untried && survivor.is_for(&guard.name))
                .collect();
            let all_were_tried = alike.len() == survivor.alike;
            alike.retain(|guard| guard.is_missed() && guard.accepted.is_none());
            if let Some(guard) = alike.first_mut() {
                guard.accepted = Some(survivor.reason.clone());
            } else if all_were_tried {
                let why = "No survivor needs this acceptance any more";
                objections.push(format!("{why}: {}", survivor.name));
            }
        }
        let is_finished = is_whole && guards.iter().all(|guard| !guard.untried);
        if let Some((least, share)) = self.threshold.zip(Share::of(&*guards))
            && is_finished
            && share.is_below(least)
        {
            objections.push(format!(
                "{share} were caught, and the threshold is {least}%"
            ));
        }
        objections
    }
}

/// How many of the viable changes were caught. It displays as a percentage, rounded down.
pub(super) struct Share {
    caught: usize,
    viable: usize,
}

impl Share {
    /// `None` if no change is viable.
    pub fn of(guards: &[Guard]) -> Option<Share> {
        let verdicts = || guards.iter().map(|guard| guard.judgement.verdict);
        let caught = verdicts().filter(|it| *it == Verdict::Caught).count();
        let viable = verdicts().filter(|it| *it != Verdict::Invalid).count();
        (viable > 0).then_some(Share { caught, viable })
    }

    fn is_below(&self, percent: f64) -> bool {
        ((100 * self.caught) as f64) < percent * self.viable as f64
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tenths = self.caught * 1000 / self.viable;
        write!(f, "{}.{}%", tenths / 10, tenths % 10)
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Caught, Invalid, Survived, Timeout};
    use super::*;
    use crate::audit::guard::Judgement;

    /// Judges mutants that differ only in their lines. Returns how many are accepted, and how many
    /// objections there are.
    fn judged(policy: &Policy, verdicts: &[Verdict]) -> (usize, usize) {
        let mutant = |(line, verdict): (usize, &Verdict)| {
            let mut guard = serde_json::json!(Judgement::new(*verdict, ""));
            guard["name"] = format!("a.rs:{line}:1: delete !").into();
            guard["change"] = serde_json::json!({"file": "a.rs", "find": "!", "replace": ""});
            guard["command"] = "".into();
            guard["number"] = line.into();
            guard["duration_s"] = 0.into();
            serde_json::from_value(guard).unwrap()
        };
        let mut guards: Vec<Guard> = verdicts.iter().enumerate().map(mutant).collect();
        let objections = policy.apply(&mut guards, false).len();
        let accepted = guards.iter().flat_map(|it| &it.accepted).count();
        (accepted, objections)
    }

    #[test]
    fn an_acceptance_covers_one_mutant_and_is_stale_once_all_of_its_name_are_caught() {
        let survivor = Survivor {
            name: "a.rs: delete !".into(),
            reason: "same".into(),
            alike: 2,
        };
        let policy = Policy {
            mutants: 2,
            threshold: None,
            survivors: Some(vec![survivor]),
        };
        assert_eq!(judged(&policy, &[Timeout, Survived]), (1, 0));
        assert_eq!(judged(&policy, &[Caught]), (0, 0));
        assert_eq!(judged(&policy, &[Caught, Caught]), (0, 1));
    }

    #[test]
    fn a_threshold_alone_decides_a_whole_audit_and_leaves_out_invalid_mutants() {
        let policy = Policy {
            mutants: 3,
            threshold: Some(50.0),
            survivors: None,
        };
        assert_eq!(judged(&policy, &[Caught, Survived, Invalid]), (1, 0));
        assert_eq!(judged(&policy, &[Caught, Survived, Timeout]), (2, 1));
        assert_eq!(judged(&policy, &[Survived]), (0, 0));
    }
}
