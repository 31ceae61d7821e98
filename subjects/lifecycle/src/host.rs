//! One run, from its first attempt to its cleanup.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::Serialize;

use crate::{
    Context, Failed, Fault, Hook, Plugin, Scheduler, budget::Budgets, context::Contexts,
    isolate::Isolated, lock, retry::merge, webhook::Webhook,
};

/// How long things may take.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub attempt: Duration,
    /// Each `finalize`, `ended` and `cleanup` hook, and each job's cleanup.
    pub hook: Duration,
    /// Each `attempted` hook. Nothing waits for those, so they can have longer.
    pub background: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            attempt: Duration::from_secs(600),
            hook: Duration::from_secs(5),
            background: Duration::from_secs(60),
        }
    }
}

/// What the agent is asked to do.
#[derive(Clone)]
pub struct Attempt {
    pub context: Context,
    /// From 1.
    pub number: u32,
    /// What a plugin asked for. The first attempt has none.
    pub instruction: Option<String>,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "ending", rename_all = "kebab-case")]
pub enum Ending {
    /// No plugin asked for another attempt.
    Finished { output: String },
    /// A plugin asked for another attempt, and had no budget left.
    Exhausted { output: String },
    /// An attempt gave no output. It may have had effects, so it is not made again.
    Unknown,
    /// The same, because the caller cancelled.
    Cancelled,
    /// No connection to the agent could be made, so an attempt was not sent. The output is that of
    /// the one before.
    Unreachable {
        #[serde(skip_serializing_if = "Option::is_none")]
        output: Option<String>,
    },
}

/// Why an attempt gave no output.
pub(crate) enum NoOutput {
    Unsent,
    Unknown,
}

/// A hook that went wrong. It does not change how the run ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// The name of the plugin or the job.
    pub name: String,
    pub hook: &'static str,
    pub fault: Fault,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub ending: Ending,
    pub attempts: u32,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a run with this id is open; wait for it to end, or choose another id")]
pub struct AlreadyRunning;

/// Runs any number of runs at once. Dropping it stops every hook that is still going.
#[derive(Default)]
pub struct Host {
    plugins: Vec<(String, Arc<dyn Plugin>)>,
    limits: Limits,
    budgets: Mutex<Budgets>,
    contexts: Contexts,
    scheduler: Scheduler,
    background: Mutex<Vec<Isolated<()>>>,
}

impl Host {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a plugin. When several ask for another attempt, the first that has a budget left gets
    /// it.
    pub fn plugin(mut self, name: &str, plugin: impl Plugin) -> Self {
        self.plugins.push((name.to_owned(), Arc::new(plugin)));
        self
    }

    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// It is swept at the end of each run.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// The runs that have a context.
    pub fn open_runs(&self) -> Vec<String> {
        self.contexts.runs()
    }

    /// Runs `agent` until the plugins accept its output or have spent their budgets, and then ends
    /// the run.
    ///
    /// Dropping the future closes the context and clears the budgets, but calls no more hooks.
    /// [`run_until`](Self::run_until) cancels a run and still calls them.
    pub async fn run<F>(
        &self,
        id: &str,
        agent: impl FnMut(Attempt) -> F,
    ) -> Result<Report, AlreadyRunning>
    where
        F: Future<Output = Result<String, Failed>>,
    {
        self.run_until(id, agent, std::future::pending()).await
    }

    /// Like [`run`](Self::run), but makes no further attempt once `cancel` completes.
    pub async fn run_until<F>(
        &self,
        id: &str,
        mut agent: impl FnMut(Attempt) -> F,
        cancel: impl Future<Output = ()>,
    ) -> Result<Report, AlreadyRunning>
    where
        F: Future<Output = Result<String, Failed>>,
    {
        let agent = |attempt| {
            let output = agent(attempt);
            async { output.await.map_err(|Failed| NoOutput::Unknown) }
        };
        self.drive(id, agent, cancel).await
    }

    /// Like [`run_until`](Self::run_until) for an agent in another process, which can be
    /// [`Ending::Unreachable`].
    pub async fn run_remote(
        &self,
        id: &str,
        agent: &Webhook,
        cancel: impl Future<Output = ()>,
    ) -> Result<Report, AlreadyRunning> {
        self.drive(id, |attempt| agent.send_attempt(attempt), cancel)
            .await
    }

    async fn drive<F>(
        &self,
        id: &str,
        agent: impl FnMut(Attempt) -> F,
        cancel: impl Future<Output = ()>,
    ) -> Result<Report, AlreadyRunning>
    where
        F: Future<Output = Result<String, NoOutput>>,
    {
        let run = OpenRun {
            host: self,
            context: self.contexts.open(id).ok_or(AlreadyRunning)?,
        };
        let mut report = Report {
            ending: Ending::Cancelled,
            attempts: 0,
            problems: Vec::new(),
        };
        report.ending = tokio::select! {
            biased;
            () = pin!(cancel) => Ending::Cancelled,
            ending = self.attempts(&run.context, agent, &mut report) => ending,
        };

        let terminal = run.context.end();
        let ending = report.ending.clone();
        let subscribers = self.start(self.limits.hook, move |plugin| {
            plugin.ended(terminal.clone(), ending.clone())
        });
        self.settle("ended", subscribers, &mut report).await;
        drop(run);

        let id = id.to_owned();
        let cleanups = self.start(self.limits.hook, move |plugin| plugin.cleanup(id.clone()));
        self.settle("cleanup", cleanups, &mut report).await;
        let jobs = self.scheduler.sweep(self.limits.hook).await;
        report
            .problems
            .extend(jobs.into_iter().map(|(name, fault)| Problem {
                name,
                hook: "job-cleanup",
                fault,
            }));
        Ok(report)
    }

    /// The loop ends because every turn spends from a budget.
    async fn attempts<F>(
        &self,
        context: &Context,
        mut agent: impl FnMut(Attempt) -> F,
        report: &mut Report,
    ) -> Ending
    where
        F: Future<Output = Result<String, NoOutput>>,
    {
        let mut instruction = None;
        let mut last_output = None;
        loop {
            report.attempts += 1;
            let attempt = agent(Attempt {
                context: context.clone(),
                number: report.attempts,
                instruction,
            });
            let output = match tokio::time::timeout(self.limits.attempt, attempt).await {
                Ok(Ok(output)) => output,
                Ok(Err(NoOutput::Unsent)) => {
                    report.attempts -= 1;
                    return Ending::Unreachable {
                        output: last_output,
                    };
                }
                Ok(Err(NoOutput::Unknown)) | Err(_) => return Ending::Unknown,
            };
            self.announce(context.clone(), output.clone());

            let shared = context.clone();
            let text = output.clone();
            let hooks = self.start(self.limits.hook, move |plugin| {
                plugin.finalize(shared.clone(), text.clone())
            });
            let requests = merge(self.settle("finalize", hooks, report).await);
            if requests.is_empty() {
                return Ending::Finished { output };
            }
            let mut budgets = lock(&self.budgets);
            match requests
                .into_iter()
                .find(|(plugin, retry)| budgets.spend(context.run(), *plugin, retry))
            {
                Some((_, retry)) => instruction = Some(retry.instruction),
                None => return Ending::Exhausted { output },
            }
            last_output = Some(output);
        }
    }

    fn announce(&self, context: Context, output: String) {
        let started = self.start(self.limits.background, move |plugin| {
            plugin.attempted(context.clone(), output.clone())
        });
        let mut background = lock(&self.background);
        background.retain(|hook| !hook.is_finished());
        background.extend(started);
    }

    /// `hook` is called inside each task, since a plugin can panic before it has returned its
    /// future.
    fn start<T, H>(&self, limit: Duration, hook: H) -> Vec<Isolated<T>>
    where
        T: Send + 'static,
        H: Fn(&dyn Plugin) -> Hook<T> + Clone + Send + 'static,
    {
        let start = |(_, plugin): &(String, Arc<dyn Plugin>)| {
            let plugin = plugin.clone();
            let hook = hook.clone();
            Isolated::start(limit, async move { hook(&*plugin).await })
        };
        self.plugins.iter().map(start).collect()
    }

    /// One value for each plugin. A hook that went wrong counts as if the plugin had none.
    async fn settle<T>(
        &self,
        hook: &'static str,
        started: Vec<Isolated<T>>,
        report: &mut Report,
    ) -> Vec<T>
    where
        T: Default + Send + 'static,
    {
        let mut values = Vec::new();
        for ((name, _), running) in self.plugins.iter().zip(started) {
            values.push(running.settled().await.unwrap_or_else(|fault| {
                report.problems.push(Problem {
                    name: name.clone(),
                    hook,
                    fault,
                });
                T::default()
            }));
        }
        values
    }
}

/// Frees what a run holds, however the run ends.
struct OpenRun<'a> {
    host: &'a Host,
    context: Context,
}

impl Drop for OpenRun<'_> {
    fn drop(&mut self) {
        // In this order, because the id can be used again as soon as its context is closed.
        lock(&self.host.budgets).clear(self.context.run());
        self.context.close();
    }
}
