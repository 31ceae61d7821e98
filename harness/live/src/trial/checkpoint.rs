//! Warm starts. A checkpoint is the beginning of a trial, up to where its services have loaded their
//! code: [`Template`]s, with the files, the time and the addresses that they know. One trial at a time
//! goes on from it, with a copy of each.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use atmostonce_model::{Plan, Role, words};
use atmostonce_sandbox::{
    self as sandbox, FrozenView, Launch, Moment, PausedClock, Template, View,
};
use futures_util::future::try_join_all;
use tokio::task::LocalSet;

use super::site::Site;
use super::{Stage, Start};
use crate::clock::{Clock, Skipping};
use crate::config::TrialConfig;
use crate::links::KeptPorts;
use crate::views::TrialView;

/// The most that a checkpoint's clock is ahead of real time, and so the longest that it is used.
const LONGEST_LIFE: Duration = Duration::from_secs(10 * 60);

/// Those of one scenario.
pub(crate) struct Checkpoints {
    began: Instant,
    /// By service, for those that are worth a copy.
    moments: OnceLock<BTreeMap<String, Moment>>,
    free: Mutex<Vec<Checkpoint>>,
    were_used: AtomicBool,
    are_given_up: AtomicBool,
}

pub(super) struct Checkpoint {
    templates: BTreeMap<String, Arc<Template>>,
    kept_ports: Arc<KeptPorts>,
    /// Only a trial that has these very databases can use it.
    databases: Vec<String>,
    clock: PausedClock,
    files: FrozenView,
    site: Arc<Site>,
    _view: TrialView,
}

impl Checkpoints {
    pub fn new() -> Checkpoints {
        Checkpoints {
            began: Instant::now(),
            moments: OnceLock::new(),
            free: Mutex::default(),
            were_used: AtomicBool::new(false),
            are_given_up: AtomicBool::new(false),
        }
    }

    /// Whether each trial's services find the same as they start, and meet no point while they only
    /// work with files.
    fn suit(config: &TrialConfig) -> bool {
        let scenario = &config.scenario;
        let is_closed = (scenario.sandbox.as_ref()).is_some_and(|it| it.allowed().is_empty());
        scenario.settings.prune
            && config.skipping != Skipping::Never
            && config.session.debugging.is_none()
            && !(scenario.links.iter()).any(|link| config.templates.keeps_real_time(link))
            && is_closed
            && scenario.parallel
            && scenario.setup.is_none()
            && scenario.folders.is_empty()
            && !scenario.services.is_empty()
    }

    /// A checkpoint for this trial alone, and the start that it gives. `None` for a cold start.
    pub(super) fn take(&self, stage: &Stage) -> Option<(Checkpoint, Start)> {
        if !Checkpoints::suit(stage.config) || self.are_given_up.load(Relaxed) {
            return None;
        }
        let _not_idle = stage.monitor.in_flight();
        match self.find_or_make(stage) {
            Ok(Some(resumed)) => {
                self.were_used.store(true, Relaxed);
                return Some(resumed);
            }
            Ok(None) => self.give_up("no service has a start-up that can be copied"),
            Err(error) => self.give_up(&error.to_string()),
        }
        None
    }

    fn find_or_make(&self, stage: &Stage) -> io::Result<Option<(Checkpoint, Start)>> {
        let databases = databases_in_variables(stage);
        let fits = |it: &mut Checkpoint| it.databases == databases;
        let find = || self.free().extract_if(.., fits).next();
        while let Some(checkpoint) = find() {
            if let Some(resumed) = checkpoint.resume(stage.config)? {
                return Ok(Some(resumed));
            }
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        if self.free().len() > 2 * cores {
            return Err(io::Error::other("the databases keep changing their names"));
        }
        let new = self.make(stage)?;
        new.map_or(Ok(None), |new| new.resume(stage.config))
    }

    /// The next checkpoint would fare no better.
    fn give_up(&self, why: &str) {
        tracing::info!(why, "services start anew from now on");
        self.are_given_up.store(true, Relaxed);
        self.free().clear();
    }

    /// For when the trial's programs have ended.
    pub(super) fn give_back(&self, checkpoint: Checkpoint, view: Option<&View>) {
        let changed = view.map(View::shared_changes).unwrap_or_default();
        if !checkpoint.site.clear() {
            self.give_up("a service's port or folder cannot be used again");
        } else if changed.iter().any(|path| path.exists()) {
            // The next copy would draw the same random names, and meet these files.
            self.give_up("a trial has left files outside its view");
        } else if !self.are_given_up.load(Relaxed) {
            self.free().push(checkpoint);
        }
    }

    /// What the summary says of them.
    pub fn note(&self) -> Option<String> {
        let moments = self
            .moments
            .get()
            .filter(|_| self.were_used.load(Relaxed))?;
        let names = Vec::from_iter(moments.keys().map(|name| format!("`{name}`")));
        Some(format!(
            "Trials began with a copy of {} that had loaded its code; --no-prune starts each anew.",
            words::list(&names)
        ))
    }

    fn make(&self, stage: &Stage) -> io::Result<Option<Checkpoint>> {
        let moments = self.moments.get_or_init(|| {
            let moments = rehearse(stage);
            tracing::info!(?moments, "the services' start-ups have been rehearsed");
            moments.unwrap_or_default()
        });
        if moments.is_empty() {
            return Ok(None);
        }
        // A row that the schema stamped is then no older than in a run that is half as quick.
        let life = self.began.elapsed().min(LONGEST_LIFE);
        let kept_ports = Arc::<KeptPorts>::default();
        let start = Start {
            kept_ports: Some(kept_ports.clone()),
            clock: Rc::new(Clock::of(
                &stage.config.scenario,
                Some(sandbox::Clock::ahead(life)?),
            )),
            ..Start::cold(stage.config)?
        };
        let hold = async |name: &str, launch: Launch| Template::hold(&launch, moments[name]).await;
        let held = start_up(stage, &start, moments.keys(), hold)?;
        let is_whole =
            held.len() == moments.len() && !held.values().any(|it| it.works_in(start.site.dir()));
        let (true, Some(clock), Some(view)) = (is_whole, start.clock.pause(), start.view.get())
        else {
            return Ok(None);
        };
        Ok(Some(Checkpoint {
            templates: held
                .into_iter()
                .map(|(name, it)| (name, it.into()))
                .collect(),
            kept_ports,
            databases: databases_in_variables(stage),
            clock,
            files: view.freeze()?,
            site: start.site,
            _view: start.view,
        }))
    }

    fn free(&self) -> MutexGuard<'_, Vec<Checkpoint>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Checkpoint {
    /// `None` if it is past its time.
    fn resume(self, config: &TrialConfig) -> io::Result<Option<(Checkpoint, Start)>> {
        let is_alive = self.templates.values().all(|it| it.is_alive());
        let Some(clock) = self.clock.resume()?.filter(|_| is_alive) else {
            return Ok(None);
        };
        let start = Start {
            site: self.site.clone(),
            clock: Rc::new(Clock::of(&config.scenario, Some(clock))),
            view: config.views.branch_from(&self.files)?,
            kept_ports: Some(self.kept_ports.clone()),
            templates: self.templates.clone(),
        };
        Ok(Some((self, start)))
    }
}

/// Their URLs, with no port.
fn databases_in_variables(stage: &Stage) -> Vec<String> {
    let links = stage.config.scenario.links.iter();
    let named = links.filter(|link| link.env.is_some());
    Vec::from_iter(named.filter_map(|link| stage.databases.url_through(&link.name, 0)))
}

fn rehearse(stage: &Stage) -> io::Result<BTreeMap<String, Moment>> {
    let services = stage.config.scenario.services.iter();
    let names = services.map(|service| &service.name);
    let rehearse = async |_: &str, launch: Launch| Template::rehearse(&launch).await;
    start_up(stage, &Start::cold(stage.config)?, names, rehearse)
}

/// Gives `each` the command of each of these services, as a trial would start it, and gathers what
/// comes of them. Nothing does if they outrun the timeout, or if the trial is abandoned.
fn start_up<'a, T>(
    stage: &Stage,
    start: &Start,
    services: impl Iterator<Item = &'a String>,
    each: impl AsyncFn(&str, Launch) -> io::Result<Option<T>>,
) -> io::Result<BTreeMap<String, T>> {
    let (runtime, life) = stage.set(start, &Plan::default())?;
    let all = async move {
        let processes = life.runtime();
        let launcher = &processes.launcher;
        let one = async |name: &String| {
            let launch = processes.command(name, Role::Service);
            let launch = launch.and_then(|(command, setting)| launcher.describe(command, &setting));
            let result = each(name, launch.map_err(io::Error::other)?).await?;
            io::Result::Ok(result.map(|it| (name.clone(), it)))
        };
        tokio::select! {
            results = try_join_all(services.map(one)) => results,
            why = launcher.links.capture() => Err(io::Error::other(why)),
            () = tokio::time::sleep(stage.config.timeout) => Ok(Vec::new()),
            () = stage.monitor.abandon.notified() => {
                // The trial itself has yet to hear it.
                stage.monitor.abandon.notify_one();
                Ok(Vec::new())
            }
        }
    };
    let results = runtime.block_on(LocalSet::new().run_until(all))?;
    Ok(results.into_iter().flatten().collect())
}
