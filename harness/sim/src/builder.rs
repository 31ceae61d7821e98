//! Describing a simulation: its programs and what surrounds them, what must hold, and what to try.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use atmostonce_model::{Accept, Check};
use proptest::strategy::Strategy;

use crate::clock::whole_ms;
use crate::crew::Crew;
use crate::plans::Plans;
use crate::scenario::{Job, Link, Observer, Process, Program, Scenario, Verifier};
use crate::{Case, Claim, Exit, Host, Listener, Outcome, Plan, Record, Stub, outside, world};

/// A scenario for the simulated world. Describe it, then call [`check`](Self::check).
///
/// `S` is the state that each trial gets afresh.
#[must_use = "a simulation does nothing until `check` or `run` is called"]
pub struct Sim<S = ()> {
    pub(crate) scenario: Scenario,
    state: PhantomData<fn() -> S>,
}

impl<S> Clone for Sim<S> {
    fn clone(&self) -> Self {
        Sim {
            scenario: self.scenario.clone(),
            state: PhantomData,
        }
    }
}

impl Sim {
    /// A simulation whose trials have no state but the stubs'.
    pub fn new(name: &str) -> Sim {
        Sim {
            scenario: Scenario::new(name, Rc::new(|| Ok(Box::new(Arc::new(()))))),
            state: PhantomData,
        }
    }
}

fn state_of<S: 'static>(state: &dyn Any) -> &Arc<S> {
    state.downcast_ref().expect("a `Sim<S>` sets up an `S`")
}

fn job_program<S: 'static, F>(job: impl Fn(Host<S>) -> F + 'static) -> Program
where
    F: Future<Output = Exit> + 'static,
{
    let job = Rc::new(job);
    Rc::new(move |line, state, _| {
        let job = job.clone();
        let state = state_of::<S>(state).clone();
        // The closure itself runs on the host too, so that it may spawn.
        Box::pin(async move { job(Host { line, state }).await })
    })
}

fn observer<S: 'static, T>(what: String, observe: impl AsyncFn(&S) -> T + 'static) -> Observer<T> {
    Rc::new(move |state| outside::run(&what, async { observe(state_of::<S>(state)).await }))
}

impl<S: 'static> Sim<S> {
    /// A simulation in which `setup` makes each trial's state: a clean database, or a `Mutex` that
    /// stands for a disk.
    ///
    /// Like observers and actions, `setup` runs on a real runtime, with no points and no faults.
    pub fn with_state(name: &str, setup: impl AsyncFn() -> S + 'static) -> Sim<S> {
        let setup = move || {
            outside::run("the set-up", async {
                Box::new(Arc::new(setup().await)) as Box<dyn Any>
            })
        };
        Sim {
            scenario: Scenario::new(name, Rc::new(setup)),
            state: PhantomData,
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Scenario)) -> Self {
        change(&mut self.scenario);
        self
    }

    fn link(self, name: &str, routes: &Stub, has_service: bool) -> Self {
        self.with(|it| match routes.config() {
            Ok(config) => it.links.push(Link {
                name: name.to_owned(),
                config,
                duplicate: routes.duplicate,
                has_service,
            }),
            Err(error) => it.mistakes.push(format!("link `{name}`: {error}")),
        })
    }

    /// Adds a stub provider, behind the link `name`.
    pub fn stub(self, name: &str, stub: Stub) -> Self {
        self.link(name, &stub, false)
    }

    /// Adds a long-running program, behind the link `name`. It is started again whenever it ends.
    pub fn service<F>(self, name: &str, service: impl Fn(Host<S>, Listener) -> F + 'static) -> Self
    where
        F: IntoFuture<Output: Into<Exit>> + 'static,
    {
        self.service_behind(name, Stub::new(), service)
    }

    /// Like [`service`](Self::service), with routes on its link. They name points and effects; a
    /// route that has a reply or a look-up is answered by the link.
    pub fn service_behind<F>(
        self,
        name: &str,
        routes: Stub,
        service: impl Fn(Host<S>, Listener) -> F + 'static,
    ) -> Self
    where
        F: IntoFuture<Output: Into<Exit>> + 'static,
    {
        let service = Rc::new(service);
        let program: Program = Rc::new(move |line, state, listener| {
            let service = service.clone();
            let state = state_of::<S>(state).clone();
            let listener = listener.expect("a service is given a listener");
            Box::pin(async move { service(Host { line, state }, listener).await.into() })
        });
        let process = Process {
            name: name.to_owned(),
            program,
            job: None,
        };
        self.with(|it| it.processes.push(process))
            .link(name, &routes, true)
    }

    /// Adds a job. Jobs start together, and the trial ends when they have. A panic in `job` is a
    /// finding.
    pub fn job<F>(self, name: &str, job: impl Fn(Host<S>) -> F + 'static) -> Self
    where
        F: Future<Output = Exit> + 'static,
    {
        let process = Process {
            name: name.to_owned(),
            program: job_program(job),
            job: Some(Job::default()),
        };
        self.with(|it| it.processes.push(process))
    }

    fn last_job(self, method: &str, change: impl FnOnce(&mut Job, &Program)) -> Self {
        self.with(|it| match it.processes.last_mut() {
            Some(Process {
                program,
                job: Some(job),
                ..
            }) => change(job, program),
            _ => it.mistakes.push(format!(
                "`{method}` applies to a job; call it right after `job`"
            )),
        })
    }

    /// For the job added last: runs this after a crash, a cancellation, or an [`Exit`] that is not
    /// done.
    pub fn recover<F>(self, recover: impl Fn(Host<S>) -> F + 'static) -> Self
    where
        F: Future<Output = Exit> + 'static,
    {
        self.last_job("recover", |job, _| job.recover = Some(job_program(recover)))
    }

    /// For the job added last: it is its own [`recover`](Self::recover).
    pub fn rerun(self) -> Self {
        self.last_job("rerun", |job, program| job.recover = Some(program.clone()))
    }

    /// For the job added last: the most runs in all, recoveries included. The default is 3.
    pub fn attempts(self, attempts: u32) -> Self {
        self.last_job("attempts", |job, _| job.attempts = attempts.max(1))
    }

    /// For the job added last: it starts when that job has ended, recoveries and all.
    pub fn after(self, other: &str) -> Self {
        self.last_job("after", |job, _| job.after = Some(other.to_owned()))
    }

    /// For the job added last: a run that takes longer, in virtual time, fails `settles`. The time
    /// for which `overlap` or `pause` holds it does not count.
    pub fn deadline(self, deadline: Duration) -> Self {
        self.last_job("deadline", |job, _| job.deadline = Some(deadline))
    }

    /// For the job added last: also explores `overlap`, which holds each operation while a second
    /// copy runs.
    pub fn overlap(self) -> Self {
        self.last_job("overlap", |job, _| job.overlap = true)
    }

    /// For the job added last: also explores `pause`, which stops it for this long while its
    /// recovery runs.
    pub fn pause(self, length: Duration) -> Self {
        self.last_job("pause", |job, _| job.pause = Some(length))
    }

    /// Adds something that the world does. It is tried before every point, as the fault `name`.
    pub fn action(self, name: &str, action: impl AsyncFn(&S) + 'static) -> Self {
        let action = observer(format!("the action `{name}`"), action);
        self.with(|it| it.actions.push((name.to_owned(), action)))
    }

    /// Reads effects from the state: one for each name returned. It runs after each run of a job,
    /// and at the end.
    pub fn effects(self, effects: impl AsyncFn(&S) -> Vec<String> + 'static) -> Self {
        self.with(|it| it.effects = Some(observer("`effects`".into(), effects)))
    }

    /// Reads stored claims, just before the effects. With it, [`Exit::done`] claims nothing.
    pub fn claims(self, claims: impl AsyncFn(&S) -> Vec<(String, Claim)> + 'static) -> Self {
        self.with(|it| {
            it.claims = Some(observer("`claims`".into(), claims));
            it.rules.claims_given = true;
            it.rules.done_exit.clear();
        })
    }

    /// How often each effect from [`Host::effect`] or
    /// [`effects`](Self::effects) may happen. The default is 1.
    pub fn limit(self, limit: u32) -> Self {
        self.with(|it| it.rules.observed_limit = limit)
    }

    /// Checks that every effect of the baseline has happened by the end.
    pub fn at_least_once(self) -> Self {
        self.with(|it| it.rules.at_least_once = true)
    }

    /// Checks that a job which had the whole reply to an effect ends up claiming it done.
    pub fn no_false_unknown(self) -> Self {
        self.with(|it| it.rules.no_false_unknown = true)
    }

    /// Checks that all of these effects happen, or none.
    pub fn atomic(self, effects: &[&str]) -> Self {
        let effects = effects.iter().map(ToString::to_string).collect();
        self.with(|it| it.rules.atomic.push(effects))
    }

    /// Checks that `second` never happens unless `first` has.
    pub fn before(self, first: &str, second: &str) -> Self {
        self.with(|it| it.rules.before.push([first.to_owned(), second.to_owned()]))
    }

    /// Checks that no request is tried more often than this in a row.
    pub fn max_attempts(self, most: u32) -> Self {
        self.with(|it| it.rules.max_attempts = Some(most))
    }

    /// Adds a check of your own, run at the end of each trial. An `Err` fails `custom`.
    pub fn verify(self, check: impl AsyncFn(&S, &Record) -> Result<(), String> + 'static) -> Self {
        let verifier: Verifier = Rc::new(move |state, record| {
            outside::run("`verify`", async {
                check(state_of::<S>(state), record).await
            })
        });
        self.with(|it| it.verifiers.push(verifier))
    }

    /// Turns a check off, by its name.
    pub fn skip(self, check: &str) -> Self {
        self.with_check(check, |it, check| it.rules.skip.push(check))
    }

    /// Accepts the findings of `check` whose plans all match the glob `faults`. One that no seed
    /// needs fails the test.
    pub fn accept(self, check: &str, faults: &str, reason: &str) -> Self {
        let reason = reason.to_owned();
        let faults = Some(faults.to_owned());
        self.with_check(check, |it, check| {
            it.accepts.push(Accept {
                check,
                reason,
                faults,
            })
        })
    }

    /// Adds a pinned plan. At depth 0 only the cases run.
    pub fn case(self, case: Case) -> Self {
        self.with(|it| it.cases.push(case))
    }

    fn with_check(self, name: &str, change: impl FnOnce(&mut Scenario, Check)) -> Self {
        self.with(|it| match name.parse() {
            Ok(check) => change(it, check),
            Err(error) => it.mistakes.push(error.to_string()),
        })
    }

    /// The most faults in one trial. The default is 1.
    pub fn depth(self, depth: usize) -> Self {
        self.with(|it| it.depth = depth)
    }

    /// The kinds of fault to try, actions included. `"default"` stands for the default kinds.
    pub fn faults(self, kinds: &[&str]) -> Self {
        self.with(|it| it.kinds = kinds.iter().map(ToString::to_string).collect())
    }

    /// Plans every repeat of an operation, not only the first two and the last, and both of two
    /// faults that nobody could tell apart.
    pub fn no_prune(self) -> Self {
        self.with(|it| it.prune = false)
    }

    /// Stops at the first finding.
    pub fn fail_fast(self) -> Self {
        self.with(|it| it.fail_fast = true)
    }

    /// Samples this many plans in place of trying all, and shrinks those that fail.
    pub fn random(self, plans: usize) -> Self {
        self.with(|it| it.random = Some(plans))
    }

    /// Searches under each of these seeds, until one does not hold. The default is the seed 0.
    ///
    /// A seed sets the latencies, the order in which hosts run, the sample, and with `--cfg
    /// tokio_unstable` the ties of `select!`.
    pub fn seeds(self, seeds: impl IntoIterator<Item = u64>) -> Self {
        const MOST: usize = 1 << 20;
        self.with(|it| {
            it.seeds = seeds.into_iter().take(MOST + 1).collect();
            it.mistakes
                .extend((it.seeds.len() > MOST).then(|| format!("give at most {MOST} seeds")));
        })
    }

    /// The range from which each hop's latency is drawn, in whole milliseconds. The default is 1 to
    /// 3 ms.
    pub fn latency(self, range: RangeInclusive<Duration>) -> Self {
        self.with(|it| {
            it.latency_ms = whole_ms(*range.start())..=whole_ms(*range.end());
            if range.is_empty() {
                let mistake = "the latency's range is empty; put the lower end first";
                it.mistakes.push(mistake.into());
            }
        })
    }

    /// How long a stall, an outage or a delay lasts when its fault does not say. The default is 15
    /// minutes.
    pub fn stall(self, stall: Duration) -> Self {
        self.with(|it| it.stall = Duration::from_millis(whole_ms(stall)))
    }

    /// Time for services to finish after the last job. By default they get it until they have
    /// settled.
    pub fn linger(self, linger: Duration) -> Self {
        self.with(|it| it.linger = Some(linger))
    }

    /// A trial that takes longer, in virtual time, fails `settles`. Without this, one of over 6
    /// hours is inconclusive.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|it| it.timeout = Some(timeout))
    }

    /// Makes it an error, not a warning, when two runs of one plan differ, and runs every plan of
    /// one fault twice.
    pub fn strict(self) -> Self {
        self.with(|it| it.strict = true)
    }

    /// Runs the search, and prints its summary.
    ///
    /// # Panics
    ///
    /// Unless the verdict is that it holds. The message has each finding's timeline and the command
    /// that replays it.
    #[track_caller]
    pub fn check(&self) {
        self.run().check();
    }

    /// Runs the search, and returns what [`check`](Self::check) would judge.
    pub fn run(&self) -> Outcome {
        world::search(&self.scenario, &Crew::default())
    }

    /// Judges one plan, after the baseline.
    pub fn run_plan(&self, plan: &Plan) -> Outcome {
        world::judge(&self.scenario, plan)
    }

    /// Runs one trial and judges nothing. The error says why it could not be run.
    pub fn record(&self, plan: &Plan) -> Result<Record, String> {
        world::record(&self.scenario, plan)
    }

    /// A proptest strategy for plans of up to [`depth`](Self::depth) faults that all fire, each
    /// with a seed of its own. A plan shrinks to fewer faults, and to the seed 0.
    pub fn plans(&self) -> impl Strategy<Value = Plan> + use<S> {
        Plans::new(self.scenario.clone())
    }
}
