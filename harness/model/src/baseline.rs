//! What two runs without faults teach, and whether they prove anything. Every trial is judged
//! against this baseline, and the first faults are planned at its points.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::claimed::{endings, joint_claim, last_claim, stated};
use crate::history::{Counts, Happening, History};
use crate::inference::Inference;
use crate::likeness::Likeness;
use crate::polls::Polls;
use crate::repeats::RepeatRule;
use crate::resolve::Resolver;
use crate::words::Unreadable;
use crate::{Cause, Claim, Event, Exit, Plan, Point, Role, Rules, Story, Trace, words};

/// Why a scenario ended before any check was judged.
#[derive(Debug, Clone, PartialEq)]
pub struct Problem {
    pub message: String,
    /// True if nothing is known to be wrong, as when the default timeout ran out.
    pub inconclusive: bool,
    pub notes: Vec<String>,
    pub story: Option<Story>,
    pub unfit: Option<Unfit>,
}

/// Why a baseline that ran as it should leaves nothing to explore. A test runner goes by this.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unfit {
    JobFailed,
    NoOperation,
    NoEffect,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Problem {
        Problem {
            message: message.into(),
            inconclusive: false,
            notes: Vec::new(),
            story: None,
            unfit: None,
        }
    }

    fn shown_by(trace: &Trace, message: String) -> Problem {
        let mut notes = trace.notes();
        notes.retain(|note| *note != message);
        Problem {
            message,
            inconclusive: trace.gave_up_after().is_some(),
            notes,
            story: Some(Story::of(trace)),
            unfit: None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Baseline {
    pub(crate) traces: [Trace; 2],
    pub(crate) effects: Counts,
    /// For each job, the effects that it caused in both runs.
    pub(crate) owned: BTreeMap<String, Counts>,
    /// The rest, which no single job can be held to.
    pub(crate) unowned: Counts,
    pub(crate) route_totals: BTreeMap<String, u32>,
    repeats: BTreeMap<String, Repeats>,
    pub(crate) repeat_rule: RepeatRule,
    /// For each assumed effect, what makes its requests the same.
    pub(crate) likeness: BTreeMap<String, Likeness>,
    pub(crate) inference: Inference,
    /// The effects that only come with a job's work: the targets of PUT and DELETE, and those that
    /// are inferred.
    pub(crate) incidental: BTreeSet<String>,
    pub(crate) contents: BTreeSet<u64>,
    /// The jobs that leave a process behind even when all goes well.
    pub(crate) leaky: BTreeSet<String>,
}

impl Baseline {
    pub fn learn(traces: [Trace; 2], rules: &Rules) -> Result<Baseline, Box<Problem>> {
        let inference = Inference::learn(&traces, rules);
        let traces = traces.map(|trace| match inference.apply(&trace, rules) {
            Cow::Owned(applied) => applied,
            Cow::Borrowed(_) => trace,
        });
        for trace in &traces {
            if let Some((message, unfit)) = flaw(trace, rules) {
                let mut problem = Problem::shown_by(trace, message);
                problem.unfit = unfit;
                problem.notes.extend(suggested_routes(trace, rules));
                return Err(problem.into());
            }
        }
        let baseline = Baseline::from_sound(traces, inference);
        match baseline
            .difference()
            .or_else(|| baseline.leftovers())
            .or_else(|| baseline.idle_rule(rules))
        {
            Some(message) => Err(Problem::shown_by(&baseline.traces[0], message).into()),
            None => Ok(baseline),
        }
    }

    fn from_sound(traces: [Trace; 2], inference: Inference) -> Baseline {
        let [first, second] = [History::of(&traces[0]), History::of(&traces[1])];
        let effects = first.counts();
        let mut owned: BTreeMap<String, Counts> = BTreeMap::new();
        let mut unowned = Counts::new();
        for (name, total) in &effects {
            let caused = |history: &History, job| {
                let happenings = history.happenings(name).iter();
                happenings.filter(|each| each.owner == Some(job)).count() as u32
            };
            let mut rest = *total;
            for job in BTreeSet::from_iter(first.happenings(name).iter().flat_map(|it| it.owner)) {
                let count = caused(&first, job).min(caused(&second, job));
                if count > 0 {
                    let own = owned.entry(job.to_owned()).or_default();
                    own.insert(name.clone(), count);
                    rest -= count;
                }
            }
            unowned.extend((rest > 0).then(|| (name.clone(), rest)));
        }
        let total = |(route, all): (&str, Vec<_>)| (route.to_owned(), all.len() as u32);
        let route_totals = first.route_totals().into_iter().map(total).collect();
        let mut repeats = BTreeMap::new();
        let mut likeness = BTreeMap::new();
        for name in effects.keys() {
            let usual = Repeats::of(first.repeats(name), &second.repeats(name));
            repeats.insert(name.clone(), usual);
            if first.assumptions(name).next().is_some() {
                let alike = Likeness::learn(&first.fields(name), &second.fields(name));
                likeness.insert(name.clone(), alike);
            }
        }
        let is_target = |name: &str| first.happenings(name).iter().all(Happening::is_target);
        let is_incidental = |name: &&String| is_target(name) || inference.link_of(name).is_some();
        let incidental = effects.keys().filter(is_incidental).cloned().collect();
        let visits = traces.iter().flat_map(Trace::visits);
        let contents = visits.map(|(_, visit)| visit.content).collect();
        let events = traces.iter().flat_map(|trace| &trace.events);
        let leaks = events.filter_map(|event| match event {
            Event::Leaked { process, .. } => Some(process.clone()),
            _ => None,
        });
        let leaky = leaks.collect();
        Baseline {
            repeat_rule: RepeatRule::learn(&traces),
            traces,
            effects,
            owned,
            unowned,
            route_totals,
            repeats,
            likeness,
            inference,
            incidental,
            contents,
            leaky,
        }
    }

    fn difference(&self) -> Option<String> {
        let second = History::of(&self.traces[1]).counts();
        let show = |counts: &Counts| {
            let each = |(name, count)| format!("\"{name}\" x{count}");
            words::list(&Vec::from_iter(counts.iter().map(each)))
        };
        (second != self.effects).then(|| {
            format!(
                "two runs without faults had different effects: first {}, then {}. Keep generated \
                 ids and times out of effects' names, and keep state in $TRIAL_DIR or reset it in \
                 `setup`",
                show(&self.effects),
                show(&second)
            )
        })
    }

    /// What one run leaves for the next would also pass between trials.
    fn leftovers(&self) -> Option<String> {
        let seeded = |trace: &Trace| {
            trace
                .seeded()
                .map_or(0, |seeded| seeded.effects.values().sum::<u32>() as usize)
        };
        let [first, second] = self.traces.each_ref().map(seeded);
        (first != second).then(|| {
            format!(
                "two runs without faults had different effects before their jobs started: first \
                 {}, then {second}. Keep state in $TRIAL_DIR or reset it in `setup`",
                words::count(first, "effect")
            )
        })
    }

    /// A claim or a check whose names match nothing would hold for ever.
    fn idle_rule(&self, rules: &Rules) -> Option<String> {
        let effects = words::quoted(self.effects.keys());
        let claims = self.claims(rules);
        let matched = claims
            .iter()
            .any(|(name, claim)| *claim == Claim::Done && self.effects.contains_key(name));
        if rules.claims_given && !matched && self.traces[0].ran_to_its_end() {
            let seen: Vec<_> = claims
                .iter()
                .map(|(name, claim)| format!("\"{name}\" {claim}"))
                .collect();
            return Some(format!(
                "no `done` claim matches an effect, so the claims would never be checked. Claims: \
                 {}. Effects: {effects}. Make the names agree, and `map` the program's own states \
                 to done and failed",
                words::list(&seen)
            ));
        }
        let pairs = rules.before.iter().map(|pair| ("before", pair.as_slice()));
        let mut groups = rules
            .atomic
            .iter()
            .map(|group| ("atomic", group.as_slice()))
            .chain(pairs);
        let (key, group) =
            groups.find(|(_, group)| !group.iter().any(|name| self.effects.contains_key(name)))?;
        Some(format!(
            "`{key}` names {}, but the baseline's effects are {effects}",
            words::quoted(group)
        ))
    }

    /// The points of the first run, each process's in the order in which it reached them, with only
    /// the first of a service's polls.
    pub fn points(&self) -> Vec<Point> {
        let mut points: Vec<Point> = self.traces[0]
            .visits()
            .map(|(_, visit)| visit.point.clone())
            .collect();
        let polls = Polls::among(&self.traces[0], &self.repeat_rule);
        points.retain(|point| !polls.is_later(point));
        points.sort_by(|a, b| a.process.cmp(&b.process));
        points
    }

    pub fn effects(&self) -> &BTreeMap<String, u32> {
        &self.effects
    }

    pub fn claims(&self, rules: &Rules) -> BTreeMap<String, Claim> {
        self.final_claims(&History::of(&self.traces[0]), rules)
    }

    /// The links and names of the collections in which effects are inferred. Trials need read no
    /// others.
    pub fn inferred_places(&self) -> BTreeSet<(String, String)> {
        self.inference.places()
    }

    /// Corrects the case of operations, adds or drops `PROCESS:`, and refuses a fault that cannot
    /// strike there.
    pub fn resolve(&self, plan: &Plan) -> Result<Plan, Unreadable> {
        Resolver(&self.traces).resolve(plan, |_| None)
    }

    /// What is claimed of each effect at the end of the trial.
    pub(crate) fn final_claims(&self, history: &History, rules: &Rules) -> BTreeMap<String, Claim> {
        let mut claims = BTreeMap::new();
        if rules.exits_claim() {
            let endings = endings(history, rules);
            let last = |job| last_claim(&endings, job).unwrap_or(Claim::Unknown);
            let owned = self.owned.iter().map(|(job, effects)| (effects, last(job)));
            for (effects, claim) in owned.chain([(&self.unowned, joint_claim(&endings, rules))]) {
                for name in effects.keys() {
                    let agreed = claims.get(name).is_none_or(|other| *other == claim);
                    claims.insert(name.clone(), if agreed { claim } else { Claim::Unknown });
                }
            }
        }
        if let Some((_, last)) = history.observations().last() {
            claims.extend(last.claims.clone());
        }
        claims.extend(stated(history).map(|(_, name, claim)| (name.to_owned(), claim)));
        claims
    }

    pub(crate) fn count(&self, effect: &str) -> u32 {
        self.effects.get(effect).copied().unwrap_or(0)
    }

    pub(crate) fn reached_twice(&self, point: &Point) -> bool {
        self.traces
            .iter()
            .all(|trace| trace.visits().any(|(_, visit)| visit.point == *point))
    }

    /// How many different requests were taken for this effect in the first run.
    pub(crate) fn distinct_requests(&self, effect: &str) -> usize {
        self.repeats
            .get(effect)
            .map_or(0, |repeats| repeats.known.len())
    }

    /// How often this very request may cause this effect: as often as in the baseline, and at least
    /// once.
    pub(crate) fn repeats_allowed(&self, effect: &str, content: u64) -> u32 {
        self.repeats.get(effect).map_or(1, |repeats| {
            *repeats.known.get(&content).unwrap_or(&repeats.generated)
        })
    }
}

/// How often each request caused one effect.
#[derive(Debug, Clone)]
struct Repeats {
    known: BTreeMap<u64, u32>,
    /// A body with a generated id is new in every trial, so it is held to the baseline's generated
    /// ones.
    generated: u32,
}

impl Repeats {
    fn of(first: BTreeMap<u64, u32>, second: &BTreeMap<u64, u32>) -> Repeats {
        let generated = first
            .iter()
            .filter(|(content, _)| !second.contains_key(content))
            .map(|(_, count)| *count);
        Repeats {
            generated: generated.max().unwrap_or(1),
            known: first,
        }
    }
}

/// What makes one run useless as a baseline.
fn flaw(trace: &Trace, rules: &Rules) -> Option<(String, Option<Unfit>)> {
    if let Some(after) = trace.gave_up_after() {
        let after = words::duration(after);
        let message = format!("the baseline did not end within {after}; raise `timeout`");
        return Some((message, None));
    }
    let malformed = trace.events.iter().find_map(|event| match event {
        Event::Malformed(message) => Some(message.as_str()),
        _ => None,
    });
    if let Some(message) = malformed {
        return Some((message.to_owned(), None));
    }
    let failed = trace.events.iter().find_map(|event| match event {
        Event::Error(message) => Some((message.clone(), None)),
        Event::Ended {
            process,
            role: Role::Service,
            exit,
            ..
        } => Some((
            format!("service `{process}` ended by itself ({exit}) with no fault injected"),
            None,
        )),
        Event::Ended {
            exit: Exit::Code(code),
            ..
        } if rules.is_success(*code) => None,
        Event::Ended {
            process,
            exit,
            cause: Cause::Itself,
            ..
        } => Some((
            format!("job `{process}` failed ({exit}) with no fault injected"),
            Some(Unfit::JobFailed),
        )),
        _ => None,
    });
    failed.or_else(|| {
        let unfit = match trace.visits().next() {
            None => Unfit::NoOperation,
            // Such a job can fail its check with no effect at all.
            Some(_) if !rules.must_pass.is_empty() => return None,
            Some(_) => Unfit::NoEffect,
        };
        Some((nothing_happened(trace)?, Some(unfit)))
    })
}

/// A program that fails after a stub's empty reply may well have needed something in it.
fn suggested_routes(trace: &Trace, rules: &Rules) -> Option<String> {
    let is_failure = |event: &Event| match event {
        Event::Ended {
            exit: Exit::Code(code),
            ..
        } => !rules.is_success(*code),
        Event::Ended { cause, .. } => *cause == Cause::Itself,
        _ => false,
    };
    let end = match trace.gave_up_after() {
        Some(_) => trace.events.len(),
        None => trace.events.iter().position(is_failure)?,
    };
    let routes = trace.events[..end].iter().filter_map(|event| match event {
        Event::SuggestedRoute(lines) => Some(lines.as_str()),
        _ => None,
    });
    let routes = routes.collect::<Vec<_>>().join("\n\n");
    (!routes.is_empty()).then(|| {
        format!(
            "A stub answered `{{}}` where it has no route. If the program needs more than that, \
             add these lines to its scenario, and put what it needs in `json`:\n\n{routes}"
        )
    })
}

fn nothing_happened(trace: &Trace) -> Option<String> {
    let started = trace
        .events
        .iter()
        .any(|event| matches!(event, Event::Started { .. }));
    if !started || !History::of(trace).counts().is_empty() {
        return None;
    }
    let seeded = trace.seeded();
    let started_clean = seeded.is_none_or(|seeded| seeded.effects.is_empty());
    let cause = match (started_clean, trace.visits().next()) {
        (false, _) => "All that [effects] lists was there before the jobs started",
        (true, None) => "No program used a link: check that it reads the link's variable",
        (true, Some(_)) => {
            "A stub with no routes counts each write, and a database its new rows and moved \
             numbers; otherwise name one with a route's `effect`, [effects] (`--effects`) or \
             `atmostonce effect NAME`"
        }
    };
    Some(format!(
        "the baseline had no effect, so there is nothing to check. {cause}"
    ))
}
