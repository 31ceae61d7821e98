//! The explorer: tries plans in waves, and plans each wave from the traces of the one before. Then
//! it runs the plan of each finding again, alone. It reaches the programs only through a [`World`].

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use crate::candidates::{faults_after, first_faults, landings};
use crate::finding::Symptom;
use crate::history::History;
use crate::resolve::Resolver;
use crate::room::Room;
use crate::sample::Walk;
use crate::selection::UnmatchedGlobs;
use crate::story::SCREEN;
use crate::trial::{clean_verdict, unfired, was_made};
use crate::unjudged::unjudged;
use crate::{
    Baseline, Candidates, Case, Check, Fault, Omission, Outcome, Plan, Problem, Search, Settings,
    Stop, Story, Trace, Trial, TrialVerdict, Verdict, Violation, omission, race, shrink,
};

/// How often a fault that ought to fire is given the chance.
const TRIES: u32 = 3;

/// The rank of the plans that shrinking came upon. They have no place in the search.
const SHRUNK: [u32; 1] = [u32::MAX];

/// Something that can run a trial.
pub trait World {
    /// Runs each plan from a clean state, in any order or at once, and hands over its index and
    /// trace. Starts no more once `done` breaks. Returns why it left plans untried, if it had a
    /// reason of its own.
    fn run(
        &mut self,
        plans: &[Plan],
        done: &mut dyn FnMut(usize, Trace) -> ControlFlow<()>,
    ) -> Option<Stop>;
}

/// A plan that is due.
struct Task {
    plan: Plan,
    rank: Vec<u32>,
    /// Within a wave, the lowest is run first.
    turn: u32,
    /// In a random search, the walks that are passing through this plan.
    walks: Vec<Walk>,
    /// False for a plan that is only run because it was pinned.
    explored: bool,
    tries: u32,
}

impl Task {
    fn new(plan: Plan, rank: Vec<u32>) -> Task {
        Task {
            plan,
            rank,
            turn: 0,
            walks: Vec::new(),
            explored: true,
            tries: 0,
        }
    }
}

struct Explorer<'a> {
    baseline: &'a Baseline,
    settings: &'a Settings,
    cases: Vec<Case>,
    /// What the baseline already breaks is one finding, not one for each trial.
    inherited: Vec<Violation>,
    due: Vec<Task>,
    /// The plans that only overran. Each goes on as usual if it does not do so again.
    slow: HashMap<Plan, Task>,
    /// The failing plans that have been made as short as they can be.
    shrunk: HashSet<Plan>,
    unmatched: UnmatchedGlobs<'a>,
    room: Option<Room>,
    on_finding: &'a mut dyn FnMut(&Plan, Check),
    announced: HashSet<Symptom>,
    outcome: Outcome,
}

pub fn explore(world: &mut dyn World, baseline: &Baseline, settings: &Settings) -> Outcome {
    explore_watched(world, baseline, settings, &mut |_, _| {})
}

/// Tells `on_finding` of the first trial to show each thing that goes wrong, as soon as it has run.
pub fn explore_watched(
    world: &mut dyn World,
    baseline: &Baseline,
    settings: &Settings,
    on_finding: &mut dyn FnMut(&Plan, Check),
) -> Outcome {
    let outcome = Outcome {
        points: baseline.points(),
        unjudged: unjudged(baseline, &settings.rules),
        ..Outcome::new(settings)
    };
    let mut explorer = Explorer {
        baseline,
        settings,
        cases: Vec::new(),
        inherited: Vec::new(),
        due: Vec::new(),
        slow: HashMap::new(),
        shrunk: HashSet::new(),
        unmatched: UnmatchedGlobs::of(&settings.selection),
        room: settings.room.map(Room::of),
        on_finding,
        announced: HashSet::new(),
        outcome,
    };
    if let Err(problem) = explorer.begin(world) {
        explorer.outcome.problem = Some(Problem::new(problem));
        return explorer.outcome;
    }
    // Withdrawing a finding can bring more plans, and takes away the reason to have failed fast.
    loop {
        while explorer.has_work() {
            explorer.wave(world);
        }
        if matches!(settings.search, Search::Random { .. }) {
            explorer.shrink_failures(world);
        }
        explorer.confirm(world);
        let fails = explorer.outcome.trials.iter().any(|it| explorer.fails(it));
        if explorer.outcome.stop == Some(Stop::FailFast) && !fails {
            explorer.outcome.stop = None;
        }
        if !explorer.has_work() {
            debug_assert!(ranks_ascend(&explorer.outcome.trials));
            let futile = explorer.outcome.futile_action();
            explorer.outcome.problem = futile.or_else(|| explorer.futile_glob());
            explorer.outcome.untried = explorer.due.len();
            return explorer.outcome;
        }
    }
}

impl Explorer<'_> {
    fn begin(&mut self, world: &mut dyn World) -> Result<(), String> {
        let baseline = self.baseline;
        let settings = self.settings;
        let mut resolve = |plan| {
            Resolver(&baseline.traces)
                .resolve(plan, |start| trace_of(world, start))
                .map_err(|error| error.0)
        };
        let only = if let Search::Pinned(plan) = &settings.search {
            Some(resolve(plan)?)
        } else {
            None
        };
        for case in &settings.cases {
            let plan =
                resolve(&case.plan).map_err(|error| format!("case \"{}\": {error}", case.name))?;
            if only.as_ref().is_none_or(|only| *only == plan) {
                self.cases.push(Case {
                    plan,
                    ..case.clone()
                });
            }
        }

        let [first, second] = baseline
            .traces
            .each_ref()
            .map(|trace| self.judge(&Plan::default(), trace));
        let repeats =
            first.violations.iter().all(|each| second.breaks(each)) && !first.violations.is_empty();
        let mut trial = if first.violations.is_empty() && !second.violations.is_empty() {
            second
        } else {
            first
        };
        trial.confirmed = Some(repeats);
        self.inherited = trial.violations.clone();
        let sound = !self.is_news(&trial);
        self.outcome.trials.push(trial);

        let mut pinned: Vec<Plan> = self.cases.iter().map(|case| case.plan.clone()).collect();
        let nothing_is_pinned = !pinned
            .iter()
            .any(|plan| plan.depth() > 0 || settings.baseline_suffices);
        match &settings.search {
            _ if !sound => return Ok(()),
            Search::Pinned(_) => pinned.extend(only),
            _ if settings.depth == 0 && nothing_is_pinned => {
                return Err(
                    "the depth is 0 and no [[case]] has a fault, so no fault would be tried. Raise \
                     the depth, or add a case"
                        .to_owned(),
                );
            }
            _ if settings.depth == 0 => {}
            search => {
                for trace in &baseline.traces {
                    self.unmatched.look_at(trace);
                }
                let candidates = first_faults(baseline, settings);
                // Deeper down, a glob may be meant for a point that only a fault brings about.
                if (settings.depth == 1 || candidates.faults.is_empty())
                    && let Some(complaint) = self.unmatched.complaint(&self.outcome.points)
                {
                    return Err(complaint);
                }
                if candidates.faults.is_empty() && nothing_is_pinned {
                    return Err(nothing_to_try(baseline, &candidates));
                }
                let walks = match *search {
                    Search::Random { plans, seed } => (0..plans as u64)
                        .map(|number| Walk { seed, number })
                        .collect(),
                    _ => Vec::new(),
                };
                let root = Task {
                    walks,
                    ..Task::new(Plan::default(), Vec::new())
                };
                self.outcome.trials[0].pruned = candidates.pruned;
                self.outcome.trials[0].omitted = candidates.omitted.clone();
                self.extend(&root, candidates);
            }
        }
        for (index, plan) in pinned.into_iter().enumerate() {
            if plan.depth() > 0 && self.due.iter().all(|task| task.plan != plan) {
                self.due.push(Task {
                    explored: false,
                    ..Task::new(plan, vec![u32::MAX, index as u32])
                });
            }
        }
        self.due
            .retain(|task| settings.shard.is_none_or(|shard| shard.has(&task.plan)));
        Ok(())
    }

    /// A glob that no trial had a point for. Only a whole search can tell.
    fn futile_glob(&self) -> Option<Problem> {
        let outcome = &self.outcome;
        let is_whole = self.settings.search == Search::Exhaustive
            && self.settings.depth > 1
            && outcome.shard.is_none()
            && outcome.verdict() == Verdict::Holds;
        let complaint = self.unmatched.complaint(&outcome.points);
        complaint.filter(|_| is_whole).map(Problem::new)
    }

    fn has_work(&self) -> bool {
        !self.due.is_empty() && self.outcome.stop.is_none()
    }

    fn wave(&mut self, world: &mut dyn World) {
        let mut tasks = std::mem::take(&mut self.due);
        tasks.sort_by(|a, b| (a.turn, &a.rank).cmp(&(b.turn, &b.rank)));
        let plans: Vec<Plan> = tasks.iter().map(|task| task.plan.clone()).collect();
        tracing::debug!(plans = plans.len(), "starting a wave");
        let mut tasks: Vec<Option<Task>> = tasks.into_iter().map(Some).collect();
        let mut failed_fast = false;
        let stop = world.run(&plans, &mut |index, trace| {
            let news = tasks[index]
                .take()
                .is_some_and(|task| self.record(task, &trace));
            failed_fast |= news && self.settings.fail_fast;
            if failed_fast {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        self.due.extend(tasks.into_iter().flatten());
        self.outcome.stop = stop
            .or(failed_fast.then_some(Stop::FailFast))
            .filter(|_| !self.due.is_empty());
    }

    fn judge(&self, plan: &Plan, trace: &Trace) -> Trial {
        let rules = &self.settings.rules;
        let trace = &*self.baseline.inference.apply(trace, rules);
        let history = History::of(trace);
        let mut trial = Trial::of(plan, &history, self.baseline, rules);
        trial
            .violations
            .retain(|violation| !self.inherited.iter().any(|known| known.is_like(violation)));
        if trial.verdict == TrialVerdict::Failed && trial.violations.is_empty() {
            trial.verdict = clean_verdict(plan, trace);
        }
        let cases = self.cases.iter().filter(|case| case.plan == *plan);
        trial.mismatches = cases
            .filter_map(|case| Some((case.name.clone(), trial.mismatch(case, trace)?)))
            .collect();
        if !trial.mismatches.is_empty() && trial.verdict == TrialVerdict::Held {
            trial.verdict = TrialVerdict::Failed;
        }
        let whole = self.settings.whole_timeline;
        let is_wanted = self.settings.keep_stories || !trial.mismatches.is_empty();
        if trial.story.as_ref().map_or(is_wanted, |_| whole != SCREEN) {
            trial.story = Some(Story::judged(&history, rules, &trial.violations, whole));
        }
        if trial.verdict == TrialVerdict::Held {
            assert!(
                trial.violations.is_empty() && trial.error.is_none(),
                "{trial:?}"
            );
            debug_assert!(was_made(plan, trace), "`{plan}` held, and was not made");
        }
        trial
    }

    fn fails(&self, trial: &Trial) -> bool {
        self.is_news(trial) || !trial.mismatches.is_empty()
    }

    /// Whether a trial breaks a check in a way that no accept covers.
    fn is_news(&self, trial: &Trial) -> bool {
        news(trial, self.settings).next().is_some()
    }

    /// An overrun may yet turn out to be our own load, so it waits for the end of the run.
    fn announce(&mut self, trial: &Trial) {
        for violation in news(trial, self.settings).filter(|_| !trial.is_only_slow()) {
            if self.announced.insert(Symptom::of(&trial.plan, violation)) {
                (self.on_finding)(&trial.plan, violation.check);
            }
        }
    }

    /// Judges a trace and plans what follows from it. Returns whether it fails the run.
    fn record(&mut self, task: Task, trace: &Trace) -> bool {
        let mut trial = self.judge(&task.plan, trace);
        trial.rank = task.rank.clone();
        let missed =
            trial.verdict == TrialVerdict::Unreached && unfired(&task.plan, trace).is_some();
        if missed && (!task.explored || self.ought_to_fire(&task.plan, trace)) {
            if task.tries + 1 < TRIES {
                tracing::debug!(rank = ?task.rank, "a fault did not fire; trying its plan again");
                self.due.push(Task {
                    tries: task.tries + 1,
                    ..task
                });
                return false;
            }
            trial.doubt = self.never_fired(&task.plan, trace);
        }
        if task.explored && self.settings.search == Search::Exhaustive {
            let rule = &self.baseline.repeat_rule;
            let mut plans = landings(&task.plan, trace, rule, self.settings, &mut trial.omitted);
            plans.extend(race::orders(
                &mut trial,
                trace,
                self.baseline,
                self.settings,
            ));
            for (index, plan) in (0..).zip(plans) {
                let rank = [task.rank.as_slice(), &[u32::MAX, index]].concat();
                self.due.push(Task {
                    turn: task.turn,
                    ..Task::new(plan, rank)
                });
            }
        }
        self.unmatched.look_at(trace);
        self.go_deeper(&task, &mut trial, trace);
        self.announce(&trial);
        let fails = self.fails(&trial);
        let is_news = self.is_news(&trial);
        if let Some(room) = &mut self.room
            && task.explored
            && trial.mismatches.is_empty()
        {
            room.fit(&mut trial, is_news);
        }
        // A case's plan may come up again in the search, deeper down. It is one trial in the
        // report.
        if task.explored && self.cases.iter().any(|case| case.plan == trial.plan) {
            self.outcome
                .trials
                .retain(|earlier| earlier.plan != trial.plan);
        }
        if trial.is_only_slow() {
            self.slow.insert(task.plan.clone(), task);
        }
        self.outcome.trials.push(trial);
        fails
    }

    fn go_deeper(&mut self, task: &Task, trial: &mut Trial, trace: &Trace) {
        if task.explored
            && trial.verdict == TrialVerdict::Held
            && task.plan.depth() < self.settings.depth
        {
            let candidates =
                faults_after(&task.plan, trace, &self.baseline.repeat_rule, self.settings);
            trial.pruned += candidates.pruned;
            trial.equivalents = candidates.equivalents;
            for (why, plans) in &candidates.omitted {
                omission::add(&mut trial.omitted, *why, *plans);
            }
            self.extend(task, candidates);
        }
    }

    fn extend(&mut self, parent: &Task, candidates: Candidates) {
        let mut walks: HashMap<usize, Vec<Walk>> = HashMap::new();
        for walk in &parent.walks {
            if let Some(choice) = walk.choose(parent.plan.depth(), candidates.faults.len()) {
                walks.entry(choice).or_default().push(*walk);
            }
        }
        for (index, fault) in candidates.faults.into_iter().enumerate() {
            let walks = walks.remove(&index).unwrap_or_default();
            if self.settings.search == Search::Exhaustive || !walks.is_empty() {
                let rank = [parent.rank.as_slice(), &[index as u32]].concat();
                self.due.push(Task {
                    walks,
                    turn: parent.turn.saturating_add(candidates.turns[index]),
                    ..Task::new(parent.plan.then(fault), rank)
                });
            }
        }
    }

    fn run_alone(&self, world: &mut dyn World, plan: &Plan) -> Option<(Trial, Trace)> {
        trace_of(world, plan).map(|trace| (self.judge(plan, &trace), trace))
    }

    /// Runs shorter forms of each failing plan, one at a time.
    fn shrink_failures(&mut self, world: &mut dyn World) {
        self.outcome.sort();
        let plans = self.outcome.trials.iter().map(|trial| trial.plan.clone());
        let mut known: HashMap<Plan, usize> = plans.zip(0..).collect();
        for at in 0..self.outcome.trials.len() {
            let plan = self.outcome.trials[at].plan.clone();
            let Some(violation) = self.outcome.trials[at].violations.first().cloned() else {
                continue;
            };
            if !self.shrunk.insert(plan.clone()) {
                continue;
            }
            let shrunk = shrink(&plan, |shorter| {
                if !known.contains_key(shorter) {
                    let Some((trial, _)) = self.run_alone(world, shorter) else {
                        return false;
                    };
                    // A guess whose faults did not all fire is no plan that anybody asked for.
                    if trial.verdict == TrialVerdict::Unreached {
                        return false;
                    }
                    known.insert(shorter.clone(), self.outcome.trials.len());
                    self.outcome.trials.push(Trial {
                        rank: SHRUNK.to_vec(),
                        ..trial
                    });
                }
                self.outcome.trials[known[shorter]].breaks(&violation)
            });
            self.outcome.trials[at].shrunk_to = (shrunk != plan).then_some(shrunk);
        }
    }

    /// Runs each finding's plan again on its own, unless that has been done.
    fn confirm(&mut self, world: &mut dyn World) {
        self.outcome.sort();
        let mut tried = HashSet::new();
        loop {
            let findings = self.outcome.findings();
            let shown = findings
                .iter()
                .map(|finding| finding.trial)
                .filter(|trial| trial.confirmed.is_none());
            let fresh: HashSet<Plan> = shown
                .map(|trial| trial.plan.clone())
                .filter(|plan| tried.insert(plan.clone()))
                .collect();
            if fresh.is_empty() {
                return;
            }
            for at in 0..self.outcome.trials.len() {
                if fresh.contains(&self.outcome.trials[at].plan) {
                    self.confirm_one(world, at);
                }
            }
        }
    }

    fn confirm_one(&mut self, world: &mut dyn World, at: usize) {
        let Some((mut again, trace)) = self.run_alone(world, &self.outcome.trials[at].plan) else {
            return;
        };
        let trial = &mut self.outcome.trials[at];
        trial.confirmed = Some(trial.violations.iter().all(|it| again.breaks(it)));
        if trial.story.is_none() && trial.confirmed == Some(true) {
            trial.story = again.story.take();
        }
        // An overrun among other trials that does not repeat alone was our load, not the program's
        // fault.
        if trial.is_only_slow() && again.verdict == TrialVerdict::Held {
            tracing::debug!(rank = ?trial.rank, "an overrun did not repeat, and is withdrawn");
            again.rank = trial.rank.clone();
            if let Some(task) = self.slow.remove(&again.plan) {
                self.go_deeper(&task, &mut again, &trace);
            }
            self.outcome.trials[at] = again;
        }
    }

    /// Later occurrences depend on timing, and another job may win a race. The first of a steady
    /// operation does not, unless `race` changes the order of the jobs.
    fn ought_to_fire(&self, plan: &Plan, trace: &Trace) -> bool {
        let is_plain = |fault: &&Fault| {
            plan.depth() == 1 && fault.until.is_none() && !fault.kind.describe().reorders
        };
        let Some(fault) = plan.last().filter(is_plain) else {
            return false;
        };
        let lost_race = trace.visits().any(|(_, visit)| {
            visit.point.same_operation(&fault.at)
                && visit.point.process != fault.at.process
                && !self.baseline.reached_twice(&visit.point)
        });
        // The very first poll may find the work, and is then no poll.
        let lost_race = lost_race || fault.at.is_a_find();
        fault.at.occurrence == 1 && self.baseline.reached_twice(&fault.at) && !lost_race
    }

    fn never_fired(&self, plan: &Plan, trace: &Trace) -> Option<String> {
        let fault = unfired(plan, trace)?;
        let nearest = Resolver(&self.baseline.traces)
            .nearest_point(&fault.at)
            .map(|point| format!(". The baseline has `{point}`"));
        Some(format!(
            "`{fault}` never fired in {TRIES} tries{}",
            nearest.unwrap_or_default()
        ))
    }
}

/// The violations of a trial that no accept covers.
fn news<'a>(trial: &'a Trial, settings: &'a Settings) -> impl Iterator<Item = &'a Violation> {
    trial.violations.iter().filter(|violation| {
        let mut accepts = settings.accepts.iter();
        !accepts.any(|accept| accept.covers(violation.check, [&trial.plan].into_iter()))
    })
}

/// Whether the trials are in order and no two share a place, so that reports do not depend on which
/// ended first.
fn ranks_ascend(trials: &[Trial]) -> bool {
    let placed = trials.iter().filter(|trial| trial.rank != SHRUNK);
    let places = placed.map(|trial| (trial.plan.depth(), &trial.rank));
    places.is_sorted_by(|earlier, later| earlier < later)
}

/// Runs one plan with nothing else going on.
fn trace_of(world: &mut dyn World, plan: &Plan) -> Option<Trace> {
    let mut result = None;
    world.run(std::slice::from_ref(plan), &mut |_, trace| {
        result = Some(trace);
        ControlFlow::Continue(())
    });
    result
}

fn nothing_to_try(baseline: &Baseline, candidates: &Candidates) -> String {
    let is_left_out = |why| candidates.omitted.contains_key(&why);
    if baseline.points().is_empty() {
        "the baseline reached no point, so no fault can be tried. Give the program a link, and \
         check that it reads the link's variable"
            .to_owned()
    } else if is_left_out(Omission::Unchosen) || is_left_out(Omission::NotOnLink) {
        "`only`, `skip` and the links' `faults` leave no fault to try".to_owned()
    } else {
        "none of the chosen faults applies at any point. `duplicate`, `overlap`, `pause` and \
         `restart` also need their key in the scenario, and `race` needs two jobs or `overlap`"
            .to_owned()
    }
}
