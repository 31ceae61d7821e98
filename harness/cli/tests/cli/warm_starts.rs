//! Services that each trial gets a copy of, against the same services started anew.

use std::process::Command;

use serde_json::json;

use crate::project::{API, Project, Ran, fixture, timeless};

const COPIED: &str = "Trials began with a copy of `till`";
/// Nine plans, none of which keeps the payment from being made.
const STATUSES: &str =
    "--only 'buyer:*' --faults 500,501,502,503,504,drop-request,drop-reply,reset,503-after";

fn till(arguments: &str, more: &str) -> Project {
    // A version manager's `python3` is a script that starts other programs first.
    let mut python = Command::new("python3");
    let python = python
        .args(["-c", "import sys; print(sys.executable)"])
        .output();
    let python = String::from_utf8(python.unwrap().stdout).unwrap();
    let (python, program) = (python.trim(), fixture("warm/till.py"));
    let scenario = format!(
        r#"linger = "0s"
        [service.till]
        command = "'{python}' '{program}' {arguments}"
        [job.buyer]
        command = "curl -fsS --retry 2 --retry-all-errors $SHOP_URL/buy"
        [http.shop]
        env = "SHOP_URL"
        upstream = "till"
        {API}{more}"#
    );
    Project::with("till.toml", scenario)
}

fn assert_each_pays_once(ran: &Ran) {
    ran.exits(0).says(COPIED);
    for trial in ran.trials() {
        assert_eq!(trial["effects"], json!({ "charge 42": 1 }), "{trial}");
    }
}

#[test]
fn copies_come_to_the_same_as_new_processes_and_a_restart_is_a_new_process() {
    let project = till("", "");
    let run = "run till.toml --jobs 2 --faults crash,crash-after,cancel,drop-request,drop-reply,503,stall-reply,outage";
    let warm = project.run(run);
    warm.says(COPIED);
    warm.finds(
        "at-most-once",
        "crash-after at till:api POST /v1/charges #1",
    );
    let cold = project.run(&format!("{run} --no-prune"));
    cold.lacks(COPIED);
    let trials = |ran: &Ran| timeless(&ran.scenario()["trials"]);
    assert_eq!(trials(&warm), trials(&cold));
    assert!(!project.path("starts").exists());
}

#[test]
fn a_copy_has_its_start_ups_files_once_and_no_other_trials() {
    let project = till("", "[checks]\ncommand = 'test $(cat starts) = s'");
    assert_each_pays_once(&project.run(&format!("run till.toml --jobs 1 {STATUSES}")));
}

#[test]
fn a_port_or_a_real_file_that_one_copy_has_spoilt_does_not_fail_the_next() {
    let litter = tempfile::tempdir().unwrap();
    for arguments in [
        "bare-socket",
        &format!("litter {}", litter.path().display()),
    ] {
        let run = format!("run till.toml --jobs 1 {STATUSES}");
        assert_each_pays_once(&till(arguments, "").run(&run));
    }
}

#[test]
fn a_copys_variables_lead_to_each_trials_own_postgres_mysql_and_redis() {
    let databases = "
        [postgres.one]
        env = 'POSTGRES_URL'
        schema = 'schema.sql'
        [mysql.two]
        env = 'MYSQL_URL'
        schema = 'schema.sql'
        [redis.three]
        env = 'REDIS_URL'
        [checks]
        command = 'test $(psql -XAt $POSTGRES_URL -c \"select count(*) from payments\") = 1'";
    let project = till("database", databases);
    project.write("schema.sql", "create table payments (id int primary key);");
    // Two trials at once have two servers of each kind.
    let more = Vec::from_iter((505..520).map(|status| status.to_string())).join(",");
    assert_each_pays_once(&project.run(&format!("run till.toml --jobs 2 {STATUSES},{more}")));
}

#[test]
fn set_up_may_change_what_a_service_loads_so_it_starts_anew() {
    let project = till("", "");
    let scenario = format!("setup = 'true'\n{}", project.read("till.toml"));
    let ran =
        (project.write("till.toml", scenario)).run(&format!("run till.toml --jobs 1 {STATUSES}"));
    ran.exits(0).lacks(COPIED);
}
