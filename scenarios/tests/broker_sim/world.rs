//! The broker, turn clients and a model in one simulation, on a real database.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use atmostonce_sim::{Claim, Exit, Host, Listener, Sim, Stub};
use axum::Router;
use scenarios::simulated::{Stores, client, store};
use subject_broker::{
    Broker, Call, Captures, Digest, Endpoint, Identity, Limits, Name, SCHEMA, Stream, Turn,
    TurnClient,
};
use subject_store::{Dialect, Store, params};

use crate::machine::{OUTPUT, Simulated, Worker};
use crate::relay::{self, Relayed};

const TOKEN: &str = "simulation";
const TABLES: &[&str] = &[
    "executions",
    "leases",
    "quotas",
    "sessions",
    "turns",
    "history",
    "chunks",
    "seals",
    "abandoned",
];

pub struct World {
    store: Store,
    lease: Duration,
    markers: Mutex<Vec<String>>,
    workers: Mutex<BTreeMap<Digest, Worker>>,
    publishers: Mutex<BTreeMap<String, Router>>,
}

/// A simulation with no jobs yet.
pub fn simulation(name: &str, dialect: Dialect) -> Sim<World> {
    with_lease(name, dialect, Limits::default().lease)
}

/// The same with another lease. A client's patience lasts for two leases, and a stall or an outage
/// for three.
pub fn with_lease(name: &str, dialect: Dialect, lease: Duration) -> Sim<World> {
    bare(name, dialect, lease)
        .service("broker", serve)
        .service("publisher", relay::serve)
        .claims(async |world| world.claims().await)
}

/// It has no services and no claims.
pub fn bare(name: &str, dialect: Dialect, lease: Duration) -> Sim<World> {
    let stores = Stores::new(dialect, SCHEMA, TABLES);
    let setup = async move || World {
        store: stores.emptied().await,
        lease,
        markers: Mutex::default(),
        workers: Mutex::default(),
        publishers: Mutex::default(),
    };
    Sim::with_state(name, setup)
        .linger(Duration::ZERO)
        .stub("model", Stub::new().effect("POST /", "ask {body.session}"))
        .effects(async |world| world.effects().await)
        .verify(async |world, _| world.verify().await)
        .stall(3 * lease)
}

/// Adds a session whose one turn runs a command of this many milliseconds, in a workspace of the
/// same name.
pub fn with_turn(sim: Sim<World>, session: &'static str, millis: u32) -> Sim<World> {
    sim.before(&format!("admit {session}"), &format!("ask {session}"))
        .job(session, move |host| turn(host, session, millis))
}

async fn serve(host: Host<World>, listener: Listener) -> std::io::Result<()> {
    let store = store(&host, &host.state().store);
    let mut limits = Limits::default();
    (limits.lease, limits.slack) = (host.state().lease, host.state().lease);
    let broker = Broker::new(store, Simulated(host.clone()), client(&host), limits);
    tokio::spawn(broker.clone().sweep());
    axum::serve(listener, broker.router(&TOKEN.parse().unwrap())).await
}

pub async fn turn(host: Host<World>, session: &'static str, millis: u32) -> Exit {
    let patience = 2 * host.state().lease;
    let client = TurnClient {
        store: store(&host, &host.state().store),
        http: client(&host),
        broker: Endpoint::new("http://broker", TOKEN.parse().ok()).unwrap(),
        model: Endpoint::new("http://model", None).unwrap(),
        listen: Relayed { host, session },
        patience,
    };
    let arguments =
        serde_json::json!({ "command": millis.to_string(), "timeout_ms": millis + 1000 });
    let [session, id, workspace, call] =
        [session, "t", session, "1"].map(|name| name.parse().unwrap());
    let turn = Turn {
        session,
        id,
        workspace,
        calls: vec![Call {
            id: call,
            arguments,
        }],
    };
    client
        .run(&turn, tokio::sync::watch::channel(false).1)
        .await
        .into()
}

impl World {
    pub fn mark(&self, workspace: &Name) {
        self.markers
            .lock()
            .unwrap()
            .push(format!("x in {workspace}"));
    }

    pub fn workers(&self) -> MutexGuard<'_, BTreeMap<Digest, Worker>> {
        self.workers.lock().unwrap()
    }

    pub fn publishers(&self) -> MutexGuard<'_, BTreeMap<String, Router>> {
        self.publishers.lock().unwrap()
    }

    /// Strikes the workers whose output is still in the spool.
    pub fn strike_workers(&self, fate: Worker) {
        let mut workers = self.workers();
        workers
            .values_mut()
            .filter(|worker| matches!(worker, Worker::RunsUntil(_)))
            .for_each(|worker| *worker = fate);
    }

    /// The rows of a query for two columns of text.
    pub async fn pairs(&self, sql: &'static str) -> Vec<(String, String)> {
        let rows = self
            .store
            .read(
                "observe",
                move |tx| async move { tx.all(sql, params![]).await },
            )
            .await
            .unwrap();
        rows.iter()
            .map(|row| (row.get(0).unwrap(), row.get(1).unwrap()))
            .collect()
    }

    pub async fn statuses(&self) -> Vec<(String, String)> {
        self.pairs("SELECT session_id, status FROM history ORDER BY session_id")
            .await
    }

    async fn effects(&self) -> Vec<String> {
        let admitted = self
            .statuses()
            .await
            .into_iter()
            .map(|(session, _)| format!("admit {session}"));
        admitted
            .chain(self.markers.lock().unwrap().clone())
            .collect()
    }

    async fn claims(&self) -> Vec<(String, Claim)> {
        let claim = |status: &str| match status {
            "exited" => Claim::Done,
            "not-started" => Claim::Failed,
            _ => Claim::Unknown,
        };
        self.statuses()
            .await
            .iter()
            .map(|(session, status)| (format!("x in {session}"), claim(status)))
            .collect()
    }

    /// What was admitted as exited reads back whole.
    async fn verify(&self) -> Result<(), String> {
        for (session, _) in self
            .statuses()
            .await
            .iter()
            .filter(|(_, status)| status == "exited")
        {
            let [session, turn, call] = [session, "t", "1"].map(|name| name.parse().unwrap());
            let id = Identity {
                session,
                turn,
                call,
            }
            .execution();
            let mut reader = Captures::new(self.store.clone())
                .read(&id, Stream::Stdout)
                .await
                .unwrap();
            let read = (reader.next().await, reader.next().await);
            if read != (Ok(Some(OUTPUT.to_vec())), Ok(None)) {
                return Err(format!("the output reads back as {read:?}"));
            }
        }
        Ok(())
    }
}
