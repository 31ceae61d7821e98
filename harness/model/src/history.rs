//! A trace read as a history of effects: which happened, when, and at whose request. The checks
//! and the baseline count effects through it, whether a link saw them or a reading listed them.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Assumption, Claim, Counting, Event, Field, Observation, Role, Trace};

pub(crate) type Counts = BTreeMap<String, u32>;

/// One occurrence of an effect.
pub(crate) struct Happening<'a> {
    /// The event at which it was first known to have happened.
    pub at: usize,
    /// The event by which its request had been sent. For a late request that is long before `at`.
    pub sent: usize,
    /// The job that caused it. A service's effects and those from `[effects]` have no known owner.
    pub owner: Option<&'a str>,
    /// How a link counted it, and at which visit. `None` for those from `[effects]`.
    pub counted: Option<(&'a Counting, usize)>,
}

impl Happening<'_> {
    /// Whether it is the target of a PUT or a DELETE.
    pub fn is_target(&self) -> bool {
        matches!(self.counted, Some((Counting::Target(_), _)))
    }
}

pub(crate) struct History<'a> {
    pub trace: &'a Trace,
    effects: BTreeMap<&'a str, Vec<Happening<'a>>>,
    observations: Vec<(usize, &'a Observation)>,
    seeded: Option<&'a Observation>,
}

impl<'a> History<'a> {
    pub fn of(trace: &'a Trace) -> History<'a> {
        debug_assert!(trace.is_well_formed(), "{:#?}", trace.events);
        let mut history = History {
            trace,
            effects: BTreeMap::new(),
            observations: Vec::new(),
            seeded: None,
        };
        let mut jobs = BTreeSet::new();
        let mut landing = None;
        for (at, event) in trace.events.iter().enumerate() {
            match event {
                Event::Started {
                    process,
                    role: Role::Job,
                } => drop(jobs.insert(process.as_str())),
                Event::Landing { visit } => landing = Some(*visit),
                Event::Landed => landing = None,
                Event::Effect(effect) => {
                    let caller = trace
                        .visit(effect.visit)
                        .map(|visit| visit.process.as_str());
                    let owner = caller.filter(|caller| jobs.contains(caller));
                    let sent = landing.filter(|_| owner.is_none()).unwrap_or(effect.visit);
                    let happening = Happening {
                        at,
                        sent,
                        owner,
                        counted: Some((&effect.counting, effect.visit)),
                    };
                    let known = history.effects.entry(&effect.name).or_default();
                    known.push(happening);
                }
                Event::Seeded(seeded) => history.seeded = Some(seeded),
                Event::Observed(observation) => {
                    history.observe(at, landing.unwrap_or(at), observation)
                }
                _ => {}
            }
        }
        history
    }

    fn observe(&mut self, at: usize, sent: usize, observation: &'a Observation) {
        self.observations.push((at, observation));
        for (name, count) in &observation.effects {
            let count = count.saturating_sub(self.seeded(name));
            let known = self.effects.entry(name).or_default();
            let seen = known.iter().filter(|it| it.counted.is_none()).count();
            known.extend((seen..count as usize).map(|_| Happening {
                at,
                sent,
                owner: None,
                counted: None,
            }));
        }
    }

    /// Every effect that ever happened, even if `[effects]` no longer lists it.
    pub fn effects(&self) -> impl Iterator<Item = (&'a str, &[Happening<'a>])> {
        let all = self.effects.iter().map(|(name, all)| (*name, &**all));
        all.filter(|(_, happenings)| !happenings.is_empty())
    }

    /// How often `[effects]` listed it before the jobs started. Those are not among its happenings.
    pub fn seeded(&self, name: &str) -> u32 {
        let listed = self.seeded.and_then(|seeded| seeded.effects.get(name));
        listed.copied().unwrap_or(0)
    }

    /// Whether the stored state said that it was done before the jobs started.
    pub fn was_done_before(&self, name: &str) -> bool {
        self.seeded
            .is_some_and(|seeded| seeded.claims.get(name) == Some(&Claim::Done))
    }

    pub fn happenings(&self, name: &str) -> &[Happening<'a>] {
        self.effects.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn observations(&self) -> &[(usize, &'a Observation)] {
        &self.observations
    }

    /// How often the effect stood in the world just after that event.
    pub fn count_at(&self, name: &str, at: usize) -> u32 {
        let is_counted = |each: &&Happening| each.counted.is_some() && each.at <= at;
        let counted = self.happenings(name).iter().filter(is_counted).count();
        let latest = self.observations.iter().rev().find(|(read, _)| *read <= at);
        let listed = latest
            .and_then(|(_, observation)| observation.effects.get(name))
            .unwrap_or(&0);
        counted as u32 + listed.saturating_sub(self.seeded(name))
    }

    pub fn count(&self, name: &str) -> u32 {
        self.count_at(name, usize::MAX)
    }

    /// The effects that stand at the end.
    pub fn counts(&self) -> Counts {
        self.effects
            .keys()
            .map(|name| (name.to_string(), self.count(name)))
            .filter(|(_, count)| *count > 0)
            .collect()
    }

    /// The number of effects of each route.
    pub fn route_totals(&self) -> BTreeMap<&'a str, Vec<(&'a str, u32)>> {
        let mut totals: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, happenings) in &self.effects {
            for happening in happenings {
                if let Some((Counting::Named { limit, route }, _)) = happening.counted
                    && let Some(route) = route.as_deref()
                {
                    totals.entry(route).or_default().push((*name, *limit));
                }
            }
        }
        totals
    }

    /// The requests that were taken for this effect.
    pub fn assumptions(&self, name: &str) -> impl Iterator<Item = &'a Assumption> {
        let happenings = self.happenings(name).iter();
        happenings.filter_map(|each| match each.counted?.0 {
            Counting::Assumed(assumption) | Counting::Target(assumption) => Some(assumption),
            Counting::Named { .. } => None,
        })
    }

    pub fn fields(&self, name: &str) -> Vec<&'a [Field]> {
        self.assumptions(name)
            .map(|assumption| assumption.fields.as_slice())
            .collect()
    }

    /// For one assumed effect, how often each distinct request caused it.
    pub fn repeats(&self, name: &str) -> BTreeMap<u64, u32> {
        let mut repeats = BTreeMap::new();
        for assumption in self.assumptions(name) {
            *repeats.entry(assumption.content).or_default() += 1;
        }
        repeats
    }
}
