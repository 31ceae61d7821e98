//! Describing a simulation: its programs, and what surrounds them.

mod checks;
mod search;

use std::any::Any;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::scenario::{Job, Link, Observer, Process, Program, Scenario};
use crate::{Claim, Exit, Host, Listener, Stub, outside};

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
        let (job, host) = (
            job.clone(),
            Host {
                line,
                state: state_of::<S>(state).clone(),
            },
        );
        // The closure itself runs on the host too, so that it may spawn.
        Box::pin(async move { job(host).await })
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

    fn link(self, name: &str, routes: &Stub, service: Option<usize>) -> Self {
        self.with(|it| match routes.config() {
            Ok(config) => it.links.push(Link {
                name: name.to_owned(),
                config,
                duplicate: routes.duplicate,
                service,
            }),
            Err(error) => it.mistakes.push(format!("link `{name}`: {error}")),
        })
    }

    /// Adds a stub provider, behind the link `name`.
    pub fn stub(self, name: &str, stub: Stub) -> Self {
        self.link(name, &stub, None)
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
            let (service, host) = (
                service.clone(),
                Host {
                    line,
                    state: state_of::<S>(state).clone(),
                },
            );
            Box::pin(async move {
                service(host, listener.expect("a service is given a listener"))
                    .await
                    .into()
            })
        });
        let index = self.scenario.processes.len();
        let process = Process {
            name: name.to_owned(),
            program,
            job: None,
        };
        self.with(|it| it.processes.push(process))
            .link(name, &routes, Some(index))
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
        self.with(|it| {
            it.actions.push((
                name.to_owned(),
                observer(format!("the action `{name}`"), action),
            ))
        })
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
            (it.rules.claims_given, it.rules.done_exit) = (true, Vec::new());
        })
    }
}
