//! Scenarios on real Postgres, MySQL and Redis. They need `fixtures/databases/requirements.txt` and
//! `scripts/images`.

use std::process::Command;

use crate::project::{Project, Ran, explore, fixture};

pub const PAYMENTS: &str = "select concat('payment ', order_id) from payments";

pub fn with_local_images(command: &mut Command) -> &mut Command {
    let image = |kind: &str| {
        (
            format!("ATMOSTONCE_{}_IMAGE", kind.to_uppercase()),
            format!("atmostonce-test-{kind}:local"),
        )
    };
    command.envs(["postgres", "mysql", "redis"].map(image))
}

/// Runs a fixture and its fixed twin on one server. The twin must hold, and must have been put
/// through `plan`.
fn twins(name: &str, plan: &str, more: &[&str]) -> Ran {
    let project = Project::new();
    let [wrong, fixed] =
        ["", "-fixed"].map(|twin| fixture(&format!("databases/{name}{twin}.toml")));
    let ran = project.finish(with_local_images(
        &mut project.command(&[&["run", &wrong, &fixed], more].concat()),
    ));
    let named = |name: String| {
        let mut scenarios = ran.report["scenarios"].as_array().into_iter().flatten();
        let scenario = scenarios
            .find(|scenario| scenario["name"] == name)
            .unwrap_or_else(|| panic!("{}", ran.text));
        Ran {
            code: ran.code,
            text: ran.text.clone(),
            report: serde_json::json!({ "scenarios": [scenario] }),
        }
    };
    assert_eq!(
        named(format!("{name}-fixed")).holds(plan).scenario()["verdict"],
        "holds",
        "{}",
        ran.text
    );
    let wrong = named(name.to_owned());
    wrong.finds("at-most-once", plan);
    wrong
}

#[test]
fn a_retry_after_a_lost_commit_pays_twice_on_both_databases_in_both_modes() {
    for mode in ["native", "container"] {
        let postgres = ["--db", mode, "--faults", "drop-request,drop-reply"];
        for ran in ["retry-commit", "retry-commit-mysql"].map(|name| {
            twins(
                name,
                "drop-reply at db COMMIT (INSERT payments) #1",
                &postgres,
            )
        }) {
            ran.holds("drop-request at db COMMIT (INSERT payments) #1")
                .holds("drop-reply at db INSERT payments #1");
        }
    }
}

#[test]
fn a_restart_loses_an_open_transaction_and_keeps_a_committed_one() {
    twins(
        "retry-commit",
        "restart-after at db COMMIT (INSERT payments) #1",
        &["--faults", "restart-after,abort"],
    )
    .holds("restart-after at db INSERT payments #1")
    .holds("abort at db INSERT payments #1");
}

#[test]
fn a_charge_before_its_intent_is_stored_is_made_twice() {
    twins(
        "charge",
        "crash-after at api POST /charges #1",
        &["--faults", "crash-after"],
    );
}

#[test]
fn an_outbox_relay_with_no_key_sends_twice() {
    twins(
        "outbox",
        "crash-after at relay:api POST /emails #1",
        &["--faults", "crash-after"],
    )
    .holds("crash-after at relay:db UPDATE outbox #1")
    .holds("crash-after at ship:db COMMIT (UPDATE orders) #1");
}

#[test]
fn a_receiver_that_forgets_events_stores_a_duplicate() {
    twins(
        "webhook",
        "duplicate at sender:hook POST /paid #1",
        &["--faults", "duplicate,crash-after"],
    )
    .holds("crash-after at receiver:db COMMIT (INSERT payments) #1");
}

#[test]
fn a_paused_holder_of_a_lease_with_no_fencing_token_pays_again() {
    let plan = "pause at db INSERT payments #1";
    twins("lease", plan, &["--fault", plan]);
}

#[test]
fn one_line_is_enough_for_postgres() {
    let (schema, program) = (
        fixture("databases/schema.sql"),
        fixture("databases/programs/retry_commit.py"),
    );
    let link = [
        "--postgres",
        "DATABASE_URL",
        "--schema",
        &schema,
        "--effects",
        PAYMENTS,
    ];
    Project::new()
        .run(
            &[
                &["run", "--faults", "drop-reply"],
                &link[..],
                &["--", "python3", &program],
            ]
            .concat(),
        )
        .finds(
            "at-most-once",
            "drop-reply at database COMMIT (INSERT payments) #1",
        );
}

#[test]
fn an_increment_that_is_sent_again_counts_twice_on_redis() {
    let scenario = r#"
        job.pay.command = "redis-cli -e -u $REDIS_URL incr credits || redis-cli -e -u $REDIS_URL incr credits"
        redis.cache.env = "REDIS_URL"
        effects.command = "yes credit | head -n 0$(redis-cli -u $REDIS_URL get credits)"
    "#;
    explore(scenario, &["--faults", "drop-request,drop-reply"])
        .finds("at-most-once", "drop-reply at cache INCR #1")
        .holds("drop-request at cache INCR #1");
}

#[test]
fn migrate_runs_once_cannot_reach_past_another_link_and_shows_why_it_failed() {
    let scenario = |migrate: &str| {
        format!(
            r#"job.pay.command = "psql $DB -c 'insert into payments values (7)'"
               postgres.db = {{ env = "DB", migrate = "{migrate}" }}
               http.api.env = "API_URL"
               effects.sql = "{PAYMENTS}""#
        )
    };
    let project = Project::new();
    project.write(
        "pay.toml",
        scenario("echo $API_URL >>seen; psql $DB -c 'create table payments (order_id int)'"),
    );
    project
        .finish(
            project
                .command(&["run", "pay.toml", "--faults", "drop-reply"])
                .env("API_URL", "real"),
        )
        .exits(0);
    let seen = project.read("seen");
    assert!(
        seen.starts_with("http://127.0.0.1:") && seen.lines().count() == 1,
        "{seen}"
    );

    explore(&scenario("echo no way into $DB; exit 4"), &[])
        .exits(2)
        .says("link `db`: `migrate` failed (exit 4)")
        .says("no way into postgresql://postgres:[redacted]@");
}

#[test]
fn trials_that_share_a_name_on_the_server_take_turns_and_raise_no_false_alarm() {
    let scenario = format!(
        r#"job.pay.command = """psql $DB -c "begin; insert into payments (order_id) values (7); prepare transaction 'pay'" \
                                         -c "commit prepared 'pay'" -v ON_ERROR_STOP=1"""
           postgres.db = {{ env = "DB", schema = "{}" }}
           effects.sql = "{PAYMENTS}""#,
        fixture("databases/schema.sql")
    );
    let ran = explore(
        &scenario,
        &[
            "--jobs",
            "8",
            "--faults",
            "crash,crash-after,drop-request,drop-reply",
        ],
    );
    ran.exits(0).says("PREPARE TRANSACTION on `db`");
    assert!(
        ran.scenario()["trials"]
            .as_array()
            .unwrap()
            .iter()
            .all(|trial| trial["verdict"] == "held"),
        "{}",
        ran.text
    );
}

#[test]
fn a_late_commit_that_holds_a_table_lock_holds_up_neither_a_retry_nor_the_reading_of_effects() {
    for (retry, code) in [("false", 0), ("pay", 1)] {
        let scenario = format!(
            r#"job.idle.command = "true"
               job.pay.command = """pay() {{ psql $DB -c begin -c 'lock table payments' \
                   -c 'insert into payments (order_id) values (7)' -c commit; }}; pay || {retry}"""
               postgres.db = {{ env = "DB", schema = "{}" }}
               effects.sql = "{PAYMENTS}""#,
            fixture("databases/schema.sql")
        );
        let ran = explore(
            &scenario,
            &["--fault", "late at pay:db COMMIT (LOCK payments) #1"],
        );
        assert_eq!(
            ran.exits(code).scenario()["trials"][1]["effects"]["payment 7"],
            code + 1,
            "{}",
            ran.text
        );
    }
}
