//! Takes credentials out of an outcome.
//!
//! Trials are judged by their real names, so that hiding changes no verdict. It comes last, when
//! every trial has shown what it can. `revealing` is the way back, for a plan that was copied from
//! a report.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::sync::LazyLock;

use atmostonce_model::{Baseline, Fault, Outcome, Plan, Point, Problem, Trial};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Redactor;

/// The fields of an outcome that hold the harness's own words, or that are hidden part by part.
const NOT_TEXT: [&str; 9] = [
    "verdict",
    "check",
    "coverage",
    "stop",
    "kinds",
    "shard",
    "plan",
    "shrunk_to",
    "faults",
];

const CLAIMS: [&str; 3] = ["done", "failed", "unknown"];

/// All that this process knows to be a credential: from its environment, its scenarios and their
/// trials.
pub fn redactor() -> &'static Redactor {
    static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| {
        let redactor = Redactor::default();
        let text = |text: OsString| text.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        redactor.learn_from_settings(&Vec::from_iter(variables));
        redactor
    });
    &REDACTOR
}

/// A mark of its own for each credential in the names of points and effects, so that two names stay
/// two. They are numbered as they come: a hash would let a reader try passwords.
pub struct Marks(HashMap<String, String>);

impl Marks {
    pub fn of(baseline: &Baseline) -> Marks {
        Marks::of_names(names_in(baseline).iter().map(String::as_str))
    }

    pub(super) fn of_names<'a>(names: impl Iterator<Item = &'a str>) -> Marks {
        let mut seen = HashSet::new();
        let names: Vec<&str> = names.filter(|name| seen.insert(*name)).collect();
        names
            .iter()
            .for_each(|name| redactor().learn_from_output(name));
        let taken: HashSet<&str> = names
            .iter()
            .flat_map(|name| Redactor::marks(name).map(|at| &name[at]))
            .collect();
        let mut free = (1..)
            .map(Redactor::mark)
            .filter(|mark| !taken.contains(mark.as_str()));
        let mut marks = HashMap::new();
        for secret in names
            .iter()
            .flat_map(|name| redactor().find(name).into_iter().map(|at| &name[at]))
        {
            marks
                .entry(secret.to_owned())
                .or_insert_with(|| free.next().unwrap_or_default());
        }
        Marks(marks)
    }

    pub fn hide(&self, text: &str) -> String {
        redactor().replace(text, |secret| {
            self.0
                .get(secret)
                .cloned()
                .unwrap_or_else(|| Redactor::mark(1))
        })
    }

    /// The text with the credentials in place of their marks.
    pub(super) fn reveal(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (secret, mark)| {
            text.replace(mark, secret)
        })
    }
}

/// In the order in which an outcome has them.
pub(super) fn names_in(baseline: &Baseline) -> Vec<String> {
    let operations = baseline.points().into_iter().map(|point| point.operation);
    operations
        .chain(baseline.effects().keys().cloned())
        .collect()
}

/// The outcome with no credential in any of its text.
pub fn hide_outcome(mut outcome: Outcome) -> Outcome {
    let operations = outcome.points.iter().map(|point| point.operation.as_str());
    let marks = Marks::of_names(operations.chain(outcome.trials.iter().flat_map(names_of)));
    let mut hider = Hider {
        marks,
        done: HashMap::new(),
    };
    if hider.outcome(&mut outcome).is_err() {
        let problem =
            Problem::new("a credential could not be taken out of the report; please report this");
        let bare = Outcome {
            points: Vec::new(),
            trials: Vec::new(),
            notes: Vec::new(),
            ..outcome
        };
        return Outcome {
            problem: Some(problem),
            ..bare
        };
    }
    outcome
}

fn names_of(trial: &Trial) -> impl Iterator<Item = &str> {
    let effects = trial.effects.iter().map(|(name, _)| name);
    let claims = trial.claims.iter().map(|(name, _)| name);
    let points = trial
        .plan
        .faults()
        .flat_map(|fault| [&fault.at].into_iter().chain(&fault.until));
    effects
        .chain(claims)
        .chain(points.map(|point| &point.operation))
        .map(String::as_str)
}

struct Hider {
    marks: Marks,
    /// Trials repeat one another's text.
    done: HashMap<String, String>,
}

impl Hider {
    fn outcome(&mut self, outcome: &mut Outcome) -> serde_json::Result<()> {
        // These can be many, so they are not copied all at once.
        let mut trials = std::mem::take(&mut outcome.trials);
        let points = std::mem::take(&mut outcome.points);
        self.all_text(outcome)?;
        for trial in &mut trials {
            self.all_text(trial)?;
            trial.plan = self.plan(&trial.plan);
            trial.shrunk_to = trial.shrunk_to.as_ref().map(|plan| self.plan(plan));
        }
        for glob in outcome
            .accepts
            .iter_mut()
            .filter_map(|accept| accept.faults.as_mut())
        {
            *glob = glob
                .split('*')
                .map(|part| self.text(part))
                .collect::<Vec<_>>()
                .join("*");
        }
        outcome.trials = trials;
        outcome.points = points.iter().map(|point| self.point(point)).collect();
        Ok(())
    }

    /// Goes through what is stored, so that a field cannot be forgotten.
    fn all_text<T: Serialize + DeserializeOwned>(
        &mut self,
        part: &mut T,
    ) -> serde_json::Result<()> {
        let mut stored = serde_json::to_value(&*part)?;
        if self.value(&mut stored) {
            *part = serde_json::from_value(stored)?;
        }
        Ok(())
    }

    /// Returns whether anything was hidden.
    fn value(&mut self, value: &mut Value) -> bool {
        let parts: Vec<&mut Value> = match value {
            Value::String(text) if !CLAIMS.contains(&text.as_str()) => {
                let hidden = self.text(text);
                return std::mem::replace(text, hidden) != *text;
            }
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields
                .iter_mut()
                .filter(|(key, _)| !NOT_TEXT.contains(&key.as_str()))
                .map(|(_, part)| part)
                .collect(),
            _ => Vec::new(),
        };
        parts
            .into_iter()
            .map(|part| usize::from(self.value(part)))
            .sum::<usize>()
            > 0
    }

    fn plan(&mut self, plan: &Plan) -> Plan {
        let hide = |fault: &Fault| {
            let until = fault.until.as_ref().map(|until| self.point(until));
            Fault {
                at: self.point(&fault.at),
                until,
                ..fault.clone()
            }
        };
        let hidden: Plan = plan.faults().map(hide).collect();
        // The original shares its faults with other plans.
        if hidden == *plan {
            plan.clone()
        } else {
            hidden
        }
    }

    fn point(&mut self, point: &Point) -> Point {
        Point {
            operation: self.text(&point.operation),
            ..point.clone()
        }
    }

    fn text(&mut self, text: &str) -> String {
        const MOST_REMEMBERED: usize = 4096;
        if let Some(hidden) = self.done.get(text) {
            return hidden.clone();
        }
        if self.done.len() == MOST_REMEMBERED {
            self.done.clear();
        }
        let hidden = self.marks.hide(text);
        self.done.insert(text.to_owned(), hidden.clone());
        hidden
    }
}
