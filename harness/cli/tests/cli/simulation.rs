//! The two worlds agree, and the command replays what the simulation found.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use atmostonce_sim::{Exit, Host, Route, Sim, Stub, Trial, Verdict};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::project::{Project, Ran};

const SECOND: Duration = Duration::from_secs(1);
const FAULTS: [&str; 4] = ["default", "reset", "garble-reply", "429"];

const CALL: &str = r#"
import http.client, os, sys

def call(method, path, body=None):
    try:
        api = http.client.HTTPConnection(os.environ["API_URL"].removeprefix("http://"))
        api.request(method, path, body, {"Content-Type": "application/json"})
        reply = api.getresponse()
        reply.read()
        return reply.status
    except (OSError, http.client.HTTPException):
        return None
"#;

/// Charges, and after a failure looks the charge up before trying once more. That is sound but for
/// `late`.
const PROGRAM: &str = r#"
for _ in range(2):
    if call("POST", "/v1/charges", '{"order": 42}') == 200 or call("GET", "/v1/charges/42") == 200:
        sys.exit(0 if call("POST", "/v1/receipts", "{}") == 200 else 1)
sys.exit(1)
"#;

const SCENARIO: &str = r#"
stall = "200ms"
clock = "real"

[job.job]
command = ["python3", "-S", "pay.py"]
"#;

const LINK: &str = r#"
[http.api]
env = "API_URL"
route = [
    { request = "POST /v1/charges", effect = "charge {body.order}" },
    { request = "GET /v1/charges/{id}", lookup = "charge {path.id}" },
    { request = "POST /v1/receipts", effect = "receipt" },
]
"#;

async fn post(host: &Host<impl Any>, path: &str, body: &'static str) -> bool {
    let reply = host.http_client("api").post(path, body).await;
    reply.is_ok_and(|it| it.status() == 200)
}

async fn charge(host: &Host<impl Any>) -> bool {
    post(host, "/v1/charges", r#"{"order": 42}"#).await
}

/// `PROGRAM`, in Rust.
async fn pay(host: Host) -> Exit {
    let look_up = async || {
        let reply = host.http_client("api").get("/v1/charges/42").await;
        reply.is_ok_and(|it| it.status() == 200)
    };
    for _ in 0..2 {
        if charge(&host).await || look_up().await {
            return if post(&host, "/v1/receipts", "{}").await {
                Exit::done()
            } else {
                Exit::unknown("no receipt")
            };
        }
    }
    Exit::unknown("not charged")
}

/// `LINK`, in Rust.
fn provider() -> Stub {
    Stub::new()
        .effect("POST /v1/charges", "charge {body.order}")
        .route(Route::new("GET /v1/charges/{id}").lookup("charge {path.id}"))
        .effect("POST /v1/receipts", "receipt")
}

/// `SCENARIO`, in Rust.
fn simulated() -> Sim {
    Sim::new("pay")
        .stub("api", provider())
        .job("job", pay)
        .stall(Duration::from_millis(200))
        .faults(&FAULTS)
        .strict()
}

const COMPARED: [&str; 4] = ["verdict", "effects", "claims", "violations"];

fn as_reported(trial: &Trial) -> [Value; 4] {
    let verdict = match trial.verdict {
        Verdict::Holds => "held",
        Verdict::Fails => "failed",
        _ => "unreached",
    };
    let claims: BTreeMap<_, _> = trial
        .claims
        .iter()
        .map(|(name, claim)| (name, format!("{claim:?}").to_lowercase()))
        .collect();
    [
        json!(verdict),
        json!(trial.effects),
        json!(claims),
        json!(trial.violations),
    ]
}

/// Explores both, and gives the live run.
#[track_caller]
fn in_both_worlds(program: &str, scenario: &str, sim: Sim<impl Any>, faults: &str) -> Ran {
    let project = Project::new();
    project.write("pay.py", [CALL, program].concat());
    project.write("pay.toml", [scenario, LINK].concat());
    let live = project.run(&["run", "pay.toml", "--faults", faults]);
    let faults: Vec<&str> = faults.split(',').collect();
    let outcome = sim.faults(&faults).strict().run();
    let points = &live.scenario()["points"];
    assert_eq!(*points, json!(outcome.points()), "{}", live.text);
    assert_eq!(live.trials().len(), outcome.trials().len());
    for trial in outcome.trials() {
        let plan = trial.plan.faults().join("; ");
        let reported = COMPARED.map(|field| live.trial(&plan)[field].clone());
        assert_eq!(reported, as_reported(&trial), "{plan}");
    }
    live
}

#[test]
fn both_worlds_give_the_same_points_plans_effects_and_verdicts() {
    in_both_worlds(PROGRAM, SCENARIO, simulated(), &FAULTS.join(","))
        .finds("at-most-once", "late at api POST /v1/charges #1");
}

#[test]
fn both_worlds_recover_pause_and_overlap_alike() {
    let program = r#"
note = os.environ["TRIAL_DIR"] + "/charged"
if not os.path.exists(note):
    if call("POST", "/v1/charges", '{"order": 42}') != 200:
        sys.exit(1)
    open(note, "w").close()
"#;
    let scenario = r#"
[job.job]
command = ["python3", "-S", "pay.py"]
recover = ["python3", "-S", "pay.py"]
overlap = true
pause = "20s"
"#;
    let sim = Sim::with_state("pay", async || AtomicBool::new(false))
        .stub("api", provider())
        .job("job", async |host| {
            if !host.state().load(Relaxed) && !charge(&host).await {
                return Exit::unknown("not charged");
            }
            host.state().store(true, Relaxed);
            Exit::done()
        })
        .rerun()
        .overlap()
        .pause(20 * SECOND);
    let faults = "crash,crash-after,cancel,outage,overlap,pause";
    let live = in_both_worlds(program, scenario, sim, faults);
    for kind in ["crash-after", "overlap", "pause"] {
        let plan = format!("{kind} at api POST /v1/charges #1");
        live.finds("at-most-once", &plan);
    }
    for kind in ["crash", "cancel", "outage"] {
        let recovered = live.trial(&format!("{kind} at api POST /v1/charges #1"));
        assert_eq!(recovered["effects"], json!({ "charge 42": 1 }));
    }
}

#[test]
fn both_worlds_race_alike() {
    let program = r#"
import time
if sys.argv[1] == "second":
    time.sleep(60)
if call("GET", "/v1/charges/42") != 200:
    call("POST", "/v1/charges", '{"order": 42}')
"#;
    let scenario = r#"
job.first.command = ["python3", "-S", "pay.py", "first"]
job.second.command = ["python3", "-S", "pay.py", "second"]
"#;
    async fn charge_after(host: Host, wait: Duration) -> Exit {
        sleep(wait).await;
        let known = host.http_client("api").get("/v1/charges/42").await;
        if !known.is_ok_and(|it| it.status() == 200) {
            charge(&host).await;
        }
        Exit::done()
    }
    let sim = Sim::new("pay")
        .stub("api", provider())
        .job("first", |host| charge_after(host, Duration::ZERO))
        .job("second", |host| charge_after(host, 60 * SECOND));
    let live = in_both_worlds(program, scenario, sim, "race");
    live.holds("race at first:api GET /v1/charges/{id} #1");
    live.finds("at-most-once", "race at first:api POST /v1/charges #1");
    let crossed = "race at first:api POST /v1/charges #1 until second:api POST /v1/charges #1";
    assert_eq!(live.trial(crossed)["effects"], json!({ "charge 42": 2 }));
}

#[test]
fn both_worlds_restart_a_service_and_lift_its_outage_at_the_end() {
    let program = r#"
import time
time.sleep(1)
while call("POST", "/v1/charges", '{"order": 42}') != 200:
    time.sleep(1)
time.sleep(1e6)
"#;
    let scenario = r#"
[job.job]
command = ["true"]

[service.worker]
command = ["python3", "-S", "pay.py"]
"#;
    let sim = Sim::new("pay")
        .stub("api", provider())
        .job("job", async |_| Exit::done())
        .service("worker", async |host, _listener| {
            sleep(SECOND).await;
            while !charge(&host).await {
                sleep(SECOND).await;
            }
            std::future::pending::<()>().await;
        });
    let faults = "crash,crash-after,outage";
    let at = "at worker:api POST /v1/charges #1";
    for (key, sim) in [("", sim.clone()), ("linger = '5s'", sim.linger(5 * SECOND))] {
        let live = in_both_worlds(program, &[key, scenario].concat(), sim, faults);
        live.finds("at-most-once", &format!("crash-after {at}"));
        for kind in ["crash", "outage"] {
            let trial = live.trial(&format!("{kind} {at}"));
            assert_eq!(trial["effects"], json!({ "charge 42": 1 }), "{kind} {key}");
        }
    }
}

/// Replays with a stand-in for cargo, which would build this very test again.
pub fn replay_simulated(project: &Project, file: &str) -> Ran {
    let cargo = r#"#!/bin/sh
        [ "$1 $2 $3 $4" = 'test --package=atmostonce --test=cli --' ] && shift 4 &&
            exec "$TESTS" "$@""#;
    project.write_executable("cargo", cargo);
    let mut command = project.command(&["replay", file]);
    command.env("CARGO", project.path("cargo"));
    project.finish(command.env("TESTS", std::env::current_exe().unwrap()))
}

#[test]
fn replay_runs_the_test_that_describes_a_simulation_and_exits_as_run_does() {
    let outcome = simulated().run();
    if std::env::var_os("ATMOSTONCE_REPLAY").is_some() {
        return;
    }
    let project = Project::new();
    let saved = std::fs::read(outcome.findings()[0].replay.as_ref().unwrap()).unwrap();
    let saved: Value = serde_json::from_slice(&saved).unwrap();
    let replay = |place: &str, value: Value| {
        let mut changed = saved.clone();
        *changed.pointer_mut(place).unwrap() = value;
        project.write("saved.json", changed.to_string());
        replay_simulated(&project, "saved.json")
    };
    replay("/faults", saved["faults"].clone())
        .exits(1)
        .says("lands now")
        .says("at-most-once");
    replay("/faults/0", json!("503 at api POST /v1/receipts #1"))
        .exits(0)
        .says("no receipt");
    replay("/faults/0", json!("503 at api POST /v1/receipts #2"))
        .exits(3)
        .says("never fired");
    replay("/source/simulation/test", json!("renamed"))
        .exits(2)
        .says("did not run this simulation");
}
