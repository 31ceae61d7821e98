//! Work that goes on after the jobs have ended, and second runs beside a held one.

use serde_json::json;

use crate::project::{API, Project, Ran, explore, inject};

const CHARGE: &str = "curl -fsS -d order=42 $API_URL/v1/charges";
const LOST: &str = "drop-reply at worker:api POST /v1/charges #1";
const STUB: &str = "[http.api]\nenv = 'API_URL'\n";

/// A job that only queues a task, and a service that runs `work` once it finds it.
fn queue(top: &str, work: &str, link: &str) -> String {
    format!(
        "{top}
        [job.submit]
        command = 'mkfifo $TRIAL_DIR/never; echo >$TRIAL_DIR/queue'
        [service.worker]
        command = '''mkfifo $TRIAL_DIR/queue; read task <$TRIAL_DIR/queue;
            {work}; read task <$TRIAL_DIR/never'''
        {link}"
    )
}

#[test]
fn a_retry_three_minutes_after_the_job_has_ended_is_seen() {
    let work = format!("sleep 20; {CHARGE} || {{ sleep 180; {CHARGE}; }}");
    inject(&queue("", &work, API), LOST).finds("at-most-once", LOST);
}

#[test]
fn a_retry_in_the_background_is_seen_on_the_real_clock_and_the_wait_is_no_overrun() {
    let work = format!("{CHARGE} || {{ sleep 1; {CHARGE}; }}");
    let scenario = queue("clock = 'real'\ntimeout = '6s'", &work, API);
    inject(&scenario, LOST).finds("at-most-once", LOST);
}

#[test]
fn linger_ends_a_trial_at_a_set_time() {
    let work = format!("{CHARGE} || {{ sleep 30; {CHARGE}; }}");
    inject(&queue("linger = '10s'", &work, API), LOST)
        .exits(0)
        .holds(LOST);
}

#[test]
fn a_services_timeout_fires_in_a_stall_that_begins_after_the_jobs() {
    let stall = "stall-reply at worker:api POST /v1/charges #1";
    let work = format!("sleep 1; {CHARGE} --max-time 30; [ $? != 28 ] || {CHARGE}");
    inject(&queue("", &work, API), stall).finds("at-most-once", stall);
}

#[test]
fn a_service_that_looks_before_it_sends_again_meets_a_late_request() {
    let late = "late at worker:api POST /v1/charges #1";
    let lookup = format!(
        "{API}[[http.api.route]]\nrequest = 'GET /v1/charges/{{id}}'\nlookup = 'charge {{path.id}}'"
    );
    let work = format!("{CHARGE} || {{ sleep 5; curl -fsS $API_URL/v1/charges/42 || {CHARGE}; }}");
    inject(&queue("", &work, &lookup), late).finds("at-most-once", late);
}

#[test]
fn a_services_routine_polls_do_not_land_a_late_request() {
    let late = "late at pay:api POST /v1/charges #1";
    let scenario = format!(
        "linger = '1s'
        [job.pay]
        command = '''sleep 1; {CHARGE} ||
            {{ sleep 12; curl -fsS $API_URL/v1/charges/42 || {CHARGE}; }}'''
        [service.worker]
        command = 'while sleep 0.1; do atmostonce point poll; done'
        {API}
        [[http.api.route]]
        request = 'GET /v1/charges/{{id}}'
        lookup = 'charge {{path.id}}'"
    );
    inject(&scenario, late).finds("at-most-once", late);
}

#[test]
fn a_worker_that_setup_starts_is_waited_for() {
    let scenario = "setup = '(sleep 30; echo mail >>$TRIAL_DIR/log; echo mail >>$TRIAL_DIR/log) &'
        [job.pay]
        command = 'atmostonce effect pay'
        [effects]
        command = 'cat $TRIAL_DIR/log 2>/dev/null; true'";
    explore(scenario, "--faults crash").finds("at-most-once", "");
}

#[test]
fn what_a_job_leaves_in_the_background_is_seen_to_its_end() {
    let plan = "drop-reply at api POST /v1/charges #1";
    let job = format!(
        "[job.pay]\ncommand = '(sleep 20; {CHARGE} || {{ sleep 60; {CHARGE}; }}) &'\n{API}"
    );
    inject(&job, plan).finds("at-most-once", plan);
}

#[test]
fn a_heartbeat_is_listed_and_neither_judged_nor_waited_for() {
    for body in ["alive", "$((n += 1))"] {
        let work = format!("{CHARGE}; while sleep 50; do curl -fsS -d {body} $API_URL/beat; done");
        let ran = explore(&queue("", &work, STUB), "--faults 503-after");
        ran.exits(0)
            .says("\"POST /beat\" is sent again and again")
            .holds("503-after at worker:api POST /beat #2");
        ran.leaves("", json!({ "POST /v1/charges": 1 }));
        assert_eq!(ran.trials().len(), 4, "{}", ran.text);
    }
}

#[test]
fn a_retry_loop_that_a_fault_starts_is_no_heartbeat() {
    let work = format!("{CHARGE} || while sleep 50; do {CHARGE}; done");
    inject(&queue("", &work, STUB), LOST).finds("at-most-once", LOST);
}

#[test]
fn an_effect_that_repeats_for_ever_with_no_fault_is_a_finding() {
    let work = format!("while sleep 50; do {CHARGE}; done");
    explore(&queue("", &work, API), "--faults 503").finds("at-most-once", "");
}

#[test]
fn a_trial_whose_service_never_settles_is_not_held() {
    let work = format!(
        "{CHARGE} || while sleep 150; do curl -fsS -X PATCH -d $((n += 1)) $API_URL/state; done"
    );
    let link = format!("{API}[[http.api.route]]\nrequest = 'PATCH /state'");
    inject(&queue("", &work, &link), LOST)
        .exits(3)
        .says("never settled")
        .says("PATCH /state");
}

#[test]
fn a_fast_poller_shortens_the_wait_and_the_summary_says_so() {
    let poll = "python3 -c 'import time\nwhile True: time.sleep(0.01)'";
    inject(&queue("", &format!("{CHARGE}; {poll}"), API), LOST).says("polls so fast");
}

#[test]
fn a_service_whose_last_sleep_runs_out_has_not_failed() {
    let scenario =
        format!("[job.pay]\ncommand = '{CHARGE}'\n[service.idle]\ncommand = 'sleep 100'\n{API}");
    let project = Project::with("a.toml", scenario);
    project.run("points a.toml").exits(0).says("1 effect");
}

#[test]
fn a_write_that_its_server_never_answers_is_not_held() {
    let scenario = "[job.pay]
        command = 'atmostonce effect start; curl -sS --max-time 1 -d 42 $SHOP_URL/orders; true'
        [service.shop]
        command = ['python3', '-c', '''
import os, signal, socket
deaf = socket.create_server(('127.0.0.1', int(os.environ['PORT'])))
signal.pause()''']
        [http.shop]
        env = 'SHOP_URL'
        upstream = 'shop'";
    explore(scenario, "--faults crash").exits(3);
}

const OVERLAP: &str = "overlap at api POST /v1/charges #1";

fn overlap(command: &str, more: &str) -> Ran {
    let scenario = format!("[job.pay]\ncommand = '''{command}'''\noverlap = true\n{API}");
    explore(&scenario, &format!("--fault '{OVERLAP}' {more}"))
}

fn pay_once() -> String {
    format!("[ -e $TRIAL_DIR/paid ] || {{ {CHARGE} && touch $TRIAL_DIR/paid; }}")
}

#[test]
fn a_copy_that_sleeps_before_it_looks_is_not_blocked() {
    let starts = [
        "mkdir $TRIAL_DIR/first || sleep 120",
        "for n in 1 2 3 4 5 6 7 8; do sleep 1; done",
        "atmostonce point configure; sleep 5",
    ];
    for start in starts {
        overlap(&format!("{start}; {}", pay_once()), "").finds("at-most-once", OVERLAP);
    }
    let slow_copy = format!("mkdir $TRIAL_DIR/first || sleep 1.5; {}", pay_once());
    overlap(&slow_copy, "--clock real").finds("at-most-once", OVERLAP);
}

#[test]
fn a_copy_that_polls_for_a_lock_is_blocked_before_it_takes_the_lock_for_stale() {
    for poll in ["sleep 1", "atmostonce point poll; sleep 1"] {
        let lock = format!("until mkdir $TRIAL_DIR/lock || [ $((n += 1)) = 30 ]; do {poll}; done");
        let command = format!("{lock}; {}; rmdir $TRIAL_DIR/lock", pay_once());
        overlap(&command, "").exits(0).holds(OVERLAP);
    }
}

#[test]
fn a_recovery_that_sleeps_at_first_still_meets_the_paused_run() {
    let pause = "pause at api POST /v1/charges #1";
    let pay = pay_once();
    let scenario =
        format!("[job.pay]\ncommand = '{pay}'\nrecover = 'sleep 40; {pay}'\npause = '2s'\n{API}");
    inject(&scenario, pause).finds("at-most-once", pause);
}

#[test]
fn a_counter_that_a_heartbeat_moves_is_not_inferred_as_an_effect() {
    let scenario = "[job.pay]
        command = 'redis-cli -u $REDIS_URL rpush paid 42'
        [service.worker]
        command = 'while sleep 50; do redis-cli -u $REDIS_URL incr beats; done'
        [redis.store]
        env = 'REDIS_URL'";
    let ran = explore(scenario, "--clock skip --faults drop-request");
    let effects = ran.exits(0).trial("")["effects"].as_object().unwrap();
    assert_eq!(effects.len(), 1, "{}", ran.text);
}
