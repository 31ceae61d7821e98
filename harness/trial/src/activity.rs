//! Tells work from polling, in what services and jobs' leftovers do.
//!
//! | What | Is work |
//! |---|---|
//! | a read | the first time |
//! | a write | unless the same one succeeded before |
//! | an effect, a refused try, a restart | always |
//! | a heartbeat | never |
//!
//! A heartbeat is a write that goes on for as long as the baseline is watched. Only the baseline
//! can show one: what repeats for ever after a fault is a retry loop.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use atmostonce_links::fingerprint;
use atmostonce_model::{Capability, Counting, Effect, Event, Role, Visit};

use crate::elapsed::Elapsed;

/// A write is a heartbeat once it has come this often, over this many back-offs.
const BEATS: usize = 4;
const BACK_OFFS: u32 = 3;

/// So many repeats beyond an effect's limit show all that there is to see.
const SURPLUS: u32 = 10;

/// A process, a link and an operation.
type Source = (String, String, String);

/// A file goes by the verb alone, since a baseline's generated names are not yet known for what
/// they are.
fn source(visit: &Visit) -> Source {
    let mut operation = visit.point.operation.clone();
    if visit.capabilities.have(Capability::GeneratedNames) {
        operation.truncate(operation.find(' ').unwrap_or(operation.len()));
    }
    (visit.process.clone(), visit.point.link.clone(), operation)
}

/// An operation that waits for work. It counts as a write, and is a way to sleep.
pub fn is_blocking_pop(visit: &Visit) -> bool {
    let operation = &visit.point.operation;
    let waits = visit.capabilities.waits;
    waits.iter().any(|start| operation.starts_with(start))
}

/// The heartbeats of a scenario, each with its content if that is always the same.
#[derive(Default)]
pub struct Heartbeats(Mutex<BTreeMap<Source, Option<u64>>>);

impl Heartbeats {
    fn all(&self) -> MutexGuard<'_, BTreeMap<Source, Option<u64>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many have been learnt.
    pub fn count(&self) -> usize {
        self.all().len()
    }

    fn has(&self, visit: &Visit) -> bool {
        let all = self.all();
        let fits = |content: &Option<u64>| content.is_none_or(|content| content == visit.content);
        !all.is_empty() && all.get(&source(visit)).is_some_and(fits)
    }

    /// Takes out of a trace what depends only on how long its services were watched. Events refer
    /// to one another by index, so a note takes the place of each that goes.
    pub(crate) fn discount(&self, events: &mut [Event], is_baseline: bool) {
        let is_beat = |event: &Event| event.visit().is_some_and(|visit| self.has(visit));
        let is_beat: Vec<bool> = events.iter().map(is_beat).collect();
        let is_jobs_end =
            |event: &Event| matches!(event, Event::Ended { role, .. } if *role != Role::Service);
        let jobs_ended = events.iter().rposition(is_jobs_end).unwrap_or(events.len());
        let mut counts: HashMap<String, u32> = HashMap::new();
        for (at, event) in events.iter_mut().enumerate() {
            let Event::Effect(effect) = event else {
                continue;
            };
            let count = counts.entry(effect.name.clone()).or_default();
            *count += 1;
            let name = &effect.name;
            match effect.counting {
                // The two baselines must agree on a count, to be judged at all.
                Counting::Named { limit, .. }
                    if is_baseline && at > jobs_ended && *count > limit.saturating_add(SURPLUS) =>
                {
                    *event = Event::Note(format!(
                        "\"{name}\" went on happening, and was not counted further."
                    ));
                }
                Counting::Named { .. } => {}
                _ if is_beat[effect.visit] => {
                    *event = Event::Note(format!(
                        "\"{name}\" is sent again and again with no fault, like a heartbeat, so it \
                         is not judged. If it is an effect, name it with a route."
                    ));
                }
                _ => {}
            }
        }
        merge_polls(events, &is_beat, jobs_ended);
    }
}

/// A poll or a heartbeat with the time in it differs from every other. Made alike, only the first
/// few are planned.
fn merge_polls(events: &mut [Event], is_beat: &[bool], jobs_ended: usize) {
    const KEPT: usize = 2;
    let last_effect = events
        .iter()
        .rposition(|event| matches!(event, Event::Effect(_)))
        .unwrap_or_default();
    let mut counts: HashMap<Source, usize> = HashMap::new();
    for (at, event) in events.iter_mut().enumerate() {
        let Event::Reached(visit) = event else {
            continue;
        };
        let is_poll = visit.capabilities.call_an_application()
            && !visit.write
            && at > jobs_ended.max(last_effect);
        if !is_poll && !is_beat[at] {
            continue;
        }
        let count = counts.entry(source(visit)).or_default();
        *count += 1;
        if is_beat[at] || *count > KEPT {
            visit.shape = fingerprint(&[visit.point.operation.as_bytes()]);
            visit.values.clear();
        }
    }
}

/// A write that keeps coming.
struct Series {
    began: Elapsed,
    contents: Vec<u64>,
}

#[derive(Clone, Copy)]
pub(crate) struct Setting {
    pub is_baseline: bool,
    pub skips: bool,
    /// Effects are inferred from what the databases hold.
    pub infers: bool,
}

/// Follows a trial's events.
pub(crate) struct Activity<'a> {
    heartbeats: &'a Heartbeats,
    setting: Setting,
    read: usize,
    reads: HashSet<Source>,
    /// The index of the latest visit with each content.
    writes: HashMap<(Source, u64), usize>,
    effects: HashMap<(String, u64), u32>,
    series: HashMap<Source, Series>,
    /// The indexes of the visits that were work, and may still be with their server.
    unanswered: Vec<usize>,
    /// The visit that was work most lately.
    pub latest: Option<usize>,
}

impl<'a> Activity<'a> {
    pub fn new(heartbeats: &'a Heartbeats, setting: Setting, so_far: &[Event]) -> Activity<'a> {
        let mut activity = Activity {
            heartbeats,
            setting,
            read: 0,
            reads: HashSet::new(),
            writes: HashMap::new(),
            effects: HashMap::new(),
            series: HashMap::new(),
            unanswered: Vec::new(),
            latest: None,
        };
        activity.any_work(so_far, Elapsed::default());
        activity.series.clear();
        activity
    }

    /// Whether there was any work since the last call. `now` is how long the trial has been
    /// followed.
    pub fn any_work(&mut self, events: &[Event], now: Elapsed) -> bool {
        let mut any = false;
        let mut counted = None;
        for at in std::mem::replace(&mut self.read, events.len())..events.len() {
            let cause = match &events[at] {
                Event::Reached(visit) => self.is_work(events, at, visit).then_some(at),
                Event::Effect(effect) => self.is_new_effect(events, effect).then_some(effect.visit),
                Event::Started { .. }
                | Event::Ended { .. }
                | Event::Refused { .. }
                | Event::Landed => {
                    any = true;
                    None
                }
                _ => None,
            };
            any |= cause.is_some();
            self.latest = cause.or(self.latest);
            if let Some(visit) = cause
                .filter(|_| cause != counted)
                .and_then(|cause| events[cause].visit())
            {
                self.learn(visit, now);
                counted = cause;
            }
        }
        any
    }

    /// The processes that have a write with a server that has not answered it.
    pub fn awaiting<'e>(&mut self, events: &'e [Event]) -> Vec<&'e str> {
        self.unanswered.retain(|at| {
            events[*at]
                .visit()
                .is_some_and(|visit| visit.answer.is_none())
        });
        self.unanswered
            .iter()
            .filter_map(|at| Some(events[*at].visit()?.process.as_str()))
            .collect()
    }

    fn is_work(&mut self, events: &[Event], at: usize, visit: &Visit) -> bool {
        if !visit.write {
            return self.reads.insert(source(visit)) || !visit.fired.is_empty();
        }
        let earlier = self
            .writes
            .insert((source(visit), visit.content), at)
            .and_then(|at| events[at].visit());
        let succeeded = |earlier: &Visit| {
            earlier.kinds().next().is_none()
                && earlier.answer.as_ref().is_none_or(|answer| answer.success)
        };
        // A repeat may move a number each time. If it is a heartbeat, the first baseline learns so
        // and runs for longer than the second, and a number on which they differ is not taken for
        // an effect.
        let is_database = visit.capabilities.have(Capability::Store);
        let may_add_up = self.setting.is_baseline
            && self.setting.infers
            && is_database
            && !is_blocking_pop(visit);
        let is_work =
            (may_add_up || !earlier.is_some_and(succeeded)) && !self.heartbeats.has(visit);
        if is_work
            && visit.capabilities.have(Capability::PromptAnswers)
            && visit.kinds().next().is_none()
        {
            self.unanswered.push(at);
        }
        is_work || !visit.fired.is_empty()
    }

    fn is_new_effect(&mut self, events: &[Event], effect: &Effect) -> bool {
        let Some(visit) = events[effect.visit].visit() else {
            return false;
        };
        let count = self
            .effects
            .entry((effect.name.clone(), visit.content))
            .or_default();
        *count += 1;
        match effect.counting {
            Counting::Named { limit, .. } => *count <= limit.saturating_add(SURPLUS),
            _ => !self.heartbeats.has(visit) && (self.setting.is_baseline || *count <= SURPLUS),
        }
    }

    fn learn(&mut self, visit: &Visit, now: Elapsed) {
        if !self.setting.is_baseline || !visit.write {
            return;
        }
        let series = self.series.entry(source(visit)).or_insert(Series {
            began: now,
            contents: Vec::new(),
        });
        series.contents.push(visit.content);
        if let Some(last) = series.contents.last_chunk::<BEATS>()
            && ((now - series.began) / BACK_OFFS).outlasts_a_back_off(self.setting.skips)
        {
            let is_constant = last.iter().all(|content| *content == visit.content);
            let mut heartbeats = self.heartbeats.all();
            let content =
                (is_constant && !heartbeats.contains_key(&source(visit))).then_some(visit.content);
            heartbeats.insert(source(visit), content);
        }
    }
}
