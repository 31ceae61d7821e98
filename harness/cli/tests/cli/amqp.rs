//! pika and Celery on a real RabbitMQ. They need `fixtures/amqp/requirements.txt` and
//! `scripts/images`.

use serde_json::json;

use crate::databases::with_local_images;
use crate::project::{Args, Project, Ran, fixture};

/// Runs a fixture and its fixed twin on one broker. The twin must hold.
fn twins(name: &str, options: &str) -> [Ran; 2] {
    let project = Project::new();
    let names = [name.to_owned(), format!("{name}-fixed")];
    let files = names
        .each_ref()
        .map(|it| fixture(&format!("amqp/{it}.toml")));
    let mut command = project.command(&["run", &files[0], &files[1]]);
    let ran = project.finish(command.args(options.words()));
    let both = names.map(|name| {
        let mut scenarios = ran.report["scenarios"].as_array().into_iter().flatten();
        Ran {
            code: ran.code,
            text: ran.text.clone(),
            report: json!({ "scenarios": [scenarios.find(|it| it["name"] == name)] }),
        }
    });
    assert_eq!(both[1].scenario()["verdict"], "holds", "{}", ran.text);
    both
}

#[test]
fn a_lost_publish_is_a_false_success_without_confirms_and_not_with_them() {
    let [wrong, fixed] = twins("publish", "--faults drop-request,drop-reply,503");
    let at_publish = |kind| format!("{kind} at broker publish orders #1");
    wrong.finds("no-false-success", &at_publish("drop-request"));
    fixed
        .leaves(&at_publish("drop-request"), json!({}))
        .leaves(&at_publish("503"), json!({}))
        .leaves(&at_publish("drop-reply"), json!({ "publish orders": 1 }));
}

#[test]
fn a_celery_task_whose_late_ack_is_lost_charges_twice_unless_it_has_a_key() {
    let plan = "drop-request at worker:broker ack celery #1";
    let [wrong, fixed] = twins("celery", &format!("--fault '{plan}'"));
    wrong.finds("at-most-once", plan);
    fixed
        .leaves(plan, json!({ "charge 42": 1 }))
        .says("This assumes that the provider behind `api` honours");
}

#[test]
fn production_settings_reach_a_clean_broker_over_tls_and_only_what_it_takes_counts() {
    let tour = fixture("amqp/programs/tour.py");
    let plan = "drop-reply at mq.example.test commit (publish invoices) #1";
    let taken = json!({ "publish orders": 1, "publish events paid": 1, "publish invoices": 1 });
    Project::new()
        .run_offline(&format!("run --fault '{plan}' -- python3 '{tour}'"))
        .exits(0)
        .leaves(plan, taken)
        .lacks("Zq7-from-settings");
}

#[test]
fn a_broker_in_a_container_keeps_the_trials_virtual_host_through_a_restart() {
    let publish = format!("python3 {} --confirm", fixture("amqp/programs/publish.py"));
    let scenario = format!(
        "job.order = {{ command = {publish:?}, recover = {publish:?} }}\n\
         amqp.broker = {{ env = 'AMQP_URL', restart = true }}"
    );
    let project = Project::with("order.toml", scenario);
    let plan = "restart-after at broker publish orders #1";
    let mut command = project.command(&["run", "order.toml", "--db=container", "--fault", plan]);
    project
        .finish(with_local_images(&mut command))
        .finds("at-most-once", plan)
        .lacks("runs natively");
}

#[test]
fn the_broker_has_one_port_and_ignores_the_users_settings_and_sigkill_leaves_nothing() {
    let job = "job.wait.command = 'touch ran; exec tail -f /dev/null'\namqp.mq.env = 'AMQP_URL'";
    let project = Project::with("wait.toml", job);
    let script = r#"
        RABBITMQ_MNESIA_DIR=$PWD/users-data atmostonce run --allow "$PWD" wait.toml & harness=$!
        until [ -e ran ]; do kill -0 $harness; sleep 0.1; done
        ss -Hltunp | grep -v '"atmostonce' >listening
        broker=$(sed 's/.*pid=\([0-9]*\).*/\1/' listening)
        folder=$(readlink /proc/$broker/cwd)
        kill -KILL $harness
        timeout 180 sh -c "while [ -e $folder ] || ss -Hltun | grep -q .; do sleep 0.1; done"
    "#;
    project.offline_script(script).exits(0);
    let listening = project.read("listening");
    let is_the_broker = listening.contains("127.0.0.1:") && listening.contains("beam");
    assert!(
        is_the_broker && listening.lines().count() == 1,
        "{listening}"
    );
    assert!(!project.path("users-data").exists());
}
