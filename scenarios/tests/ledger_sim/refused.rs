//! A call whose connection is refused gives its id back, whatever happens to that.

use std::{
    future::{Ready, ready},
    io,
    task::{Context, Poll},
};

use atmostonce_sim::{
    Claim::{Done, Unknown},
    Sim,
};
use subject_http::{Client, http::Uri};
use subject_store::Dialect;
use tower_service::Service;

use crate::world::{Provider::Http, SLOW_INTENT, World, call, expect, hear, id, ledger_with};

/// The simulation's outages take the connection and then drop it.
#[derive(Clone)]
struct Refusing<Connector>(Connector);

impl<Connector: Service<Uri>> Service<Uri> for Refusing<Connector> {
    type Response = Connector::Response;
    type Error = io::Error;
    type Future = Ready<io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(Err(io::ErrorKind::ConnectionRefused.into()))
    }
}

fn refused_at_first() -> Sim<World> {
    let sim = Http
        .sim("refused", Dialect::Sqlite)
        .job("shop", |shop| async move {
            let ledger = ledger_with(&shop, Client::new(Refusing(shop.connector())));
            hear(&shop, ledger.call(&id(), &Http.charge()).await);
            call(shop, Http).await
        });
    sim.recover(|shop| call(shop, Http)).attempts(1)
}

#[test]
fn a_refused_call_is_sent_by_the_next_try_unless_its_intent_could_not_be_deleted() {
    expect(
        refused_at_first(),
        &[SLOW_INTENT],
        1,
        Done,
        &["not sent, dispatch: unreachable", "done"],
    );
    let told = &[
        "unknown, dispatch: unreachable, receipt: not-stored",
        "unknown",
    ];
    expect(
        refused_at_first(),
        &["abort at db release intent #1"],
        0,
        Unknown,
        told,
    );
}

#[test]
fn a_refused_call_and_its_next_try_hold_under_any_fault() {
    refused_at_first().overlap().check();
}
