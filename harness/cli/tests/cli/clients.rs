//! Real clients and real servers on either side of the database links.
//!
//! The scenarios in `fixtures/clients` pin their faults as cases, and read the effects from the
//! server itself.

use serde_json::Value;

use crate::project::{Project, Ran, fixture};

const INSERT: &str = "INSERT payments";
const COMMIT: &str = "COMMIT (INSERT payments)";

/// Runs these scenarios against one server.
fn run(server: &str, names: &str) -> Ran {
    let project = Project::new();
    let files = names
        .split(' ')
        .map(|name| fixture(&format!("clients/{server}/{name}.toml")));
    project.finish(project.command("run").args(files))
}

/// Checks that a scenario and this many cases held. Returns its operations on the link, in the
/// order first seen.
#[track_caller]
pub fn operations<'a>(ran: &'a Ran, name: &str, cases: usize) -> Vec<&'a str> {
    let mut scenarios = ran.report["scenarios"].as_array().into_iter().flatten();
    let scenario = scenarios
        .find(|scenario| scenario["name"] == name)
        .unwrap_or(&Value::Null);
    assert_eq!(scenario["verdict"], "holds", "{name}:\n{}", ran.text);
    let trials = scenario["trials"].as_array().unwrap();
    let verdicts: Vec<_> = trials.iter().map(|trial| &trial["verdict"]).collect();
    assert_eq!(verdicts, vec!["held"; 1 + cases], "{name}:\n{}", ran.text);
    let points = scenario["points"].as_array().unwrap().iter();
    points
        .filter_map(|point| point.as_str()?.split_once(' '))
        .filter(|(link, _)| *link != "script")
        .filter_map(|(_, point)| point.strip_suffix(" #1"))
        .collect()
}

#[test]
fn in_postgres_a_commit_whose_reply_is_lost_has_committed_and_an_abort_has_aborted() {
    let ran = run("postgres", "transaction pipeline one-query autocommit");
    let expected = ["connect", "BEGIN", "SELECT payments", INSERT, COMMIT];
    assert_eq!(operations(&ran, "transaction", 6), expected);
    assert_eq!(operations(&ran, "pipeline", 3), ["connect", INSERT, COMMIT]);
    assert_eq!(operations(&ran, "one-query", 1), ["connect", "SELECT pay"]);
    assert_eq!(operations(&ran, "autocommit", 2), ["connect", INSERT]);
}

#[test]
fn the_sync_after_a_flushed_write_is_its_commit() {
    let ran = run("postgres", "flush");
    assert_eq!(operations(&ran, "flush", 3), ["connect", INSERT, COMMIT]);
}

#[test]
fn a_copy_and_its_rows_are_one_point() {
    let ran = run("postgres", "copy");
    assert_eq!(operations(&ran, "copy", 3), ["connect", "COPY payments"]);
}

#[test]
fn psql_logs_in_by_scram_copies_listens_and_cancels() {
    let ran = run("postgres", "psql");
    let mut operations = operations(&ran, "psql", 1);
    operations.sort_unstable();
    let expected =
        "COPY payments, CREATE ROLE, DO, DROP ROLE, NOTIFY, SELECT pay, SELECT pg_sleep, connect";
    assert_eq!(operations.join(", "), expected);
}

#[test]
fn pgbench_runs_in_each_mode_with_no_error() {
    let ran = run("postgres", "pgbench");
    assert!(operations(&ran, "pgbench", 1).contains(&"COMMIT (UPDATE pgbench_accounts)"));
}

#[test]
fn jdbc_runs_a_batch_and_a_cursor() {
    let ran = run("postgres", "jdbc");
    let mut operations = operations(&ran, "jdbc", 1);
    // Some releases send BEGIN in one unit with the first statement.
    operations.retain(|operation| *operation != "BEGIN");
    assert_eq!(operations, ["connect", INSERT, "SELECT payments", COMMIT]);
}

#[test]
fn node_postgres_flushes_a_portal_and_is_notified_while_idle() {
    let ran = run("postgres", "node");
    let expected = format!("connect, BEGIN, {INSERT}, SELECT payments, NOTIFY, {COMMIT}");
    assert_eq!(operations(&ran, "node", 1).join(", "), expected);
}

#[test]
fn in_mysql_a_commit_whose_reply_is_lost_has_committed_and_an_abort_has_rolled_back() {
    let ran = run("mysql", "transaction autocommit");
    let expected = ["connect", INSERT, "INSERT log", COMMIT];
    assert_eq!(operations(&ran, "transaction", 6), expected);
    let expected = ["connect", INSERT, "INSERT log", "COMMIT"];
    assert_eq!(operations(&ran, "autocommit", 2), expected);
}

#[test]
fn mysql_logs_in_by_sha2_and_sends_several_statements_a_file_and_a_huge_packet() {
    let ran = run("mysql", "mysql");
    let expected = "connect, CREATE USER, ALTER USER, DROP USER, INSERT payments, LOAD log, \
        SELECT log, UPDATE payments, SELECT payments";
    assert_eq!(operations(&ran, "mysql", 1).join(", "), expected);
}

#[test]
fn postgres_clients_with_their_own_account_database_and_tls_get_the_trials_copy() {
    let ran = run("postgres", "settings");
    let expected = ["connect", "SELECT pay", "SELECT payments"];
    assert_eq!(operations(&ran, "settings", 1), expected);
}

#[test]
fn mysql_clients_with_their_own_account_database_and_tls_get_the_trials_copy() {
    let ran = run("mysql", "settings");
    let expected = ["connect", INSERT, "SELECT payments"];
    assert_eq!(operations(&ran, "settings", 1), expected);
}

#[test]
fn redis_clients_with_their_own_user_database_and_tls_get_the_trials_server() {
    let ran = run("redis", "settings");
    assert_eq!(operations(&ran, "settings", 1), ["INCR", "ACL"]);
}

#[test]
fn in_redis_an_exec_whose_reply_is_lost_has_run_and_a_replica_refuses_only_writes() {
    let ran = run("redis", "transaction");
    let expected = ["MULTI", "RPUSH", "EXEC (RPUSH)", "EVAL"];
    assert_eq!(operations(&ran, "transaction", 4), expected);
}

#[test]
fn redis_cli_runs_scripts_blocks_subscribes_and_pipelines() {
    let ran = run("redis", "redis-cli");
    let expected = "EVAL, HGETALL, BLPOP, RPUSH, SUBSCRIBE, PUBLISH, INCR, ECHO";
    assert_eq!(operations(&ran, "redis-cli", 1).join(", "), expected);
}
