//! Services: started before the jobs, and again whenever they end.

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::Duration;

use atmostonce_model::Role;
use atmostonce_os::Port;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::spawn_local;

use super::running::Running;
use super::{Broken, Trial};
use crate::Scenario;
use crate::clock::REAL_STALL;
use crate::scenario::{LinkKind, Service, Upstream};

/// A service that ends more often than this in one trial is not going to recover.
const MOST_STARTS: usize = 20;

/// A service that has slept this long has done what it was about to do.
const SETTLED: Duration = Duration::from_millis(50);

pub(super) struct Services(BTreeMap<String, State>);

struct State {
    port: Port,
    ready: watch::Sender<bool>,
}

impl Services {
    pub fn new(scenario: &Scenario) -> io::Result<Services> {
        let state = |service: &Service| {
            Ok((service.name.clone(), State { port: Port::reserve()?, ready: watch::Sender::new(false) }))
        };
        scenario.services.iter().map(state).collect::<io::Result<_>>().map(Services)
    }

    /// Says that a service is on its way down, so that no new connection races its end.
    pub fn mark_down(&self, name: &str) {
        if let Some(state) = self.0.get(name) {
            state.ready.send_replace(false);
        }
    }

    /// Waits until the service is ready. A caller that retries after a crash then always finds it back, however
    /// long it took to start on this machine.
    pub async fn port_when_ready(&self, name: &str) -> u16 {
        let state = &self.0[name];
        let _ = state.ready.subscribe().wait_for(|ready| *ready).await;
        state.port.number()
    }
}

impl Trial {
    pub(super) async fn start_services(self: &Rc<Self>) -> Result<(), Broken> {
        for service in self.rig.scenario.services.clone() {
            let trial = self.clone();
            spawn_local(async move { trial.record_failure(trial.keep_up(&service).await) });
        }
        self.until_services_are_ready().await;
        Ok(())
    }

    async fn until_services_are_ready(&self) {
        for service in &self.rig.scenario.services {
            let sign = if service.ready.is_some() { "its `ready` command to exit 0" } else { "it to listen on $PORT" };
            let _waiting = self.waiting(format!("service `{}` to be ready, that is for {sign}", service.name));
            self.services.port_when_ready(&service.name).await;
        }
    }

    async fn keep_up(self: &Rc<Self>, service: &Service) -> Result<(), Broken> {
        let state = &self.services.0[&service.name];
        let mut env = service.env.clone();
        env.insert("PORT".to_owned(), state.port.number().to_string());
        self.clock.own_port(state.port.number());
        for _ in 0..MOST_STARTS {
            let running = self.start((&service.name, Role::Service), &service.command, &env).await?;
            let become_ready = async {
                self.wait_ready(service, &running, &env).await?;
                state.ready.send_replace(running.cause.get() == atmostonce_model::Cause::Itself);
                std::future::pending().await
            };
            let exit = tokio::select! {
                biased;
                (exit, _) = self.supervise(&running, None, service.grace) => exit,
                broken = become_ready => return broken,
            };
            state.ready.send_replace(false);
            if self.is_baseline {
                return Err(format!("service `{}` ended by itself ({exit}) with no fault injected", service.name));
            }
        }
        Err(format!("service `{}` ended {MOST_STARTS} times in one trial, and was not started again", service.name))
    }

    async fn wait_ready(
        self: &Rc<Self>,
        service: &Service,
        running: &Running,
        env: &BTreeMap<String, String>,
    ) -> Result<(), Broken> {
        let upstream = Some(Upstream::Service(service.name.clone()));
        let is_linked = self
            .rig
            .scenario
            .links
            .iter()
            .any(|link| matches!(&link.kind, LinkKind::Http { upstream: to, .. } if *to == upstream));
        let port = self.services.0[&service.name].port.number();
        let what = format!("the `ready` command of service `{}`", service.name);
        let mut pause = Duration::from_millis(2);
        loop {
            match &service.ready {
                Some(command) => match self.help(&what, command, env).await? {
                    finished if finished.succeeded() => return Ok(()),
                    finished if finished.never_ran() => return Err(finished.complaint(&what)),
                    _ => {}
                },
                None if !is_linked => break,
                None if connect(port).await.is_ok() => return Ok(()),
                None => {}
            }
            self.clock.sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_millis(if service.ready.is_some() { 50 } else { 10 }));
        }
        // With no sign to go by, a service is ready when it first has nothing to do.
        self.settle(&[running.run.probe()]).await;
        Ok(())
    }

    /// Waits until these processes are asleep, and not because a server has yet to answer them.
    async fn settle(&self, probes: &[atmostonce_os::Probe]) {
        for _ in 0..20 {
            self.rest(probes, SETTLED).await;
            if self.tether.in_flight.load(std::sync::atomic::Ordering::Relaxed) == 0 {
                return;
            }
        }
    }

    /// Gives services the time to get over the faults that are under way, and then `linger`.
    pub(super) async fn let_services_finish(&self) {
        let scenario = &self.rig.scenario;
        if !scenario.services.is_empty() {
            let ride_out = async {
                self.conductor.drained(None).await;
                self.clock.sleep(self.conductor.trouble_left()).await;
            };
            tokio::select! {
                biased;
                () = ride_out => {}
                () = self.clock.sleep(scenario.linger.max(REAL_STALL)) => {}
            }
        }
        self.conductor.lift_troubles();
        if scenario.services.is_empty() {
            return;
        }
        self.until_services_are_ready().await;
        self.clock.sleep(scenario.linger).await;
        let runs = scenario.services.iter().flat_map(|service| self.runs_of(&service.name));
        self.settle(&runs.map(|running| running.run.probe()).collect::<Vec<_>>()).await;
    }
}

/// A service that listens on `localhost` may have taken only one of its two addresses.
pub(super) async fn connect(port: u16) -> io::Result<TcpStream> {
    match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
        Err(error) => TcpStream::connect((std::net::Ipv6Addr::LOCALHOST, port)).await.map_err(|_| error),
        connected => connected,
    }
}
