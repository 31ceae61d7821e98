//! One run of a command, as a trial signals and watches it, and what it printed.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use atmostonce_links::{Injector, Peer};
use atmostonce_model::{Event, Exit, Printed};
use atmostonce_sandbox::{Run, Signal, SleepSampler};
use atmostonce_trial::{RunHandle, Sleeping};
use tokio::task::JoinHandle;

use crate::capture::Captured;
use crate::links::Mock;

pub(super) struct ProcessRun {
    pub run: Run,
    /// The job or service. `None` for set-up and actions.
    pub process: Option<String>,
    /// What its output is called in reports.
    pub label: String,
    /// The sandbox tells of the timers that it sets.
    pub is_traced: bool,
    pub readers: RefCell<Vec<JoinHandle<Captured>>>,
}

pub(super) fn to_model(exit: atmostonce_sandbox::Exit) -> Exit {
    match exit {
        atmostonce_sandbox::Exit::Code(code) => Exit::Code(code),
        atmostonce_sandbox::Exit::Signal(signal) => Exit::Signal(signal),
    }
}

impl ProcessRun {
    /// Its server on this port, unless that has been closed.
    pub fn mock_at(&self, port: u16) -> Option<Mock> {
        let listeners = self.run.listeners();
        let earlier = listeners.iter().take_while(|it| it.port != port);
        let index = BTreeSet::from_iter(earlier.map(|it| it.port)).len();
        let on_port = listeners.iter().filter(|it| it.port == port);
        let mut addresses = on_port.map(|it| it.address);
        let address = addresses.find(|address| self.run.owner_of(*address).is_some())?;
        Some(Mock { index, address })
    }

    /// Kills what is left of it, and gives what it printed and the secrets that were in that.
    pub async fn finish(&self, injector: &Injector) -> (Option<Printed>, Vec<Event>) {
        self.run.kill_all();
        let mut text = String::new();
        let mut disclosed = Vec::new();
        for reader in self.readers.take() {
            // Only a pipe that was handed to a process outside the trial can stay open.
            let read = tokio::time::timeout(Duration::from_secs(10), reader).await;
            let Ok(Ok(captured)) = read else { continue };
            text += &captured.shown(&injector.redactor());
            for variable in captured.disclosed {
                let process = self.process.clone();
                disclosed.extend(process.map(|process| Event::Disclosed { process, variable }));
            }
        }
        let source = self.label.clone();
        let printed = (!text.trim().is_empty()).then_some(Printed { source, text });
        (printed, disclosed)
    }
}

impl RunHandle for ProcessRun {
    fn exit(&self) -> Option<Exit> {
        self.run.exit().map(to_model)
    }

    async fn exited(&self) -> Exit {
        to_model(self.run.exited().await)
    }

    async fn group_gone(&self) {
        self.run.group_gone().await;
    }

    async fn gone(&self) {
        self.run.gone().await;
    }

    fn is_gone(&self) -> bool {
        self.run.is_gone()
    }

    fn processes(&self) -> Vec<(u32, String)> {
        let processes = self.run.processes().into_iter();
        processes.map(|each| (each.pid, each.name)).collect()
    }

    fn caller(&self, peer: Peer) -> Option<u32> {
        match peer {
            Peer::Socket(address) => self.run.owner_of(address),
            Peer::Pid(pid) => {
                (self.run.processes().iter().any(|each| each.pid == pid)).then_some(pid)
            }
            Peer::Unknown => None,
        }
    }

    fn is_first(&self, pid: u32) -> bool {
        self.run.is_first(pid)
    }

    fn kill_all(&self) {
        self.run.kill_all();
    }

    fn kill_group(&self) {
        self.run.signal_group(Signal::Kill);
    }

    fn kill_one(&self, pid: u32) {
        self.run.kill_one(pid);
    }

    fn pause(&self) {
        self.run.signal_group(Signal::Stop);
    }

    async fn resume(&self) {
        self.run.signal_group(Signal::Continue);
    }

    fn is_asleep(&self) -> bool {
        atmostonce_sandbox::are_asleep(&[self.run.probe()])
    }

    fn may_wake_by_itself(&self) -> bool {
        let has_hidden_timer = !self.is_traced || self.run.sets_timers();
        has_hidden_timer || self.sampler()().is_none_or(|sleep| sleep.has_timer)
    }

    fn sampler(&self) -> impl FnMut() -> Option<Sleeping> {
        let mut sampler = SleepSampler::default();
        let mut last = None;
        let mut wakes = 0;
        move || {
            let sleep = sampler.sample(&[self.run.probe()])?;
            wakes += u64::from(last.replace(sleep) != Some(sleep));
            let has_timer = sleep.has_timer;
            Some(Sleeping { wakes, has_timer })
        }
    }
}
