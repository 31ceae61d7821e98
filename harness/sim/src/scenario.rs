//! What a test has described, with the type of its state erased.

use std::any::Any;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_links::LocalFuture;
use atmostonce_links::protocols::http::Config;
use atmostonce_model::{
    Fault, FaultKind, Offers, Plan, Rules, Search, Settings, Unreadable, words,
};

use crate::claim::FAILED_EXIT;
use crate::line::Line;
use crate::{Case, Claim, Exit, Listener, Record};

/// A job's command, or with a listener a service's.
pub(crate) type Program =
    Rc<dyn Fn(Line, &dyn Any, Option<Listener>) -> LocalFuture<'static, Exit>>;
/// Something that runs outside the simulation, on the trial's state.
pub(crate) type Observer<T> = Rc<dyn Fn(&dyn Any) -> Result<T, String>>;
pub(crate) type Verifier = Rc<dyn Fn(&dyn Any, &Record) -> Result<Result<(), String>, String>>;
pub(crate) type Setup = Rc<dyn Fn() -> Result<Box<dyn Any>, String>>;

#[derive(Clone)]
pub(crate) struct Process {
    pub name: String,
    pub program: Program,
    /// `None` for a service.
    pub job: Option<Job>,
}

#[derive(Clone)]
pub(crate) struct Job {
    pub recover: Option<Program>,
    pub attempts: u32,
    pub after: Option<String>,
    pub deadline: Option<Duration>,
    pub overlap: bool,
    pub pause: Option<Duration>,
}

impl Default for Job {
    fn default() -> Job {
        Job {
            recover: None,
            attempts: 3,
            after: None,
            deadline: None,
            overlap: false,
            pause: None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Link {
    pub name: String,
    pub config: Config,
    pub duplicate: bool,
    /// The service of the same name is behind it, and not a stub.
    pub has_service: bool,
}

#[derive(Clone)]
pub(crate) struct Scenario {
    pub name: String,
    pub setup: Setup,
    pub processes: Vec<Process>,
    pub links: Vec<Link>,
    pub actions: Vec<(String, Observer<()>)>,
    pub claims: Option<Observer<Vec<(String, Claim)>>>,
    pub effects: Option<Observer<Vec<String>>>,
    pub verifiers: Vec<Verifier>,
    pub rules: Rules,
    pub cases: Vec<Case>,
    pub accepts: Vec<atmostonce_model::Accept>,
    pub depth: usize,
    pub kinds: Vec<String>,
    pub prune: bool,
    pub fail_fast: bool,
    pub random: Option<usize>,
    pub seeds: Vec<u64>,
    pub latency_ms: RangeInclusive<u64>,
    pub stall: Duration,
    pub linger: Option<Duration>,
    pub timeout: Option<Duration>,
    pub strict: bool,
    /// The builder cannot return errors, so it leaves them here.
    pub mistakes: Vec<String>,
}

impl Scenario {
    pub fn new(name: &str, setup: Setup) -> Scenario {
        Scenario {
            name: name.to_owned(),
            setup,
            processes: Vec::new(),
            links: Vec::new(),
            actions: Vec::new(),
            claims: None,
            effects: None,
            verifiers: Vec::new(),
            rules: Rules {
                failed_exit: vec![FAILED_EXIT],
                ..Rules::default()
            },
            cases: Vec::new(),
            accepts: Vec::new(),
            depth: 1,
            kinds: vec!["default".into()],
            prune: true,
            fail_fast: false,
            random: None,
            seeds: vec![0],
            latency_ms: 1..=3,
            stall: Duration::from_secs(15 * 60),
            linger: None,
            timeout: None,
            strict: false,
            mistakes: Vec::new(),
        }
    }

    pub fn jobs(&self) -> impl Iterator<Item = (&str, &Job)> {
        let processes = self.processes.iter();
        processes.filter_map(|each| Some((each.name.as_str(), each.job.as_ref()?)))
    }

    fn action_names(&self) -> Vec<String> {
        self.actions.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn plan(&self, faults: &[String]) -> Result<Plan, Unreadable> {
        let actions = self.action_names();
        let parsed = faults.iter().map(|text| Fault::parse(text, &actions));
        parsed.collect()
    }

    pub fn settings(&self, seed: u64) -> Result<Settings, Unreadable> {
        if let Some(mistake) = self.mistakes.first().cloned().or_else(|| self.flaw()) {
            return Err(Unreadable(mistake));
        }
        let actions = self.action_names();
        let mut kinds = Vec::new();
        for group in &self.kinds {
            let mut group = FaultKind::parse_group(group, &actions)?;
            group.retain(|kind| !kinds.contains(kind));
            kinds.extend(group);
        }
        let jobs = |wanted: fn(&Job) -> bool| {
            let jobs = self.jobs().filter(|(_, job)| wanted(job));
            jobs.map(|(name, _)| name.to_owned()).collect()
        };
        let duplicate = self.links.iter().filter(|link| link.duplicate);
        let cases = self.cases.iter().map(|case| case.to_model(&actions));
        let random = |plans| Search::Random { plans, seed };
        let order = self.jobs().map(|(name, job)| (name, job.after.as_deref()));
        let mut rules = self.rules.clone();
        rules.jobs = jobs(|_| true);
        Ok(Settings {
            search: self.random.map_or(Search::Exhaustive, random),
            depth: self.depth,
            kinds,
            offers: Offers {
                duplicate: duplicate.map(|link| link.name.clone()).collect(),
                restart: Vec::new(),
                overlap: jobs(|job| job.overlap),
                pause: jobs(|job| job.pause.is_some()),
                race: Vec::new(),
            }
            .with_races(&order.collect()),
            cases: cases.collect::<Result<_, _>>()?,
            accepts: self.accepts.clone(),
            prune: self.prune,
            fail_fast: self.fail_fast,
            baseline_suffices: true,
            ..Settings::new(&self.name, rules)
        })
    }

    fn flaw(&self) -> Option<String> {
        if self.jobs().next().is_none() {
            return Some("the simulation has no job; add one with `job`".into());
        }
        if self.seeds.is_empty()
            || self.random == Some(0)
            || (self.depth == 0 && self.cases.is_empty())
        {
            return Some(
                "nothing would be tried: give at least one seed, and a depth, a sample or a case"
                    .into(),
            );
        }
        let actions = self.action_names();
        if let Some(name) = actions.iter().find(|it| FaultKind::built_in(it).is_some()) {
            return Some(format!(
                "`{name}` is a fault already; give the action another name"
            ));
        }
        bad_name("job or service", self.processes.iter().map(|it| &it.name))
            .or_else(|| bad_name("stub or service", self.links.iter().map(|it| &it.name)))
            .or_else(|| bad_name("action", &actions))
            .or_else(|| self.jobs().find_map(|(it, job)| self.endless_wait(it, job)))
    }

    fn endless_wait<'a>(&'a self, name: &str, mut job: &'a Job) -> Option<String> {
        for _ in 0..self.processes.len() {
            let after = job.after.as_deref()?;
            let Some((_, earlier)) = self.jobs().find(|(other, _)| *other == after) else {
                let names: Vec<&str> = self.jobs().map(|(name, _)| name).collect();
                return Some(format!(
                    "`after` names `{after}`, which is not a job; {}",
                    words::suggest(after, &names)
                ));
            };
            job = earlier;
        }
        Some(format!(
            "job `{name}` would never start: its `after` leads round in a circle"
        ))
    }
}

pub(crate) fn bad_name<'a>(
    what: &str,
    names: impl IntoIterator<Item = &'a String>,
) -> Option<String> {
    let mut seen = BTreeSet::new();
    let is_allowed = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    names.into_iter().find_map(|name| {
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Some(format!(
                "{name:?} cannot name a {what}; use letters, digits, `-`, `_` and `.`"
            ));
        }
        (!seen.insert(name.to_lowercase()))
            .then(|| format!("more than one {what} is named `{name}`"))
    })
}
