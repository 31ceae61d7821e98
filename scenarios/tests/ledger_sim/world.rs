//! A shop that charges order 42 through the ledger, and the providers that it can charge at.

use std::{
    sync::Mutex,
    time::{Duration, UNIX_EPOCH},
};

use atmostonce_sim::{Case, Claim, Exit, Host, Route, Sim, Stub};
use scenarios::{
    mcp_provider::{Till, router},
    simulated::{self, Stores},
};
use subject_ledger::{
    CallId, Endpoint, Error, Ledger, Lookup, Outcome, Record, Request, SCHEMA, State,
};
use subject_store::{Dialect, Store};

/// The call's id, and the name of its effect.
pub const CHARGE: &str = "charge 42";
pub const RECEIPT: &str = r#"{"order":42}"#;
/// A fault that must change nothing.
pub const SLOW_INTENT: &str = "delay at shop:db record intent #1 for 1s";
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct World {
    pub store: Store,
    /// What the MCP provider has charged.
    charges: Mutex<Vec<u64>>,
    /// What the ledger has told its callers, in order.
    told: Mutex<Vec<String>>,
}

pub type Shop = Host<World>;

#[derive(Clone, Copy)]
pub enum Provider {
    Http,
    Mcp,
}

impl Provider {
    pub fn charge(self) -> Request {
        match self {
            Self::Http => Request::http(endpoint("http://api/v1/charges"), "POST", RECEIPT),
            Self::Mcp => Request::tool(endpoint("http://mcp/mcp"), "charge", RECEIPT),
        }
        .unwrap()
    }

    pub fn lookup(self) -> Lookup {
        match self {
            Self::Http => Lookup::http(endpoint("http://api/v1/charges/42"), "/order", "42"),
            Self::Mcp => {
                Lookup::resource(endpoint("http://mcp/mcp"), "charge://42", "/order", "42")
            }
        }
        .unwrap()
    }

    /// The provider and an empty ledger, with no job yet.
    pub fn sim(self, name: &str, dialect: Dialect) -> Sim<World> {
        match self {
            Self::Http => without_provider(name, dialect).stub("api", api(200)),
            Self::Mcp => without_provider(name, dialect)
                .service("mcp", |host, listener| {
                    axum::serve(listener, router("mcp", Book(host)))
                })
                .effects(async |world| {
                    world
                        .charges
                        .lock()
                        .unwrap()
                        .iter()
                        .map(|order| format!("charge {order}"))
                        .collect()
                }),
        }
    }

    /// The same on SQLite, with a job that makes the call, and makes it once more unless it is
    /// done.
    pub fn checkout(self, name: &str) -> Sim<World> {
        self.sim(name, Dialect::Sqlite)
            .job("shop", move |shop| call(shop, self))
            .rerun()
            .attempts(2)
    }
}

pub fn without_provider(name: &str, dialect: Dialect) -> Sim<World> {
    let stores = Stores::new(dialect, SCHEMA, &["ledger_calls"]);
    let world = async move || World {
        store: stores.emptied().await,
        charges: Mutex::default(),
        told: Mutex::default(),
    };
    Sim::with_state(name, world)
        .linger(Duration::ZERO)
        .claims(stored_claim)
        .strict()
}

/// An HTTP provider that charges, and then answers with this status.
pub fn api(status: u16) -> Stub {
    Stub::new()
        .route(
            Route::new("POST /v1/charges")
                .effect("charge {body.order}")
                .reply(status, RECEIPT),
        )
        .route(
            Route::new("GET /v1/charges/{order}")
                .lookup("charge {path.order}")
                .reply(200, RECEIPT),
        )
}

pub struct Book(pub Shop);

impl Till for Book {
    fn charge(&self, order: u64) {
        self.0.state().charges.lock().unwrap().push(order);
    }

    fn has_charged(&self, order: u64) -> bool {
        self.0.state().charges.lock().unwrap().contains(&order)
    }
}

async fn stored_claim(world: &World) -> Vec<(String, Claim)> {
    let claim = |record: Record| match record.state {
        State::Done => Claim::Done,
        State::Failed => Claim::Failed,
        State::Unknown | State::Errored => Claim::Unknown,
    };
    Vec::from_iter(
        world
            .stored()
            .await
            .map(|record| (CHARGE.to_owned(), claim(record))),
    )
}

impl World {
    pub async fn stored(&self) -> Option<Record> {
        match Ledger::new(self.store.clone(), subject_http::Client::tcp())
            .get(&id())
            .await
        {
            Err(Error::NoSuchCall) => None,
            found => Some(found.unwrap()),
        }
    }

    pub fn told(&self) -> Vec<String> {
        self.told.lock().unwrap().clone()
    }

    pub fn tell(&self, line: String) {
        self.told.lock().unwrap().push(line);
    }
}

pub fn id() -> CallId {
    CallId::new(CHARGE).unwrap()
}

pub fn endpoint(url: &str) -> Endpoint {
    Endpoint::new(url).unwrap()
}

pub fn ledger(shop: &Shop) -> Ledger {
    ledger_with(shop, simulated::client(shop))
}

pub fn ledger_with(shop: &Shop, client: subject_http::Client) -> Ledger {
    let store = simulated::store(shop, &shop.state().store);
    let clock = shop.clone();
    Ledger::new(store, client)
        .with_timeout(TIMEOUT)
        .with_clock(move || UNIX_EPOCH + clock.elapsed())
}

pub async fn call(shop: Shop, provider: Provider) -> Exit {
    hear(&shop, ledger(&shop).call(&id(), &provider.charge()).await)
}

/// Notes an answer as `STATE, DIAGNOSTIC, ...`, and asks for recovery unless it is done.
pub fn hear(shop: &Shop, answer: Result<Outcome, Error>) -> Exit {
    let line = match &answer {
        Ok(Outcome {
            record,
            diagnostics,
        }) => diagnostics
            .iter()
            .fold(record.state.as_str().to_owned(), |line, next| {
                format!("{line}, {next}")
            }),
        Err(Error::Store(diagnostic)) => diagnostic.to_string(),
        Err(Error::NotSent(diagnostic)) => format!("not sent, {diagnostic}"),
        Err(refusal) => format!("{refusal:?}"),
    };
    shop.state().tell(line.clone());
    if answer.is_ok_and(|outcome| outcome.record.state == State::Done) {
        Exit::done()
    } else {
        Exit::unknown(line)
    }
}

/// Under these faults the provider charges so often, the store ends with this claim, and the
/// callers are told this.
#[track_caller]
pub fn expect(sim: Sim<World>, faults: &[&str], charges: u32, claim: Claim, told: &'static [&str]) {
    let case = faults
        .iter()
        .fold(Case::new("the pinned plan"), |case, fault| {
            case.fault(fault)
        });
    let depth = faults.len();
    let was_told = async move |world: &World, trial: &atmostonce_sim::Record| {
        let heard = world.told();
        let is_wrong = trial.faults().len() == depth && heard != told;
        if is_wrong {
            Err(format!("the callers were told {heard:?}, and not {told:?}"))
        } else {
            Ok(())
        }
    };
    sim.depth(0)
        .case(case.effect(CHARGE, charges).claim(CHARGE, claim))
        .verify(was_told)
        .check();
}
