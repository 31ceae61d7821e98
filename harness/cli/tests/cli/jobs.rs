//! Jobs and services as real processes.

use serde_json::json;

use crate::project::*;

const CHARGE: &str = "curl -fsS -d order=42 $API_URL/v1/charges";

fn job(command: &str, keys: &str) -> String {
    format!("[job.pay]\ncommand = '''{command}'''\n{keys}\n{API}")
}

#[test]
fn recover_runs_after_a_crash_and_points_count_across_runs() {
    let scenario = job(CHARGE, &format!("recover = '{CHARGE}'"));
    let ran = explore(&scenario, "--depth 3 --faults crash,crash-after");
    let crash = |n| format!("crash at api POST /v1/charges #{n}");
    let crashes = |last| Vec::from_iter((1..=last).map(crash)).join("; ");
    ran.finds("at-most-once", "crash-after at api POST /v1/charges #1");
    let claims = &ran.trial(&crashes(2))["claims"];
    assert_eq!(*claims, json!({ "charge 42": "done" }));
    // There are three attempts in all.
    ran.leaves(&crashes(3), json!({}));
}

#[test]
fn a_cancelled_call_goes_on_only_if_its_process_lives() {
    let effects = |command: &str| {
        let ran = explore(&job(command, ""), "--faults cancel");
        ran.exits(0).trial("cancel at api POST /v1/charges #1")["effects"].clone()
    };
    assert_eq!(effects(CHARGE), json!({}));
    let draining = format!("python3 {}; true", fixture("http/drain.py"));
    assert_eq!(effects(&draining), json!({ "charge 42": 1 }));
}

#[test]
fn what_ignores_sigterm_after_the_first_process_has_ended_is_a_leak() {
    let command = format!(
        "(trap '' TERM; touch $TRIAL_DIR/deaf; exec sleep 600) & until [ -e $TRIAL_DIR/deaf ]; \
         do :; done; {CHARGE}; kill -9 $!; wait"
    );
    explore(&job(&command, "grace = '300ms'"), "--faults cancel")
        .finds("no-leaks", "cancel at api POST /v1/charges #1");
}

#[test]
fn crash_one_kills_the_caller_and_spares_its_parent() {
    let command = format!("{CHARGE}; [ $? = 137 ] && atmostonce effect noticed; true");
    let ran = explore(&job(&command, ""), "--faults crash-one");
    ran.leaves(
        "crash-one at api POST /v1/charges #1",
        json!({ "noticed": 1 }),
    );
}

#[test]
fn a_second_copy_finds_a_check_before_an_act_and_waits_at_a_lock() {
    let unlocked = "[ -e $TRIAL_DIR/sent ] || { atmostonce effect mail && touch $TRIAL_DIR/sent; }";
    let overlap = |command: &str| explore(&job(command, "overlap = true"), "--faults overlap");
    overlap(unlocked).finds("at-most-once", "overlap at script effect mail #1");
    overlap(&format!("exec 9>$TRIAL_DIR/lock; flock 9; {unlocked}"))
        .exits(0)
        .holds("overlap at script effect mail #1");
}

#[test]
fn a_job_waits_for_the_one_it_is_after_and_points_name_their_process() {
    let scenario = "job.a = { after = 'b', command = 'atmostonce effect second' }
        job.b.command = 'sleep 0.1; atmostonce effect first'
        checks.before = [['first', 'second']]";
    let ran = explore(scenario, "--faults drop-reply");
    assert_eq!(
        ran.exits(0).scenario()["points"],
        json!(["a:script effect second #1", "b:script effect first #1"])
    );
}

#[test]
fn a_claim_stored_too_soon_is_seen_although_recovery_repairs_it() {
    let pay = format!(
        "printf '\\357\\273\\277name\\tstate\\r\\n\\r\\ncharge 42\\tpaid\\r\\n\
         ' >$TRIAL_DIR/ledger; {CHARGE}"
    );
    let claims = "[claims]\ncommand = 'cat $TRIAL_DIR/ledger'\nmap = { paid = 'done' }";
    let scenario = job(&pay, &format!("recover = '{CHARGE}'")) + claims;
    let ran = explore(&scenario, "--faults crash");
    ran.finds("no-false-success", "crash at api POST /v1/charges #1")
        .says("The state \"state\" is not in");
    ran.leaves(
        "crash at api POST /v1/charges #1",
        json!({ "charge 42": 1 }),
    );
}

#[test]
fn a_script_can_state_its_claims_and_does_nothing_outside_a_trial() {
    let says = |state| {
        let command = format!("atmostonce effect mail || atmostonce claim mail {state}");
        job(&command, "")
    };
    explore(&says("failed"), "").finds("no-false-failure", "drop-reply at script effect mail #1");
    explore(&says("unknown"), "").exits(0);
    assert_eq!(Project::new().run("effect mail").exits(0).text, "");
}

#[test]
fn a_script_finds_its_trial_and_its_job_from_a_cleared_environment() {
    let scenario = format!(
        r#"[job.a]
        command = 'env -i "{BINARY}" effect first'
        [job.b]
        command = '''setsid -f env -i PATH="$PATH" \
            sh -c "atmostonce point start; atmostonce effect second" | cat'''"#
    );
    let points = [
        "a:script effect first #1",
        "b:script point start #1",
        "b:script effect second #1",
    ];
    let ran = explore(&scenario, "--faults crash-one");
    assert_eq!(ran.scenario()["points"], json!(points));
}

#[test]
fn a_cancelled_loop_sees_its_flag_before_the_reply_comes() {
    let command = format!("python3 {}", fixture("clock/programs/stop_flag.py"));
    let plan = "cancel-after at api POST /v1/charges #1";
    for clock in ["skip", "real"] {
        let ran = explore(&job(&command, ""), &["--fault", plan, "--clock", clock]);
        ran.leaves(plan, json!({ "charge 42": 1 }));
        ran.leaves("", json!({ "charge 42": 1, "reply read": 1 }));
    }
}

#[test]
fn a_popped_task_is_held_until_a_cancelled_loop_has_turned() {
    let scenario = format!(
        "setup = 'redis-cli -u $REDIS_URL lpush tasks 1'\n[job.work]\ncommand = ['python3', '{}']\n\
         [redis.queue]\nenv = 'REDIS_URL'\n[checks]\nat_least_once = true",
        fixture("clock/programs/pop_loop.py")
    );
    let plan = "cancel-after at queue BRPOP #1";
    inject(&scenario, plan).finds("at-least-once", plan);
}

#[test]
fn setup_has_the_links_but_no_points_and_an_action_is_tried_before_each_point() {
    let command =
        "atmostonce point start; [ -e $TRIAL_DIR/task ] && atmostonce effect handled; true";
    let scenario = format!(
        "setup = 'curl -fsS -d order=1 $API_URL/v1/charges && touch $TRIAL_DIR/task'
        action.vanish.command = 'rm $TRIAL_DIR/task'
        {}",
        job(command, "")
    );
    let ran = explore(&scenario, "--faults vanish");
    ran.finds("no-false-success", "vanish at script point start #1")
        .holds("vanish at script effect handled #1");
    ran.leaves("", json!({ "handled": 1 }));
}

#[test]
fn a_service_is_started_again_and_is_given_each_request_twice() {
    let run = |flag: &str| {
        let shop = fixture("http/shop.py");
        let pay = "curl -fsS -d order=42 $HOOK_URL/paid";
        let scenario = format!(
            "service.shop.command = 'exec python3 {shop} {flag}'
            http.hook = {{ env = 'HOOK_URL', upstream = 'shop', duplicate = true }}
            job.pay.command = '{pay} || {pay}'
            {API}"
        );
        explore(&scenario, "--faults duplicate,crash-after")
    };
    let crash = "crash-after at shop:api POST /v1/charges #1";
    run("")
        .finds("at-most-once", "duplicate at pay:hook POST /paid #1")
        .finds("at-most-once", crash);
    assert_eq!(
        run("--keyed").exits(0).trial(crash)["claims"],
        json!({ "charge 42": "done" })
    );
}

#[test]
fn a_reset_is_a_reset() {
    let command = format!("{CHARGE} || atmostonce effect \"curl $?\"; exit 0");
    let ran = explore(&job(&command, ""), "--faults reset,drop-reply");
    for (kind, exit) in [("reset", "curl 56"), ("drop-reply", "curl 52")] {
        let trial = ran.trial(&format!("{kind} at api POST /v1/charges #1"));
        assert_eq!(trial["effects"][exit], 1);
    }
}

#[test]
fn a_lone_program_that_outlasts_its_grace_is_no_leak_of_the_shell_that_started_it() {
    let project = Project::with("slow.sh", format!("trap '' TERM; {CHARGE}; sleep 60"));
    let scenario = job("NOTE='a; b' sh slow.sh 2>&1", "grace = '1s'");
    project.write("pay.toml", scenario);
    project
        .run("run pay.toml --faults cancel")
        .exits(0)
        .holds("cancel at api POST /v1/charges #1");
}

#[test]
fn a_string_means_what_it_does_in_sh_whether_or_not_it_is_a_lone_program() {
    let lines = [
        ("A=a\\ b B=${NONE:-c d} sh say.sh 1 \"x|y\"\n", "1 a b c d"),
        ("A=$(echo a b) B=`echo c d` sh say.sh 2", "2 a b c d"),
        ("sh -c : && sh say.sh 3", "3"),
        ("sh -c : # it's\nsh say.sh 4 # it's", "4"),
        ("sh -c : \\>& sh say.sh 5; wait", "5"),
        ("command sh say.sh 6", "6"),
        ("setsid sh say.sh 7", "7"),
        ("! sh -c 'sh say.sh 8; false'", "8"),
        (". ./dot.sh", "9"),
    ];
    let mut jobs = String::new();
    for (n, (line, _)) in lines.iter().enumerate() {
        jobs += &format!("[job.j{n}]\ncommand = {line:?}\n");
    }
    let project = Project::with("a.toml", jobs);
    project.write("say.sh", "atmostonce effect $1 $A $B");
    let ran = project.write("dot.sh", "sh say.sh 9").run("points a.toml");
    for (_, effect) in lines {
        ran.exits(0).says(&format!("script effect {effect} #1"));
    }
}

#[test]
fn requests_that_a_job_sent_just_before_it_ended_are_all_counted() {
    // With the harness stopped, the job's end is known before its connections are. In the sandbox,
    // a connection would wait for the harness.
    let scenario = r#"
        clock = 'real'
        setup = '''
            harness=$(cut -d' ' -f4 /proc/$PPID/stat)
            (until [ -e $TRIAL_DIR/sent ]; do sleep 0.01; done; sleep 0.2; kill -CONT $harness) &'''
        [http.api]
        env = 'API_URL'
        [job.a]
        command = ['bash', '-c', '''
            kill -STOP $(cut -d' ' -f4 /proc/$PPID/stat)
            for _ in {1..300}; do
                printf 'POST /a HTTP/1.1\r\n\r\n' >/dev/tcp/127.0.0.1/${API_URL##*:}
            done
            : >$TRIAL_DIR/sent''']"#;
    let ran = Project::with("a.toml", scenario).run("points a.toml --no-sandbox");
    ran.exits(0).says("300 points, 300 effects");
}

#[test]
fn the_children_that_crash_one_spares_are_no_leak() {
    let scenario = r#"
        [http.api]
        env = 'API_URL'
        [job.a]
        command = ['bash', '-c', '''
            sleep 600 &
            exec 3<>/dev/tcp/127.0.0.1/${API_URL##*:}
            printf 'POST /a HTTP/1.1\r\n\r\n' >&3; read <&3
            kill -9 $!; wait''']"#;
    explore(scenario, "--faults crash-one")
        .exits(0)
        .holds("crash-one at api POST /a #1");
}

/// A job that posts one order to a service, which is the only one to know its effects.
fn orders(top: &str, service: &str) -> String {
    let program = fixture("http/orders.py");
    format!(
        "{top}
        [service.shop]
        command = ['python3', '{program}']
        {service}
        [http.shop]
        env = 'SHOP_URL'
        upstream = 'shop'
        [job.pay]
        command = 'curl -fsS -d 42 $SHOP_URL/orders || curl -fsS -d 42 $SHOP_URL/orders'
        [effects]
        command = 'curl -fsS $SHOP_URL/orders'"
    )
}

#[test]
fn setup_ready_and_effects_can_each_call_a_service_through_its_link() {
    let plan = "drop-reply at pay:shop POST /orders #1";
    let ready = orders("", "ready = 'curl -fsS $SHOP_URL/orders'");
    inject(&ready, plan).finds("at-most-once", plan);
    // What `setup` made does not count.
    let seeded = orders("setup = 'curl -fsS -d 1 $SHOP_URL/orders'", "");
    inject(&seeded, plan).leaves(plan, json!({ "42": 2 }));
}

#[test]
fn a_late_request_to_a_slow_service_is_waited_for() {
    let plan = "late at pay:shop POST /orders #1";
    inject(&orders("", "env = { DELAY = 3 }"), plan).finds("at-most-once", plan);
}

#[test]
fn a_links_variable_wins_over_a_jobs_own() {
    let scenario = job(CHARGE, "env = { API_URL = 'file:///nothing' }");
    explore(&scenario, "--faults 503").exits(0);
}
