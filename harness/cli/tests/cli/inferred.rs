//! Effects that are inferred from real databases, and rows that were there before.

use crate::project::{Project, Ran};

const SCHEMA: &str = "
    create table payments (id serial primary key, order_id int,
        at timestamp(6) default current_timestamp(6));
    create table wallets (owner varchar(9) primary key, balance decimal(9, 2),
        tags json, attempts int);
    insert into payments (order_id) values (7), (7);
    insert into wallets values ('ann', 10.5, '[]', 0);";

const PYTHON: &str = r#"
import os, sys, urllib.parse, pymysql
url = urllib.parse.urlparse(os.environ["DB_URL"])
pymysql.connect(host=url.hostname, port=url.port, user=url.username, password=url.password,
                database=url.path[1:], autocommit=True).cursor().execute(sys.argv[1])
"#;

/// Sends each statement until it succeeds, twice at most, and loses each reply in turn.
fn retry(engine: &str, statements: &[&str], more: &str) -> Ran {
    let client = match engine {
        "--postgres" => r#"psql -X "$DB_URL" -c "$each""#,
        "--mysql" => r#"python3 send.py "$each""#,
        _ => r#"redis-cli -e -u "$DB_URL" $each"#,
    };
    let script = format!("set -f; for each; do {client} || {client} || exit 1; done");
    let mut options = format!("--faults drop-reply {engine} DB_URL {more}");
    if engine != "--redis" {
        options += " --schema schema.sql";
    }
    let project = Project::with("pay.sh", script);
    project.write("schema.sql", SCHEMA).write("send.py", PYTHON);
    let mut command = project.command(&format!("run {options} -- sh pay.sh"));
    project.finish(command.args(statements))
}

/// The effects that happened twice, joined by commas. There is no other finding.
fn repeated(ran: &Ran) -> String {
    let mut effects = Vec::new();
    for finding in ran.exits(1).scenario()["findings"].as_array().unwrap() {
        assert_eq!(finding["check"], "at-most-once", "{}", ran.text);
        effects.push(finding["effect"].as_str().unwrap());
    }
    effects.join(", ")
}

const INSERT: &str = "insert into payments (order_id) values (42)";
const CREDIT: &str = "update wallets set balance = balance + 0.1, attempts = attempts + 1";

#[test]
fn a_retried_insert_credit_or_append_is_found_on_postgres_and_mysql() {
    for (engine, append) in [
        ("--postgres", "tags::jsonb || '1'"),
        ("--mysql", "json_array_append(tags, '$', 1)"),
    ] {
        let append = format!("update wallets set tags = {append}");
        let ran = retry(engine, &[INSERT, CREDIT, &append], "");
        let expected = "INSERT payments, UPDATE wallets balance, UPDATE wallets tags";
        assert_eq!(repeated(&ran), expected);
        ran.says("--harmless \"INSERT payments\"");
    }
}

#[test]
fn what_is_harmless_or_safe_to_repeat_holds_and_what_is_neither_counted_nor_harmless_is_listed() {
    let statements = [
        INSERT,
        "update wallets set balance = 20",
        "delete from payments where order_id = 7",
    ];
    let ran = retry("--postgres", &statements, "--harmless 'INSERT payments'");
    ran.exits(0)
        .holds("drop-reply at db UPDATE wallets #1")
        .says("no effect is known to come of them: \"db DELETE payments\".");
}

#[test]
fn a_retried_increment_or_push_is_found_on_redis_and_a_retried_set_is_not() {
    let commands = [
        "incrby credits:42 5",
        "rpush mail ann",
        "xadd log * a b",
        "hincrby stock pens -1",
        "set paid 1",
    ];
    let ran = retry("--redis", &commands, "");
    let expected = "INCRBY credits:{id}, RPUSH mail, XADD log, HINCRBY stock";
    assert_eq!(repeated(&ran), expected);
    let commands = ["set paid 1", "lpush log a", "incr hits", "expire hits 99"];
    let ran = retry("--redis", &commands, "--harmless 'LPUSH log'");
    ran.exits(0)
        .says("of them: \"db EXPIRE\", \"db INCRBY hits\" and \"db SET\".");
}

#[test]
fn a_number_that_a_failed_job_had_yet_to_take_back_is_no_repeat() {
    let script =
        r#"for by in 10 -9; do redis-cli -e -u "$DB_URL" incrby credits $by || exit 1; done"#;
    Project::with("pay.sh", script)
        .run("run --faults drop-reply --redis DB_URL -- sh pay.sh")
        .exits(0)
        .holds("drop-reply at db INCRBY #1");
}

#[test]
fn rows_from_the_schema_are_not_the_programs_and_a_declared_effect_ends_inference() {
    let once = "insert into payments (id, order_id) values (9, 42) on conflict do nothing";
    let effects = "--effects 'select order_id from payments'";
    let ran = retry("--postgres", &[once, CREDIT], effects);
    ran.exits(0).says("1 effect").says("\"db UPDATE wallets\"");
}
