//! What a program gets for the hosts that it dials: links by `host`, automatic links, and stubs for
//! what is ignored.

use serde_json::json;

use crate::project::{Project, Ran, fixture};
use crate::sandbox::{CHARGE, LOST};

fn explore(scenario: &str) -> Ran {
    Project::with("pay.toml", scenario).run_offline("run pay.toml --faults drop-reply --jobs 3")
}

#[test]
fn a_link_is_named_for_its_host_and_an_unusual_port() {
    let (urls, points): (Vec<_>, Vec<_>) = [
        ("https://A.test/", "a.test GET / #1"),
        ("http://a.test/", "a.test GET / #2"),
        ("http://a.test:8080/", "a.test-8080 GET / #1"),
        ("http://192.0.2.7/", "192.0.2.7 GET / #1"),
        ("http://[2001:db8::1]/", "2001-db8--1 GET / #1"),
        ("http://127.0.0.1/", "localhost-80 GET / #1"),
        ("http://[::1]:81/", "localhost-81 GET / #1"),
        ("; atmostonce effect a", "script effect a #1"),
    ]
    .into_iter()
    .unzip();
    let ran = explore(&format!("job.a.command = 'curl -gfsS {}'", urls.join(" ")));
    assert_eq!(ran.exits(0).scenario()["points"], json!(points));
    ran.says("Automatic links stood in for");
}

#[test]
fn a_named_host_beats_a_glob_and_an_ignored_one_leaves_no_trace() {
    let ran = explore(
        r#"ignore = "*.metrics.test"
        http.all.host = ["*.example.test"]
        http.pay.host = "pay.example.test:443"
        job.a.command = '''set -e
            curl -fsS -d x https://pay.example.test/
            curl -fsS -d x https://mail.example.test/
            curl -fsS -d x https://in.metrics.test/
            head -c 1000000 /dev/zero | socat -u - TCP:in.metrics.test:8125'''"#,
    );
    assert_eq!(
        ran.exits(0).scenario()["points"],
        json!(["pay POST / #1", "all POST / #1"])
    );
}

#[test]
fn an_unknown_protocol_is_an_error_with_the_lines_to_add() {
    explore("job.a.command = 'echo hello there | socat - TCP:queue.test:7000'")
        .exits(2)
        .says(r#"tcp.NAME = { host = "queue.test:7000", upstream = "SERVICE" }"#)
        .says(r#"ignore = ["queue.test:7000"]"#);
}

#[test]
fn a_program_that_fails_on_an_empty_reply_is_shown_the_route_to_add() {
    explore("job.a.command = 'curl -fsS -d x https://pay.example.test/v1/charges | grep id'")
        .exits(2)
        .says(r#"host = "pay.example.test""#)
        .says(r#"request = "POST /v1/charges""#);
}

#[test]
fn each_trial_has_its_own_fixed_port_behind_a_link() {
    let counter = fixture("sandbox/counter.py");
    for ready in ["", "ready = 'curl -fsS localhost:8000'"] {
        explore(&format!(
            r#"linger = "0s"
            job.buyer.command = "{CHARGE} http://localhost:8000/buy"
            effects.command = "grep -s POST seen || :"
            http.shop = {{ host = "localhost:8000", upstream = "app" }}
            [service.app]
            command = "python3 '{counter}' 8000 seen"
            {ready}"#
        ))
        .finds("at-most-once", "drop-reply at buyer:shop POST /buy #1");
    }
}

#[test]
fn no_stub_answers_for_a_server_that_the_job_itself_starts_late() {
    let counter = fixture("sandbox/counter.py");
    let ran = explore(&format!(
        r#"job.a.command = '''
            python3 "{counter}" 8000 seen & trap "kill $!" EXIT
            until curl -fs localhost:8000 | grep real_1; do sleep 0.1; done
            {CHARGE} https://pay.example.test/v1/charges'''"#
    ));
    ran.finds("at-most-once", LOST).lacks("localhost-8000");
}

#[test]
fn a_redis_that_is_not_named_is_a_clean_one_even_if_only_a_fault_leads_there() {
    let ran = explore(
        "job.a.command = '''set -e
            redis-cli -h cache.test incr n || redis-cli -h cache.test incr n
            curl -fsS -d x pay.example.test || redis-cli -h errors.test lpush log x'''",
    );
    ran.finds("at-most-once", "drop-reply at cache.test INCR #1")
        .says("cache.test (Redis)")
        .says("`errors.test` is used only under a fault");
}

#[test]
fn migrate_makes_the_tables_of_an_automatic_postgres_and_its_files_are_in_every_trial() {
    let psql = "psql -Xq postgresql://shop:secret@db.internal.test/shop -c";
    let migrate = format!("{psql} 'create table paid (n int)' && touch migrated");
    let project = Project::with("migrate.sh", migrate);
    let insert = format!("{psql} 'insert into paid values (1)'");
    project.write("pay.sh", format!("{insert} || {insert}; [ -e migrated ]"));
    let flags = "--faults drop-reply --migrate 'sh migrate.sh' --effects 'select n from paid'";
    project
        .offline_script(&format!("atmostonce run {flags} -- sh pay.sh"))
        .finds(
            "at-most-once",
            "drop-reply at db.internal.test INSERT paid #1",
        );
    assert!(!project.path("migrated").exists());
}

#[test]
fn a_schema_that_no_database_takes_is_an_error() {
    let project = Project::with("schema.sql", "create table paid (n int);");
    let why = "no program connected to a database";
    project.refuses("run --schema schema.sql -- atmostonce effect a", why);
}

#[test]
fn a_port_of_the_programs_own_is_closed_while_a_fault_delays_its_server() {
    let counter = fixture("sandbox/counter.py");
    let scenario = format!(
        r#"linger = "0s"
        job.buyer.command = "curl -fsS --retry 5 --retry-connrefused -d x localhost:8000/buy"
        effects.command = "grep -s POST seen || :"
        service.app.command = "curl -fsS --retry 1 conf.test && exec python3 '{counter}' 8000 seen""#
    );
    let delay = "503 at app:conf.test GET / #1";
    let ran =
        Project::with("a.toml", scenario).run_offline(&format!("run a.toml --fault '{delay}'"));
    ran.holds(delay).lacks("localhost-8000");
}

#[test]
fn a_services_link_whose_host_has_no_port_takes_the_port_that_it_listens_on() {
    let counter = fixture("sandbox/counter.py");
    for (host, url) in [
        ("localhost", "localhost:8000"),
        ("shop.test", "https://shop.test"),
    ] {
        explore(&format!(
            r#"linger = "0s"
            job.buyer.command = "{CHARGE} {url}/buy"
            effects.command = "grep -s POST seen || :"
            http.shop = {{ host = "{host}", upstream = "app" }}
            service.app.command = "python3 '{counter}' 8000 seen""#
        ))
        .finds("at-most-once", "drop-reply at buyer:shop POST /buy #1");
    }
}

#[test]
fn the_very_port_beats_none_and_a_socket_or_this_machine_goes_by_any_of_its_names() {
    let scenario = r#"http.any.host = "x.test"
        http.web.host = "x.test:80"
        http.mine.host = "HOSTNAME:8000"
        http.socket.host = "/var/run/api.sock"
        http.idle.host = "typo.test"
        job.a.command = """set -e; curl -fsS -d x x.test; curl -fsS localhost:8000
            curl -fsS --unix-socket /run/api.sock http://api/""""#;
    let own_name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let ran = explore(&scenario.replace("HOSTNAME", own_name.trim()));
    let points = json!(["web POST / #1", "mine GET / #1", "socket GET / #1"]);
    assert_eq!(ran.exits(0).scenario()["points"], points);
    ran.says("No job or service called typo.test");
}

#[test]
fn a_query_is_not_left_to_guess_between_two_automatic_databases() {
    let job = "sh -c 'psql -h a.test -c select && psql -h /tmp -p 5433 -c select'";
    let ran = Project::new().offline_script(&format!("atmostonce run --effects select -- {job}"));
    ran.exits(2)
        .says("a.test and s.PGSQL.5433, and a query runs on one");
}
