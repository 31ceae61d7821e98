//! Scenarios on real Postgres, MySQL and Redis. They need `fixtures/databases/requirements.txt` and
//! `scripts/images`.

use std::process::Command;

use crate::project::{Args, Project, Ran, explore, fixture, inject};

pub const PAYMENTS: &str = "select concat('payment ', order_id) from payments";

pub fn with_local_images(command: &mut Command) -> &mut Command {
    for engine in ["postgres", "mysql", "redis", "amqp"] {
        let variable = format!("ATMOSTONCE_{}_IMAGE", engine.to_uppercase());
        command.env(variable, format!("atmostonce-test-{engine}:local"));
    }
    command
}

/// Runs a fixture and its fixed twin on one server. The twin must hold, and must have been put
/// through `plan`.
fn twins(name: &str, plan: &str, options: &str) -> Ran {
    let project = Project::new();
    let [wrong, fixed] =
        ["", "-fixed"].map(|twin| fixture(&format!("databases/{name}{twin}.toml")));
    let mut command = project.command(&["run", &wrong, &fixed]);
    let ran = project.finish(with_local_images(&mut command).args(options.words()));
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
    let fixed = named(format!("{name}-fixed"));
    let verdict = &fixed.holds(plan).scenario()["verdict"];
    assert_eq!(verdict, "holds", "{}", ran.text);
    let wrong = named(name.to_owned());
    wrong.finds("at-most-once", plan);
    wrong
}

#[test]
fn a_retry_after_a_lost_commit_pays_twice_on_both_databases_in_both_modes() {
    for mode in ["native", "container"] {
        let options = format!("--db {mode} --faults drop-request,drop-reply --only '* payments*'");
        for name in ["retry-commit", "retry-commit-mysql"] {
            twins(
                name,
                "drop-reply at db COMMIT (INSERT payments) #1",
                &options,
            )
            .holds("drop-request at db COMMIT (INSERT payments) #1")
            .holds("drop-reply at db INSERT payments #1");
        }
    }
}

#[test]
fn a_restart_loses_an_open_transaction_and_keeps_a_committed_one() {
    let plan = "restart-after at db COMMIT (INSERT payments) #1";
    twins("retry-commit", plan, "--faults restart-after,abort")
        .holds("restart-after at db INSERT payments #1")
        .holds("abort at db INSERT payments #1");
}

#[test]
fn a_charge_before_its_intent_is_stored_is_made_twice() {
    let plan = "crash-after at api POST /charges #1";
    twins("charge", plan, "--faults crash-after");
}

#[test]
fn an_outbox_relay_with_no_key_sends_twice() {
    let plan = "crash-after at relay:api POST /emails #1";
    twins(
        "outbox",
        plan,
        "--faults crash-after --skip '* connect' --skip '* BEGIN' --skip '* SELECT'",
    )
    .holds("crash-after at relay:db UPDATE outbox #1")
    .holds("crash-after at ship:db COMMIT (UPDATE orders) #1");
}

#[test]
fn a_receiver_that_forgets_events_stores_a_duplicate() {
    let plan = "duplicate at sender:hook POST /paid #1";
    twins("webhook", plan, "--faults duplicate,crash-after")
        .holds("crash-after at receiver:db COMMIT (INSERT payments) #1");
}

#[test]
fn a_paused_holder_of_a_lease_with_no_fencing_token_pays_again() {
    let plan = "pause at db INSERT payments #1";
    twins("lease", plan, &format!("--fault '{plan}'"));
}

#[test]
fn one_line_is_enough_for_postgres() {
    let schema = fixture("databases/schema.sql");
    let program = fixture("databases/programs/retry_commit.py");
    let link = format!("--postgres DATABASE_URL --schema '{schema}' --effects {PAYMENTS:?}");
    let command = format!("run --faults drop-reply {link} -- python3 '{program}'");
    let plan = "drop-reply at database COMMIT (INSERT payments) #1";
    Project::new().run(&command).finds("at-most-once", plan);
}

#[test]
fn an_increment_that_is_sent_again_counts_twice_on_redis() {
    let scenario = r#"
        job.pay.command = """redis-cli -e -u $REDIS_URL incr credits ||
                             redis-cli -e -u $REDIS_URL incr credits"""
        redis.cache.env = "REDIS_URL"
        effects.command = "yes credit | head -n 0$(redis-cli -u $REDIS_URL get credits)"
    "#;
    explore(scenario, "--faults drop-request,drop-reply")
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
    let migrate = "echo $API_URL >>seen; psql $DB -c 'create table payments (order_id int)'";
    let project = Project::with("pay.toml", scenario(migrate));
    let mut command = project.command_writing_here("run pay.toml --faults drop-reply");
    project.finish(command.env("API_URL", "real")).exits(0);
    let seen = project.read("seen");
    assert!(seen.starts_with("http://127.0.0.1:"), "{seen}");
    assert_eq!(seen.lines().count(), 1, "{seen}");

    explore(&scenario("echo no way into $DB; exit 4"), "")
        .exits(2)
        .says("link `db`: `migrate` failed (exit 4)")
        .says("no way into postgresql://postgres:[redacted]@");
}

#[test]
fn trials_that_use_one_name_on_the_server_raise_no_false_alarm_on_either_clock() {
    let scenario = format!(
        r#"job.pay.command = """psql $DB -v ON_ERROR_STOP=1 \
               -c "begin; insert into payments (order_id) values (7); prepare transaction 'pay'" \
               -c "commit prepared 'pay'" """
           postgres.db = {{ env = "DB", schema = "{}" }}
           effects.sql = "{PAYMENTS}""#,
        fixture("databases/schema.sql")
    );
    for (clock, take_turns) in [("skip", false), ("real", true)] {
        let faults = "crash,crash-after,drop-request,drop-reply";
        let ran = explore(
            &scenario,
            &format!("--clock {clock} --jobs 8 --faults {faults}"),
        );
        let says_so = ran.exits(0).text.contains("PREPARE TRANSACTION on `db`");
        assert_eq!(says_so, take_turns, "{}", ran.text);
        for trial in ran.trials() {
            assert_eq!(trial["verdict"], "held", "{}", ran.text);
        }
    }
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
        let ran = inject(&scenario, "late at pay:db COMMIT (LOCK payments) #1");
        let payments = &ran.exits(code).trials()[1]["effects"]["payment 7"];
        assert_eq!(*payments, code + 1, "{}", ran.text);
    }
}

#[test]
fn the_poll_that_brings_the_task_meets_faults_whatever_its_number() {
    let psql = "psql $URL -qAtc";
    let mysql = "sh mysql.sh";
    let sql = "effects.command = 'cat $TRIAL_DIR/done || true'";
    for (link, put, take, point) in [
        (
            "redis.q = { env = 'URL' }",
            "redis-cli -u $URL lpush jobs 7".to_owned(),
            "redis-cli -u $URL rpop jobs".to_owned(),
            "RPOP",
        ),
        (
            "postgres.q = { env = 'URL', schema = 'schema.sql' }",
            format!("{psql} 'insert into jobs values (7)'"),
            format!("{psql} 'delete from jobs returning id'"),
            "DELETE jobs",
        ),
        (
            "mysql.q = { env = 'URL', schema = 'schema.sql' }",
            format!("{mysql} 'insert into jobs values (7)'"),
            format!("{mysql} 'delete from jobs; select 7 from dual where row_count()'"),
            "DELETE jobs",
        ),
    ] {
        let scenario = format!(
            "job.put.command = \"sleep 100; {put}\"
            service.worker.command = \"\"\"until {take} | grep 7 >>$TRIAL_DIR/done; do sleep 30; done
                exec sleep 100d\"\"\"
            {link}\n{sql}"
        );
        let project = Project::with("a.toml", scenario);
        project.write("schema.sql", "create table jobs (id int);");
        let client = r#"set -- "$1" $(echo "$URL" | tr :/@ ' ')
            MYSQL_PWD=$4 exec mysql -N -u "$3" -h "$5" -P "$6" "$7" -e "$1""#;
        project.write("mysql.sh", client);
        let plan = format!("drop-reply at worker:q {point} (found) #1");
        let ran = project.run("run a.toml --faults drop-reply --only '* (found)'");
        ran.finds("no-false-success", &plan);
    }
}
