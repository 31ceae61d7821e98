//! Takes credentials out of an outcome.
//!
//! Trials are judged by their real names, so that hiding changes no verdict. It comes last, when
//! every trial has shown what it can. `revealing` is the way back, for a plan that was copied from
//! a report.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::sync::LazyLock;

use atmostonce_model::{
    Accept, Baseline, Fault, Outcome, Plan, Point, Printed, Problem, Step, Story, Trial, Violation,
};

use super::Redactor;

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
        let mut taken = HashSet::new();
        for name in &names {
            redactor().learn_from_output(name);
            taken.extend(Redactor::marks(name).map(|at| &name[at]));
        }
        let all = (1..).map(Redactor::mark);
        let mut free = all.filter(|mark| !taken.contains(mark.as_str()));
        let mut marks = HashMap::new();
        for name in names {
            for at in redactor().find(name) {
                let mark = marks.entry(name[at].to_owned());
                mark.or_insert_with(|| free.next().unwrap_or_default());
            }
        }
        Marks(marks)
    }

    pub fn hide(&self, text: &str) -> String {
        let mark = |secret: &str| self.0.get(secret).cloned().unwrap_or(Redactor::mark(1));
        redactor().replace(text, mark)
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
    let done = HashMap::new();
    Hider { marks, done }.outcome(&mut outcome);
    outcome
}

fn names_of(trial: &Trial) -> impl Iterator<Item = &str> {
    let effects = trial.effects.iter().map(|(name, _)| name);
    let claims = trial.claims.iter().map(|(name, _)| name);
    let faults = trial.plan.faults();
    let points = faults.flat_map(|fault| [&fault.at].into_iter().chain(&fault.until));
    let operations = points.map(|point| &point.operation);
    effects.chain(claims).chain(operations).map(String::as_str)
}

/// It takes each part apart with no `..`, so that a new field cannot be forgotten.
struct Hider {
    marks: Marks,
    /// Trials repeat one another's text.
    done: HashMap<String, String>,
}

impl Hider {
    fn outcome(&mut self, outcome: &mut Outcome) {
        let Outcome {
            name,
            accepts,
            points,
            trials,
            problem,
            notes,
            unjudged,
            depth: _,
            coverage: _,
            kinds: _,
            shard: _,
            stop: _,
            untried: _,
            seconds: _,
        } = outcome;
        self.texts([name].into_iter().chain(notes).chain(unjudged));
        for Accept {
            reason,
            faults,
            check: _,
        } in accepts
        {
            self.texts([reason]);
            if let Some(glob) = faults {
                *glob = Vec::from_iter(glob.split('*').map(|part| self.text(part))).join("*");
            }
        }
        if let Some(Problem {
            message,
            notes,
            story,
            inconclusive: _,
            unfit: _,
        }) = problem
        {
            self.texts(notes.iter_mut().chain([message]));
            story.iter_mut().for_each(|story| self.story(story));
        }
        trials.iter_mut().for_each(|trial| self.trial(trial));
        *points = points.iter().map(|point| self.point(point)).collect();
    }

    fn trial(&mut self, trial: &mut Trial) {
        let Trial {
            plan,
            effects,
            claims,
            violations,
            mismatches,
            error,
            doubt,
            notes,
            shrunk_to,
            failed_actions,
            story,
            rank: _,
            verdict: _,
            confirmed: _,
            pruned: _,
            equivalents: _,
            omitted: _,
            abridged: _,
            seconds: _,
        } = trial;
        *plan = self.plan(plan);
        *shrunk_to = shrunk_to.as_ref().map(|plan| self.plan(plan));
        self.texts(effects.iter_mut().map(|(name, _)| name));
        self.texts(claims.iter_mut().map(|(name, _)| name));
        self.texts(notes.iter_mut().chain(error).chain(doubt));
        for (name, said) in mismatches.iter_mut().chain(failed_actions) {
            self.texts([name, said]);
        }
        for Violation {
            effect,
            message,
            hints,
            check: _,
        } in violations
        {
            self.texts(hints.iter_mut().chain(effect).chain([message]));
        }
        story.iter_mut().for_each(|story| self.story(story));
    }

    fn story(&mut self, Story { steps, output }: &mut Story) {
        for Step {
            process,
            link,
            what,
            result,
            fault: _,
        } in steps
        {
            self.texts([process, what, result].into_iter().chain(link));
        }
        for Printed { source, text } in output {
            self.texts([source, text]);
        }
    }

    fn texts<'a>(&mut self, texts: impl IntoIterator<Item = &'a mut String>) {
        for text in texts {
            *text = self.text(text);
        }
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
