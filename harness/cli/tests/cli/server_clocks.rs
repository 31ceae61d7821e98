//! Postgres, MySQL and Redis on the skipping clock. The programs time their own waits, which come
//! to hours, and fail if one is wrong. Each runs three times on one server.

use crate::databases::with_local_images;
use crate::project::{API, Project, explore, explore_fixture};

const PLAN: &str = "503 at api POST /done #1";

fn assert_follows(engine: &str) {
    explore_fixture(&format!("databases/time/{engine}.toml"), &["--fault", PLAN])
        .exits(0)
        .holds(PLAN)
        .lacks("has a clock of its own");
}

#[test]
fn postgres_has_the_trials_date_and_times_out_statements_locks_and_idle_transactions_by_it() {
    assert_follows("postgres");
}

#[test]
fn mysql_has_the_trials_date_and_times_out_locks_and_runs_events_by_it() {
    assert_follows("mysql");
}

#[test]
fn redis_expires_keys_and_ends_blocking_reads_on_the_trials_clock() {
    assert_follows("redis");
}

fn retry_after_a_minute() -> String {
    format!(
        r#"job.pay.command = """pay() {{ curl -fsS --max-time 60 -d order=7 $API_URL/v1/charges; }}
                                   pay; code=$?; [ $code = 28 ] || exit $code; pay"""
           redis.cache.env = "REDIS_URL"
           {API}"#
    )
}

#[test]
fn a_redis_link_does_not_hide_a_retry_after_a_long_timeout() {
    explore(&retry_after_a_minute(), "--faults stall-reply")
        .finds("at-most-once", "stall-reply at api POST /v1/charges #1")
        .lacks("real clock");
}

#[test]
fn redis_in_a_container_puts_the_scenario_on_the_real_clock() {
    let project = Project::with("pay.toml", retry_after_a_minute());
    let mut command = project.command("run pay.toml --db container --faults 503");
    project
        .finish(with_local_images(&mut command))
        .exits(0)
        .says("the server behind `cache` has a clock of its own");
}
