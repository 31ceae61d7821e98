//! The manual's shorter examples, with what they take for granted. Its first is `first.rs`.

use std::sync::{Arc, Mutex};

use atmostonce_sim::{Access, Sim, on_all_cores};
use proptest::{prop_assert, proptest};

type Pool = Arc<Mutex<Vec<String>>>;

async fn empty_database() -> Pool {
    Pool::default()
}

async fn place_order(pool: &Pool) {
    pool.lock().unwrap().push("order 42".into());
}

async fn order_names(pool: &Pool) -> Vec<String> {
    pool.lock().unwrap().clone()
}

#[test]
fn a_transaction_that_is_tried_once_holds() {
    Sim::with_state("orders", async || empty_database().await)
        .job("job", |host| async move {
            let pool = host.state().clone();
            host.transaction("db", "place order", Access::Write, async move {
                place_order(&pool).await
            })
            .await
            .into()
        })
        .effects(async |pool| order_names(pool).await)
        .check();
}

#[test]
fn proptest_s_macro_takes_the_plans() {
    let sim = Sim::new("mail").job(
        "job",
        |host| async move { host.effect("mail").await.into() },
    );
    proptest!(|(plan in sim.plans())| {
        let outcome = sim.run_plan(&plan);
        prop_assert!(outcome.holds(), "{outcome}");
    });
}

#[test]
fn a_search_holds_on_all_cores() {
    on_all_cores(|| {
        Sim::new("mail")
            .job("job", async |host| host.effect("mail").await.into())
            .depth(2)
    })
    .check();
}
