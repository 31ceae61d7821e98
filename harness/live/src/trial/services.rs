//! Services: started before the jobs, and again whenever they end.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::{Cause, Role};
use atmostonce_sandbox::{Exit, Port};
use tokio::sync::{Notify, watch};
use tokio::task::spawn_local;

use super::running::{Running, SETTLED};
use super::{Broken, Trial};
use atmostonce_scenario::Scenario;
use atmostonce_scenario::Service;

/// A service that ends more often than this in one trial is not going to recover.
const MOST_STARTS: usize = 20;

pub(super) struct Services {
    states: BTreeMap<String, State>,
    started: Cell<bool>,
    early_call: Notify,
    ends_expected_from: Cell<Option<Duration>>,
}

struct State {
    port: Port,
    ready: watch::Sender<bool>,
}

impl Services {
    pub fn new(scenario: &Scenario) -> io::Result<Services> {
        let state = |service: &Service| {
            Ok((
                service.name.clone(),
                State {
                    port: Port::reserve()?,
                    ready: watch::Sender::new(false),
                },
            ))
        };
        let states = scenario
            .services
            .iter()
            .map(state)
            .collect::<io::Result<_>>()?;
        Ok(Services {
            states,
            started: Cell::new(false),
            early_call: Notify::new(),
            ends_expected_from: Cell::new(None),
        })
    }

    /// A service that exits 0 after this time has finished, as one does whose last line is `sleep
    /// 100`. It is only seen to end because the trial waits so long.
    pub fn expect_ends_from(&self, time: Duration) {
        self.ends_expected_from
            .set(self.ends_expected_from.get().or(Some(time)));
    }

    /// Ends when a request is waiting for services that nobody has started.
    pub async fn called_too_soon(&self) {
        self.early_call.notified().await;
    }

    /// Says that a service is on its way down, so that no new connection races its end.
    pub fn mark_down(&self, name: &str) {
        if let Some(state) = self.states.get(name) {
            state.ready.send_replace(false);
        }
    }

    /// Waits until the service is ready. A caller that retries after a crash then always finds it
    /// back, however long it took to start on this machine.
    pub async fn port_when_ready(&self, name: &str) -> u16 {
        if !self.started.get() {
            self.early_call.notify_waiters();
        }
        let state = &self.states[name];
        let _ = state.ready.subscribe().wait_for(|ready| *ready).await;
        state.port.number()
    }
}

impl Trial {
    pub(super) fn start_services(self: &Rc<Self>) {
        self.user_files.find_links();
        if self.services.started.replace(true) {
            return;
        }
        for service in self.rig.scenario.services.clone() {
            let trial = self.clone();
            spawn_local(async move { trial.record_failure(trial.keep_up(&service).await) });
        }
    }

    pub(super) async fn until_services_are_ready(&self) {
        for service in &self.rig.scenario.services {
            let sign = if service.ready.is_some() {
                "its `ready` command to exit 0"
            } else {
                "it to listen on $PORT"
            };
            let _waiting = self.waiting(format!(
                "service `{}` to be ready, that is for {sign}",
                service.name
            ));
            self.services.port_when_ready(&service.name).await;
        }
    }

    async fn keep_up(self: &Rc<Self>, service: &Service) -> Result<(), Broken> {
        let state = &self.services.states[&service.name];
        let mut env = service.env.clone();
        env.insert("PORT".to_owned(), state.port.number().to_string());
        self.clock.own_port(state.port.number());
        for _ in 0..MOST_STARTS {
            let running = self
                .start((&service.name, Role::Service), &service.command, &env)
                .await?;
            let become_ready = async {
                self.wait_ready(service, &running, &env).await?;
                state
                    .ready
                    .send_replace(running.cause.get() == Cause::Itself);
                std::future::pending().await
            };
            let has_finished = async {
                let exit = running.run.exited().await;
                let is_expected = self
                    .services
                    .ends_expected_from
                    .get()
                    .is_some_and(|from| self.clock.now() >= from);
                if !is_expected || exit != Exit::Code(0) || running.cause.get() != Cause::Itself {
                    std::future::pending().await
                }
            };
            let exit = tokio::select! {
                biased;
                () = has_finished => return Ok(()),
                (exit, _) = self.supervise(&running, None, service.grace) => exit,
                broken = become_ready => return broken,
            };
            state.ready.send_replace(false);
            if self.is_baseline {
                return Err(format!(
                    "service `{}` ended by itself ({exit}) with no fault injected",
                    service.name
                ));
            }
        }
        Err(format!(
            "service `{}` ended {MOST_STARTS} times in one trial, and was not started again",
            service.name
        ))
    }

    async fn wait_ready(
        self: &Rc<Self>,
        service: &Service,
        running: &Running,
        env: &BTreeMap<String, String>,
    ) -> Result<(), Broken> {
        let port = self.services.states[&service.name].port.number();
        let links: Vec<_> = self
            .rig
            .scenario
            .links
            .iter()
            .filter(|link| link.leads_to(&service.name))
            .collect();
        // These links hold every request until the service is ready, so its `ready` command must go
        // around them.
        let mut env = env.clone();
        env.extend(links.iter().filter_map(|link| link.variable(port)));
        let what = format!("the `ready` command of service `{}`", service.name);
        let mut pause = Duration::from_millis(2);
        loop {
            match &service.ready {
                Some(command) => match self.help(&what, command, &env).await? {
                    finished if finished.succeeded() => return Ok(()),
                    finished if finished.never_ran() => return Err(finished.complaint(&what)),
                    _ => {}
                },
                None if links.is_empty() => break,
                None if crate::links::connect_locally(port).await.is_ok() => return Ok(()),
                None => {}
            }
            self.clock.sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_millis(if service.ready.is_some() {
                50
            } else {
                10
            }));
        }
        // With no sign to go by, a service is ready when it first has nothing to do.
        self.until_asleep(&[running.run.probe()]).await;
        Ok(())
    }

    /// Waits until these processes are asleep, and not because a server has yet to answer them.
    pub(super) async fn until_asleep(&self, probes: &[atmostonce_sandbox::Probe]) {
        for _ in 0..20 {
            self.rest(probes, SETTLED).await;
            if self
                .tether
                .in_flight
                .load(std::sync::atomic::Ordering::Relaxed)
                == 0
            {
                return;
            }
        }
    }
}
