//! What `abort`, `read-only` and pruning do on real servers, where a wrong step would be a wrong
//! verdict.

use serde_json::{Value, json};

use crate::databases::PAYMENTS;
use crate::project::{Project, explore, fixture, inject};

/// Has a job send these commands, and checks the effects that each fault leaves.
#[track_caller]
fn assert_effects(engine: &str, commands: &[&str], faults: &[(String, Value)]) {
    let program = fixture("databases/routines/send.py");
    let mut scenario = format!(
        "depth = 0
         job.send.command = {}
         {engine}.db = {{ env = 'DATABASE_URL', schema = {:?} }}
         effects.sql = {PAYMENTS:?}
         claims.done_exit = []\n",
        json!([&["python3", &program], commands].concat()),
        fixture(&format!("databases/routines/{engine}.sql")),
    );
    for (fault, _) in faults {
        scenario += &format!("[[case]]\nname = '{fault}'\nfaults = ['{fault}']\n");
    }
    let ran = explore(&scenario, "");
    for (fault, effects) in faults {
        ran.leaves(fault, effects.clone());
    }
}

/// An abort at this operation, which leaves the rows of these orders and this error.
fn abort(operation: &str, orders: &[u32], error: &str) -> (String, Value) {
    (
        format!("abort at db {operation} #1"),
        effects(orders, &[error]),
    )
}

/// The rows of these orders, and errors written as the number of their command and their code.
fn effects(orders: &[u32], errors: &[&str]) -> Value {
    let payments = orders.iter().map(|order| format!("payment {order}"));
    payments
        .chain(errors.iter().map(|error| error.to_string()))
        .map(|name| (name, 1))
        .collect()
}

#[test]
fn in_postgres_an_abort_after_a_commit_leaves_what_was_committed_and_a_session_that_can_write() {
    let commands = [
        "call pay(%s)",
        "do $$ begin insert into payments values (2); commit; delete from log; end $$",
        "insert into payments values (3); commit; insert into payments values (4)",
    ];
    let faults = [
        abort("CALL pay", &[2, 3, 4], "1: 40001"),
        abort("CALL pay (after a commit)", &[1, 2, 3, 4], "1: 40001"),
        abort("DO (after a commit)", &[1, 2, 3, 4], "2: 40001"),
        abort(
            "INSERT payments (then INSERT payments)",
            &[1, 2, 3],
            "3: 40001",
        ),
    ];
    assert_effects("postgres", &commands, &faults);
}

#[test]
fn in_mysql_an_abort_after_a_commit_leaves_what_was_committed_and_a_session_that_can_write() {
    let commands = [
        "call pay(1)",
        "insert into payments values (2); begin; insert into payments values (3); commit",
        "set autocommit = 0",
        "insert into payments values (4)",
        "truncate log",
        "rollback",
    ];
    let faults = [
        abort("CALL pay", &[2, 3, 4], "1: 1213"),
        abort("CALL pay (after a commit)", &[1, 2, 3, 4], "1: 1213"),
        abort(
            "INSERT payments (then INSERT payments)",
            &[1, 2, 4],
            "2: 1213",
        ),
        abort(
            "TRUNCATE log (commits INSERT payments)",
            &[1, 2, 3, 4],
            "5: 1213",
        ),
    ];
    assert_effects("mysql", &commands, &faults);
}

#[test]
fn each_later_transaction_of_a_postgres_procedure_can_be_aborted_and_the_next_call_is_whole() {
    let fault = abort("CALL log_and_pay (at UPDATE orders)", &[1, 2], "1: 40001");
    let commands = ["call log_and_pay(1)", "call log_and_pay(%s + 1)"];
    assert_effects("postgres", &commands, &[fault]);
}

#[test]
fn each_later_transaction_of_a_mysql_procedure_can_be_aborted_even_one_that_commits_the_callers() {
    let commands = [
        "call log_and_pay(1)",
        "begin",
        "insert into payments values (2)",
        "call settle()",
        "rollback",
    ];
    let faults = [
        abort("CALL log_and_pay (at INSERT payments)", &[2], "1: 1213"),
        abort("CALL log_and_pay (at UPDATE orders)", &[1, 2], "1: 1213"),
        abort("CALL settle (at UPDATE orders)", &[1, 2], "4: 1213"),
    ];
    assert_effects("mysql", &commands, &faults);
}

#[test]
fn a_postgres_replica_runs_what_only_reads_or_locks_a_name_and_refuses_the_rest() {
    let commands = [
        "insert into payments values (1)",
        "select * from orders for update",
        "select is_paid(%s), pg_advisory_lock(1)",
        "select pay_if_new(1)",
        "select pay_if_new(2)",
        "select translate(%s + 2)",
        "select * from paying where false",
        "begin; select pg_advisory_xact_lock(2); select is_paid(1)",
        "commit",
        "select is_paid(1); commit; select translate(4)",
    ];
    let refused = effects(&[1], &["2: 25006", "5: 25006", "6: 25006", "10: 25006"]);
    let faults = [("read-only at db SELECT orders #1".into(), refused)];
    assert_effects("postgres", &commands, &faults);
}

#[test]
fn a_mysql_replica_runs_what_only_reads_or_locks_a_name_and_refuses_the_rest() {
    let commands = [
        "insert into payments values (1)",
        "select * from orders for update",
        "select is_paid(1), get_lock('a', 1)",
        "call pay_if_new(1)",
        "call pay_if_new(2)",
        "create temporary table scratch (a int); insert into scratch values (1)",
        "begin",
        "select is_paid(1)",
        "call pay(3)",
        "commit",
    ];
    let refused = effects(&[1], &["2: 1290", "5: 1290", "9: 1290"]);
    let faults = [("read-only at db SELECT orders #1".into(), refused)];
    assert_effects("mysql", &commands, &faults);
}

#[test]
fn a_retry_is_found_at_a_view_that_writes_and_at_a_copy_in_the_middle_of_others() {
    let project = Project::with(
        "pay.sh",
        r#"copy() { echo "$1" | psql -Xq "$DB" -c 'copy payments from stdin'; }
           view() { psql -Xq "$DB" -c 'select * from paying'; }
           copy 2 && copy 3 && { copy 4 || copy 4; } && copy 5 && copy 6 && { view || view; }"#,
    );
    let schema = fixture("databases/routines/postgres.sql");
    let link = format!("--postgres DB --schema '{schema}' --effects {PAYMENTS:?}");
    // Only writes can be late.
    project
        .run(&format!("run --faults late {link} -- sh pay.sh"))
        .finds("at-most-once", "late at db COPY payments #3")
        .finds("at-most-once", "late at db SELECT paying #1");
}

#[test]
fn a_pools_goodbyes_are_not_retries_and_connecting_again_and_again_is() {
    let plan = "outage at cache SET #1";
    let run = |twin: &str| {
        let scenario = format!(
            "job.pay.command = ['python3', {:?}, '{twin}']
             redis.cache.env = 'REDIS_URL'
             effects.command = 'redis-cli -u $REDIS_URL keys payment'
             checks.max_attempts = 3",
            fixture("databases/programs/pool.py")
        );
        inject(&scenario, plan)
    };
    run("fixed").exits(0).holds(plan);
    run("wrong")
        .finds("bounded-retries", plan)
        .says("\"connect\" was tried more than 3 times");
}

#[test]
fn a_service_has_a_plan_for_each_payment_and_two_for_its_polls() {
    let scenario = format!(
        "service.poller.command = ['python3', {:?}]
         job.wait.command = 'cd \"$TRIAL_DIR\"; touch go; until [ -e done ]; do sleep 0.02; done'
         postgres.db = {{ env = 'DATABASE_URL', schema = {:?} }}
         effects.sql = {PAYMENTS:?}
         linger = '1ms'
         action.nothing.command = 'true'",
        fixture("databases/programs/poller.py"),
        fixture("databases/routines/postgres.sql"),
    );
    let ran = explore(&scenario, "--faults nothing");
    let trials = ran.exits(0).trials().iter();
    let faults = trials.filter_map(|trial| trial["faults"][0].as_str());
    let points = faults.filter_map(|fault| fault.strip_prefix("nothing at poller:db "));
    let mut expected = vec!["connect #1", "DELETE log #1", "DELETE log #2"];
    let payments = [1, 2, 3, 4, 5].map(|number| format!("INSERT payments #{number}"));
    expected.extend(payments.iter().map(String::as_str));
    assert_eq!(Vec::from_iter(points), expected);
}
