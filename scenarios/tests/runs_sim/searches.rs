//! Searches in worlds that put one of the run ledger's rules at stake. None names a plan.

use atmostonce_sim::{Exit, Host, Record, Sim};
use subject_runs::{Assignment, WriteError};
use subject_store::Dialect;

use crate::turns::{assignment, running};
use crate::writes::{
    against_the_store, append, appending, batch, exit, owner, with_journal_claims,
};
use crate::{SECOND, State, Transactions, client, column, execute, id, remote};

fn require(is_so: bool, complaint: &str) -> Result<(), String> {
    is_so.then_some(()).ok_or(complaint.to_owned())
}

fn reading(seconds: u32) -> Sim<State> {
    against_the_store("read", Dialect::Sqlite)
        .job("job", |host| async move {
            let state = remote(&host).state(&id("a")).await;
            let read = state.map(|_| host.state().noted.get_or_init(|| 1));
            read.map_or_else(|_| Exit::unknown("no answer"), |_| Exit::done())
        })
        .deadline(seconds * SECOND)
        .effects(async |state| Vec::from_iter(state.noted.get().map(|_| "read".to_owned())))
}

#[test]
fn a_read_ends_within_ten_seconds_under_any_fault() {
    reading(11).check();
}

/// It takes a fault in every attempt to use the time up.
#[test]
fn a_read_ends_within_ten_seconds_however_many_attempts_stall() {
    reading(11).faults(&["stall-request"]).depth(5).check();
}

#[test]
fn a_read_gets_over_one_failed_attempt_within_three_seconds() {
    let kinds = "drop-request drop-reply cut-reply 503 stall-request stall-reply";
    reading(3)
        .faults(&Vec::from_iter(kinds.split(' ')))
        .at_least_once()
        .check();
}

#[test]
fn nothing_is_written_once_the_run_has_been_taken_over() {
    async fn rows(state: &State) -> usize {
        let all = column(&state.store, "SELECT 'row' FROM run_entries").await;
        all.len()
    }
    appending(Dialect::Sqlite)
        .action("takeover", async |state| {
            execute(&state.store, "UPDATE runs SET generation = 2").await;
            state.noted.set(rows(state).await).unwrap();
        })
        .faults(&["takeover"])
        .verify(async |state, _| {
            let now = rows(state).await;
            let then = state.noted.get().unwrap_or(&now);
            require(*then == now, "the replaced owner wrote")
        })
        .check();
}

#[test]
fn the_receipt_of_another_batch_under_the_same_id_proves_nothing() {
    const OTHERS: &str = "INSERT OR IGNORE INTO run_receipts \
        VALUES ('a', 'first', 1, 'append', hex(zeroblob(32)), 1, 1)";
    with_journal_claims(against_the_store("reused id", Dialect::Sqlite), "row")
        .job("job", append)
        .action("reuse", async |state| execute(&state.store, OTHERS).await)
        .faults(&["reuse", "drop-request"])
        .depth(2)
        .check();
}

#[test]
fn no_write_overtakes_one_that_is_unknown() {
    let job = |host: Host<State>| async move {
        let client = client(&host);
        let first = client.write(&owner(), &id("first"), batch()).await;
        if let Ok(()) | Err(WriteError::Unknown(_)) = first {
            let second = client.checkpoint(&owner(), &id("second")).await;
            return exit(first.and(second));
        }
        exit(first)
    };
    const APPLIED: &str = "SELECT request FROM run_receipts WHERE operation IS NOT NULL";
    against_the_store("order", Dialect::Sqlite)
        .effects(async |state| column(&state.store, APPLIED).await)
        .job("job", job)
        .before("first", "second")
        .check();
}

/// Whether the provider was called for a turn that was sent to the gate after `revoke`.
fn forwards_a_revoked_turn(trial: &Record) -> bool {
    let mut faults = trial.faults().iter();
    let revoked_at = faults.find_map(|fault| fault.strip_prefix("revoke at "));
    let points = trial.points().iter();
    points
        .skip_while(|point| Some(point.as_str()) != revoked_at)
        .skip_while(|point| !point.starts_with("job:gate POST /turns"))
        .any(|point| point.starts_with("gate:provider"))
}

#[test]
fn no_turn_is_forwarded_once_its_source_is_revoked_even_if_the_store_is_down() {
    let revoking = |turns| {
        running("revoked", assignment(turns), Transactions::NeverFail)
            .verify(async |_, trial| require(!forwards_a_revoked_turn(trial), "it was forwarded"))
    };
    revoking(2).faults(&["revoke"]).check();
    revoking(1)
        .faults(&["revoke", "outage"])
        .stall(15 * SECOND)
        .depth(2)
        .check();
}

#[test]
fn an_outage_anywhere_holds_a_turn_for_a_minute_and_no_longer() {
    running("minute", assignment(1), Transactions::ArePoints)
        .deadline(100 * SECOND)
        .faults(&["outage"])
        .verify(async |_, trial| {
            let has_waited = trial.elapsed() >= 60 * SECOND;
            let is_hasty = trial.count("storage_failure") > 0 && !has_waited;
            require(!is_hasty, "the turn was given up within a minute")
        })
        .check();
}

#[test]
fn an_outage_anywhere_holds_no_turn_past_its_lease_or_its_deadline() {
    let (lease, deadline) = (20 * SECOND, 20 * SECOND);
    let short_lease = Assignment {
        lease,
        ..assignment(1)
    };
    let short_deadline = Assignment {
        deadline,
        ..assignment(1)
    };
    for job in [short_lease, short_deadline] {
        running("short", job, Transactions::ArePoints)
            .deadline(55 * SECOND)
            .faults(&["outage"])
            .check();
    }
}

#[test]
fn a_held_turn_is_continued_once_whichever_reply_is_lost() {
    running("continued", assignment(1), Transactions::NeverFail)
        .faults(&["outage", "drop-reply"])
        .stall(15 * SECOND)
        .depth(2)
        .check();
}
