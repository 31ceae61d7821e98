//! Whatever happens while the session is closed, it does not touch the call.

use std::time::Duration;

use atmostonce_sim::Claim::{Done, Unknown};
use subject_store::Dialect;

use crate::world::{Provider::Mcp, expect, hear, id, ledger};

/// The incident: a valid response had arrived, closing the session failed, and the response was
/// thrown away.
#[test]
fn a_response_is_not_lost_in_cleanup() {
    let sim = Mcp.checkout("response-lost-in-cleanup");
    expect(
        sim.clone(),
        &["drop-request at shop:mcp DELETE /mcp #1"],
        1,
        Done,
        &["done, cleanup: lost"],
    );
    expect(
        sim.clone(),
        &["503 at shop:mcp DELETE /mcp #1"],
        1,
        Done,
        &["done, cleanup: unavailable"],
    );
    expect(
        sim,
        &["crash at shop:mcp DELETE /mcp #1"],
        1,
        Done,
        &["done"],
    );
}

#[test]
fn a_response_is_kept_when_the_deadline_expires_during_a_bounded_cleanup() {
    let sim = Mcp
        .sim("deadline-in-cleanup", Dialect::Sqlite)
        .job("shop", |shop| async move {
            hear(
                &shop,
                ledger(&shop)
                    .with_timeout(Duration::from_secs(1))
                    .call(&id(), &Mcp.charge())
                    .await,
            )
        });
    let sim = sim.deadline(Duration::from_secs(3));
    expect(
        sim,
        &["stall-request at shop:mcp DELETE /mcp #1"],
        1,
        Done,
        &["done, cleanup: timeout"],
    );
}

#[test]
fn a_cleanup_error_does_not_replace_the_error_of_the_call() {
    let faults = [
        "503-after at shop:mcp POST /mcp tools/call charge #1",
        "drop-request at shop:mcp DELETE /mcp #1",
    ];
    let told = &["unknown, dispatch: unavailable, cleanup: lost", "unknown"];
    expect(Mcp.checkout("two-errors"), &faults, 1, Unknown, told);
}
