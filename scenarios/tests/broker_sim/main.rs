//! The broker's protocol in the simulated world: the real service, publisher and turn client on a
//! real database, with a simulated machine in place of processes.

mod machine;
mod relay;
mod stuck;
mod world;

use std::time::Duration;

use atmostonce_sim::{Case, Claim, Sim};
use subject_store::Dialect;

use machine::Worker;
use world::{World, simulation, with_lease, with_turn};

const START: &str = "w:broker POST /executions/{id}/start #1";
const RAW_WRITE: &str = "broker:publisher PUT /w/captures/{id}/stdout/{id} #1";

fn one_turn(name: &str, dialect: Dialect) -> Sim<World> {
    with_turn(simulation(name, dialect), "w", 100)
}

/// Whatever happens, the call ends in the history. It is unknown only if its worker was struck.
fn recovering(turn: Sim<World>) -> Sim<World> {
    turn.rerun()
        .attempts(6)
        .action("kill-worker", async |world| {
            world.strike_workers(Worker::Dead)
        })
        .verify(async |world, record| {
            let struck = record
                .faults()
                .iter()
                .any(|fault| fault.starts_with("kill-worker"));
            match world.statuses().await.as_slice() {
                [(_, status)] if status != "unknown" || struck => Ok(()),
                other => Err(format!("the history holds {other:?}")),
            }
        })
}

/// A short lease lapses in an outage just as a long one does, after far fewer retries.
fn under_two_faults(name: &str) -> Sim<World> {
    recovering(with_turn(
        with_lease(name, Dialect::Sqlite, Duration::from_secs(1)),
        "w",
        100,
    ))
    .depth(2)
}

fn finishes(name: &str) -> Case {
    Case::new(name)
        .effect("x in w", 1)
        .effect("ask w", 1)
        .claim("x in w", Claim::Done)
}

#[test]
fn any_one_fault_leaves_at_most_one_run_and_a_true_record() {
    recovering(one_turn("broker", Dialect::Sqlite)).check();
}

#[test]
fn so_it_does_on_postgres_and_mysql() {
    for dialect in [Dialect::Postgres, Dialect::MySql] {
        recovering(one_turn("broker-on-a-server", dialect))
            .faults(&["drop-reply"])
            .check();
    }
}

#[test]
fn so_does_a_sample_of_two_faults() {
    under_two_faults("broker-sample").random(300).check();
}

#[test]
#[ignore = "takes minutes; `just broker-depth-2` runs it"]
fn so_do_any_two_faults() {
    atmostonce_sim::on_all_cores(|| under_two_faults("broker-depth-2").fail_fast()).check();
}

#[test]
fn a_lost_start_reply_starts_nothing_again() {
    let case = finishes("the start is sent again").fault(&format!("drop-reply at {START}"));
    one_turn("broker-start", Dialect::Sqlite)
        .strict()
        .depth(0)
        .case(case)
        .check();
}

#[test]
fn a_lost_raw_write_reply_stores_nothing_twice() {
    let case = finishes("the write is sent again").fault(&format!("drop-reply at {RAW_WRITE}"));
    let sim = one_turn("broker-raw-write", Dialect::Sqlite).verify(async |world, _| {
        let chunks = world.pairs("SELECT execution, kind FROM chunks").await;
        if chunks.len() == 1 {
            Ok(())
        } else {
            Err(format!("{} chunks are stored", chunks.len()))
        }
    });
    sim.depth(0).case(case).check();
}

#[test]
fn a_503_on_publication_blocks_the_model_request_until_the_turn_is_run_again() {
    let sim = one_turn("broker-503", Dialect::Sqlite).depth(0);
    let fault = format!("503 at {RAW_WRITE}");
    let blocked = Case::new("blocked")
        .fault(&fault)
        .effect("x in w", 1)
        .effect("admit w", 0)
        .effect("ask w", 0);
    sim.clone().case(blocked).check();
    sim.rerun()
        .case(finishes("published from the spool").fault(&fault))
        .check();
}

#[test]
fn a_stopped_worker_at_any_point_ends_in_one_run_and_a_record() {
    let sim = one_turn("broker-stopped-worker", Dialect::Sqlite).at_least_once();
    sim.action("stop-worker", async |world| {
        world.strike_workers(Worker::Stopped)
    })
    .faults(&["stop-worker"])
    .check();
}

#[test]
fn a_long_command_has_its_lease_renewed_every_ten_seconds() {
    let sim = with_turn(simulation("broker-renewal", Dialect::Sqlite), "w", 25_000).verify(
        async |_, record| {
            let renewals = record
                .points()
                .iter()
                .filter(|point| point.starts_with("broker:db renew"))
                .count();
            if renewals == 2 {
                Ok(())
            } else {
                Err(format!("{renewals} renewals in 25 s"))
            }
        },
    );
    sim.depth(0).case(finishes("no fault")).check();
}
