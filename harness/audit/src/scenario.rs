//! Runs a scenario of the copy until it notices something.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use atmostonce_links::{hide_outcome, reveal, reveal_plan};
use atmostonce_live::Live;
use atmostonce_model::{
    self as model, Baseline, Outcome, Plan, Search, Settings, Stop, Trace, Trial, World,
};
use atmostonce_report::audit::{Catcher, Judgement, Verdict};
use atmostonce_report::{Replay, Source};
use atmostonce_scenario::Loader;

use crate::command::{STOPPED, overran};
use crate::context::Context;

/// What a scenario is run for.
#[derive(Clone, Copy)]
pub enum Task<'a> {
    /// The copy is unchanged, and must hold just as it would for `run`.
    Prove,
    /// With the digest of the scenario that caught this change last time, and the plan.
    Search(Option<&'a (String, Plan)>),
    /// Only what gave this catch is run, so that no other failure can pass for its repeat.
    Repeat(&'a Judgement),
}

/// `path` is from the root. `Survived` means that the scenario holds. A proof has no `limit`.
pub fn judge(context: &Context, path: &Path, task: Task, limit: Duration) -> Judgement {
    let name = path.to_string_lossy().into_owned();
    let copy = &context.copy;
    let mut scenario = match Loader::new(context.options.allow_remote).file(&copy.dir.join(path)) {
        Ok(scenario) => scenario,
        Err(why) => return Judgement::new(Verdict::Invalid, copy.without_path(&why.to_string())),
    };
    let frontend = context.options.frontend;
    let options = frontend.choose_timing(&mut scenario);
    let digest = scenario.digest.clone();
    let mut settings = scenario.settings.clone();
    settings.fail_fast = true;
    settings.keep_stories = false;
    let mut meter = frontend.progress();
    let until = Instant::now() + limit;
    let mut judgement = match Live::prepare(&context.session, scenario.clone(), &mut *meter) {
        Err(outcome) => unnoticed(&hide_outcome(*outcome)),
        Ok((mut live, baseline)) => {
            let plan = match task {
                // This scenario explores that plan only so long as it is the same.
                Task::Search(Some((then, plan))) if *then == digest => Some(plan),
                Task::Repeat(catch) => Some(&catch.faults),
                _ => None,
            };
            let plan = plan.map(|plan| reveal_plan(&mut live, &baseline, plan));
            let settings = reveal(&mut live, &baseline, &settings);
            let mut world = Limited {
                live,
                until,
                overran: false,
            };
            let judgement = match (task, plan) {
                (Task::Prove, _) => unchanged(&explore(&mut world.live, &baseline, &settings)),
                (Task::Repeat(catch), Some(plan)) => {
                    let outcome = match catch.caught_by {
                        Some(Catcher::Case) => run_cases(&mut world, &baseline, &settings),
                        _ => run_plan(&mut world, &baseline, &settings, plan),
                    };
                    noticed(&outcome, Catcher::Exploration).unwrap_or_else(|| unnoticed(&outcome))
                }
                (_, plan) => changed(&mut world, &baseline, &settings, plan),
            };
            if world.overran && judgement.verdict != Verdict::Caught {
                Judgement::new(Verdict::Timeout, overran(limit))
            } else {
                judgement
            }
        }
    };
    if judgement.verdict == Verdict::Survived {
        judgement.missed_by = vec![name];
        return judgement;
    }
    if judgement.verdict == Verdict::Caught {
        let source = context.root.join(path);
        let source = Source::File(source.strip_prefix(".").unwrap_or(&source).to_owned());
        let check = judgement.check.as_ref().and_then(|it| it.parse().ok());
        let faults = judgement.faults.clone();
        let mut replay = Replay::new(&settings.name, source, faults, check, options);
        replay.variables = scenario.credential_variables();
        judgement.trial = Some(replay);
    }
    for printed in judgement.story.iter_mut().flat_map(|it| &mut it.output) {
        printed.text = copy.without_path(&printed.text);
    }
    judgement.message = copy.without_path(&judgement.message);
    judgement.witness = Some(name);
    judgement.scenario_digest = Some(digest);
    judgement
}

fn explore(world: &mut dyn World, baseline: &Baseline, settings: &Settings) -> Outcome {
    hide_outcome(model::explore(world, baseline, settings))
}

fn run_plan(world: &mut dyn World, baseline: &Baseline, usual: &Settings, plan: Plan) -> Outcome {
    let mut settings = usual.clone();
    settings.search = Search::Pinned(plan);
    settings.cases.clear();
    explore(world, baseline, &settings)
}

fn run_cases(world: &mut dyn World, baseline: &Baseline, settings: &Settings) -> Outcome {
    let mut settings = settings.clone();
    settings.depth = 0;
    explore(world, baseline, &settings)
}

fn unchanged(outcome: &Outcome) -> Judgement {
    let why = "no finding needs one of its accepts any more";
    let stale = || Judgement::new(Verdict::Invalid, why);
    noticed(outcome, Catcher::Exploration)
        .or((!outcome.stale_accepts().is_empty()).then(stale))
        .unwrap_or_else(|| unnoticed(outcome))
}

/// Exploration comes before the cases, so that the report can say whether it is enough by itself.
fn changed(
    world: &mut dyn World,
    baseline: &Baseline,
    settings: &Settings,
    last_time: Option<Plan>,
) -> Judgement {
    let again = last_time.map(|plan| run_plan(world, baseline, settings, plan));
    if let Some(caught) = again.and_then(|outcome| noticed(&outcome, Catcher::Exploration)) {
        return caught;
    }
    let mut exploring = settings.clone();
    exploring.cases.clear();
    let explored = explore(world, baseline, &exploring);
    if let Some(caught) = noticed(&explored, Catcher::Exploration) {
        return caught;
    }
    if settings.cases.is_empty() {
        return unnoticed(&explored);
    }
    let cases = run_cases(world, baseline, settings);
    if let Some(caught) = noticed(&cases, Catcher::Case) {
        return caught;
    }
    // With cases to run, it is no error that exploration has no fault to try.
    if explored.problem.is_some() {
        return unnoticed(&cases);
    }
    std::cmp::max_by_key(unnoticed(&explored), unnoticed(&cases), |each| each.verdict)
}

/// A finding that is accepted is no news, and nor is an accept that is no longer needed.
fn noticed(outcome: &Outcome, by: Catcher) -> Option<Judgement> {
    let caught = |trial: &Trial, by, check: String, message: String| Judgement {
        caught_by: Some(by),
        check: Some(check),
        faults: trial.plan.clone(),
        story: trial.story.as_deref().cloned(),
        ..Judgement::new(Verdict::Caught, message)
    };
    let findings = outcome.findings();
    if let Some(finding) = findings.iter().find(|finding| finding.accepted.is_none()) {
        let mut message = finding.violation.message.clone();
        if finding.trial.confirmed == Some(false) {
            message += " (it did not repeat on its own)";
        }
        let check = finding.violation.check.to_string();
        return Some(caught(finding.trial, by, check, message));
    }
    let trial = outcome.trials.iter().find(|it| !it.mismatches.is_empty())?;
    let (name, why) = &trial.mismatches[0];
    let message = format!("case \"{name}\" did not match: {why}");
    Some(caught(trial, Catcher::Case, "case".into(), message))
}

fn unnoticed(outcome: &Outcome) -> Judgement {
    let of_trial = |verdict, trial: &Trial, why: &str| Judgement {
        story: trial.story.as_deref().cloned(),
        ..Judgement::new(verdict, format!("with {}: {why}", trial.plan))
    };
    let find = |why: fn(&Trial) -> Option<&String>| {
        outcome.trials.iter().find_map(|it| Some((it, why(it)?)))
    };
    if outcome.stop.is_some() {
        Judgement::new(Verdict::Inconclusive, STOPPED)
    } else if let Some(problem) = &outcome.problem {
        let verdict = if problem.inconclusive {
            Verdict::Timeout
        } else {
            Verdict::Invalid
        };
        Judgement {
            story: problem.story.clone(),
            ..Judgement::new(verdict, &problem.message)
        }
    } else if let Some((trial, why)) = find(|trial| trial.error.as_ref()) {
        of_trial(Verdict::Invalid, trial, why)
    } else if let Some((trial, why)) = find(|trial| trial.doubt.as_ref()) {
        match trial.verdict {
            model::TrialVerdict::Unreached => of_trial(Verdict::Inconclusive, trial, why),
            _ => of_trial(Verdict::Timeout, trial, why),
        }
    } else {
        Judgement::new(Verdict::Survived, "")
    }
}

/// Changed code may hang in every trial, and each would be waited for.
struct Limited<'a> {
    live: Live<'a>,
    until: Instant,
    overran: bool,
}

impl World for Limited<'_> {
    fn run(
        &mut self,
        plans: &[Plan],
        done: &mut dyn FnMut(usize, Trace) -> ControlFlow<()>,
    ) -> Option<Stop> {
        let until = self.until;
        let mut left = plans.len();
        let mut stop = None;
        if Instant::now() < until {
            stop = self.live.run(plans, &mut |index, trace| {
                left -= 1;
                done(index, trace)?;
                if Instant::now() < until {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            });
        }
        self.overran |= left > 0 && Instant::now() >= until;
        stop.or(self.overran.then_some(Stop::Budget))
    }
}
