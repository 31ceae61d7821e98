//! One run of a job or a service, from its start to its end.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use atmostonce_links::Caller;
use atmostonce_model::{Cause, Event, Exit, Printed, Role};
use atmostonce_sandbox::{Probe, Run, Signal};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, spawn_local};

use super::{Broken, Trial};
use crate::capture::Captured;
use atmostonce_scenario::Command;

/// A process that has slept this long has done what it was about to do.
pub(super) const SETTLED: Duration = Duration::from_millis(50);

/// How long a process that never sleeps is waited for, in real time.
pub(super) const BUSY_AT_MOST: Duration = Duration::from_secs(10);

pub(super) struct Running {
    pub run: Run,
    /// The job or service, and why it was started. `None` for set-up and actions.
    pub of: Option<(String, Role)>,
    /// What its output is called in reports.
    label: String,
    /// On the trial's clock.
    pub started: Duration,
    /// The number of the trial's events that came before it.
    pub earlier_events: usize,
    /// What has struck it. It ends by itself unless something does.
    pub cause: Cell<Cause>,
    pub cancelled: Notify,
    /// `crash-one` has killed its first process, and spared the rest.
    pub orphaned: Cell<bool>,
    /// The time for which a fault has held it. That does not count against its deadline.
    pub excused: Cell<Duration>,
    pub held_since: Cell<Option<Duration>>,
    output: RefCell<Vec<JoinHandle<Captured>>>,
}

pub(super) fn exit(exit: atmostonce_sandbox::Exit) -> Exit {
    match exit {
        atmostonce_sandbox::Exit::Code(code) => Exit::Code(code),
        atmostonce_sandbox::Exit::Signal(signal) => Exit::Signal(signal),
    }
}

impl Running {
    pub fn programs(&self) -> Vec<String> {
        let mut names: Vec<String> = self
            .run
            .processes()
            .into_iter()
            .map(|process| process.name)
            .collect();
        names.sort();
        names.dedup();
        names
    }
}

impl Trial {
    pub(super) async fn start(
        self: &Rc<Self>,
        (process, role): (&str, Role),
        command: &Command,
        env: &BTreeMap<String, String>,
    ) -> Result<Rc<Running>, Broken> {
        let _starting = self.starting.read().await;
        self.injector.record(Event::Started {
            process: process.to_owned(),
            role,
        });
        let caller = Caller {
            process: Some(process.to_owned()),
            copy: role == Role::Copy,
            ..Caller::default()
        };
        let label = match role {
            Role::Job | Role::Service => process.to_owned(),
            Role::Recovery => format!("{process} (recover)"),
            Role::Copy => format!("{process} (second copy)"),
        };
        let (run, output) = self
            .launch(command, &caller, env)
            .await
            .map_err(|why| format!("`{process}`: {why}"))?;
        let running = self.keep(
            run,
            vec![output.stdout],
            Some((process.to_owned(), role)),
            label,
        );
        if !self.rig.scenario.folders.is_empty() {
            spawn_local(self.clone().serve_files(running.clone(), caller));
        }
        Ok(running)
    }

    pub(super) async fn start_aside(
        self: &Rc<Self>,
        label: &str,
        command: &Command,
    ) -> Result<Rc<Running>, Broken> {
        let (run, output) = self
            .launch(command, &Caller::default(), &BTreeMap::new())
            .await?;
        Ok(self.keep(
            run,
            vec![output.stdout, output.stderr],
            None,
            label.to_owned(),
        ))
    }

    fn keep(
        &self,
        run: Run,
        pipes: Vec<tokio::net::unix::pipe::Receiver>,
        of: Option<(String, Role)>,
        label: String,
    ) -> Rc<Running> {
        let is_start = |event: &Event| matches!(event, Event::Started { .. });
        let earlier_events = self
            .injector
            .events()
            .iter()
            .rposition(is_start)
            .unwrap_or_default();
        let read = |pipe| spawn_local(Captured::read(pipe, self.rig.scenario.secrets.clone()));
        let running = Rc::new(Running {
            run,
            of,
            label,
            started: self.clock.now(),
            earlier_events,
            cause: Cell::new(Cause::Itself),
            cancelled: Notify::new(),
            orphaned: Cell::new(false),
            excused: Cell::default(),
            held_since: Cell::default(),
            output: RefCell::new(pipes.into_iter().map(read).collect()),
        });
        self.runs.borrow_mut().push(running.clone());
        running
    }

    /// Kills what is left of a run, and gives what it printed and the secrets that were in it.
    pub(super) async fn finish(&self, running: &Running) -> (Option<Printed>, Vec<Event>) {
        running.run.kill_all();
        let (mut text, mut disclosed) = (String::new(), Vec::new());
        for reader in running.output.take() {
            // Only a pipe that was handed to a process outside the trial can stay open.
            let Ok(Ok(captured)) = tokio::time::timeout(Duration::from_secs(10), reader).await
            else {
                continue;
            };
            text += &captured.shown(&self.injector.redactor());
            if let Some((process, _)) = &running.of {
                let event = |variable: &String| Event::Disclosed {
                    process: process.clone(),
                    variable: variable.clone(),
                };
                disclosed.extend(captured.disclosed.iter().map(event));
            }
        }
        (
            (!text.trim().is_empty()).then(|| Printed {
                source: running.label.clone(),
                text,
            }),
            disclosed,
        )
    }

    /// Waits for a run to end, and records that. Returns how it ended, and what had to be killed
    /// after its grace although its first process had ended.
    pub(super) async fn supervise(
        &self,
        running: &Running,
        deadline: Option<Duration>,
        grace: Duration,
    ) -> (Exit, Vec<String>) {
        let mut left_behind = Vec::new();
        let ended = async {
            running.run.exited().await;
            if running.cause.get() != Cause::Itself && !running.orphaned.get() {
                running.run.group_gone().await;
            }
        };
        tokio::select! {
            biased;
            () = ended => {}
            () = self.outlast_grace(running, grace) => {
                if running.run.exit().is_some() {
                    left_behind = running.programs();
                }
                running.run.signal_group(Signal::Kill);
                running.run.group_gone().await;
            }
            deadline = self.outrun(running, deadline) => {
                running.cause.set(Cause::Deadline(deadline));
                running.run.kill_all();
                running.run.gone().await;
            }
        }
        let exit = exit(running.run.exited().await);
        if let Some((process, role)) = running.of.clone() {
            self.injector.record(Event::Ended {
                process,
                role,
                exit,
                cause: running.cause.get(),
            });
        }
        (exit, left_behind)
    }

    async fn outlast_grace(&self, running: &Running, grace: Duration) {
        running.cancelled.notified().await;
        self.clock.sleep(grace).await;
        // What is left now would be a leak, so it must not be merely waiting for a core.
        if running.run.exit().is_some() {
            self.rest(&[running.run.probe()], SETTLED).await;
        }
    }

    async fn outrun(&self, running: &Running, deadline: Option<Duration>) -> Duration {
        let Some(deadline) = deadline else {
            return std::future::pending().await;
        };
        let started = self.clock.now();
        loop {
            let counted_to = running.held_since.get().unwrap_or(self.clock.now());
            let spent = counted_to.saturating_sub(started + running.excused.get());
            // A cancelled run is bounded by its grace instead.
            if spent >= deadline && running.cause.get() == Cause::Itself {
                return deadline;
            }
            self.clock
                .sleep(
                    deadline
                        .saturating_sub(spent)
                        .max(Duration::from_millis(20)),
                )
                .await;
        }
    }

    /// Ends once these processes have slept for that long in all. Unlike a plain wait, it means the
    /// same under any load. Processes that never sleep are given a few seconds.
    pub(super) async fn rest(&self, probes: &[Probe], length: Duration) {
        let (started, step) = (Instant::now(), (length / 5).min(Duration::from_millis(25)));
        let is_asleep = || atmostonce_sandbox::are_asleep(probes);
        let (mut slept, mut was_asleep) = (Duration::ZERO, is_asleep());
        while slept < length && started.elapsed() < BUSY_AT_MOST + length {
            self.clock.sleep(step).await;
            let asleep = is_asleep();
            if asleep && was_asleep {
                slept += step;
            }
            was_asleep = asleep;
        }
    }
}
