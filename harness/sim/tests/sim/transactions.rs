//! The hand-over to a real runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use atmostonce_sim::{Access, Exit, Host, Interrupted, Sim};

use crate::{MS, SECOND, assert_finds, record};

type Rows = Arc<AtomicU32>;

async fn insert(host: &Host<Rows>) -> Result<u32, Interrupted> {
    let rows = host.state().clone();
    let work = async move {
        // Real time passes here.
        tokio::time::sleep(2 * MS).await;
        rows.fetch_add(1, Relaxed)
    };
    let transaction = host.transaction("db", "insert", Access::Write, work);
    let result = tokio::time::timeout(SECOND, transaction).await;
    result.unwrap_or(Err(Interrupted::Lost))
}

fn with_rows() -> Sim<Rows> {
    Sim::with_state("rows", async || Rows::default())
        .effects(async |rows| vec!["row".into(); rows.load(Relaxed) as usize])
}

#[test]
fn virtual_time_stands_still_during_a_transaction() {
    let sim = with_rows().job("job", |host| async move {
        assert_eq!(insert(&host).await, Ok(0));
        assert_eq!(insert(&host).await, Ok(1));
        assert_eq!(host.elapsed().as_millis(), 0);
        host.effect("checked").await.into()
    });
    assert_eq!(record(&sim, &[]).count("checked"), 1);
}

#[test]
fn every_fault_strikes_before_or_after_a_whole_transaction() {
    let sim = with_rows().job("job", |host| async move {
        let result = insert(&host).await;
        host.effect(&format!("{result:?}")).await.into()
    });
    let lost = Some("Err(Lost)");
    for (kind, heard, rows) in [
        ("drop-request", lost, 0),
        ("drop-reply", lost, 1),
        ("stall-request", lost, 0),
        ("stall-reply", lost, 1),
        ("late", lost, 1),
        ("outage", lost, 0),
        ("outage-after", lost, 1),
        ("delay", lost, 1),
        ("abort", Some("Err(Aborted)"), 0),
        ("crash", None, 0),
        ("crash-after", None, 1),
        ("cancel", None, 0),
        ("cancel-after", None, 1),
    ] {
        let trial = record(&sim, &[&format!("{kind} at db insert #1")]);
        let said = ["Ok(0)", "Err(Lost)", "Err(Aborted)"]
            .into_iter()
            .find(|said| trial.count(said) > 0);
        assert_eq!((kind, said, trial.count("row")), (kind, heard, rows));
    }
}

#[test]
fn only_an_aborted_transaction_may_be_tried_again() {
    let sim = |again: fn(Interrupted) -> bool| {
        with_rows().job("job", move |host| async move {
            match insert(&host).await {
                Err(error) if again(error) => insert(&host).await.into(),
                result => Exit::from(result),
            }
        })
    };
    sim(|error| error == Interrupted::Aborted)
        .depth(2)
        .strict()
        .check();
    assert_finds(&sim(|_| true), "at-most-once", "drop-reply at db insert #1");
}
