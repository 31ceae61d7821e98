//! The two worlds agree, and the command replays what the simulation found.

use std::collections::BTreeMap;
use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use atmostonce_sim::{Exit, Host, Route, Sim, Stub, Trial, Verdict};
use serde_json::{Value, json};

use crate::project::Project;

const FAULTS: [&str; 4] = ["default", "reset", "garble-reply", "429"];

/// Charges, and after a failure looks the charge up before trying once more. That is sound but for
/// `late`.
const PROGRAM: &str = r#"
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

[http.api]
env = "API_URL"
route = [
    { request = "POST /v1/charges", effect = "charge {body.order}" },
    { request = "GET /v1/charges/{id}", lookup = "charge {path.id}" },
    { request = "POST /v1/receipts", effect = "receipt" },
]
"#;

/// `PROGRAM`, in Rust.
async fn pay(host: Host) -> Exit {
    let post = async |path, body| {
        host.http_client("api")
            .post(path, body)
            .await
            .is_ok_and(|it| it.status() == 200)
    };
    let get = async |path| {
        host.http_client("api")
            .get(path)
            .await
            .is_ok_and(|it| it.status() == 200)
    };
    for _ in 0..2 {
        if post("/v1/charges", r#"{"order": 42}"#).await || get("/v1/charges/42").await {
            return if post("/v1/receipts", "{}").await {
                Exit::done()
            } else {
                Exit::unknown("no receipt")
            };
        }
    }
    Exit::unknown("not charged")
}

/// `SCENARIO`, in Rust.
fn simulated() -> Sim {
    let stub = Stub::new()
        .effect("POST /v1/charges", "charge {body.order}")
        .route(Route::new("GET /v1/charges/{id}").lookup("charge {path.id}"))
        .effect("POST /v1/receipts", "receipt");
    Sim::new("pay")
        .stub("api", stub)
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

#[test]
fn both_worlds_give_the_same_points_plans_effects_and_verdicts() {
    let project = Project::new();
    let live = project
        .write("pay.py", PROGRAM)
        .write("pay.toml", SCENARIO)
        .run(&["run", "pay.toml", "--faults", &FAULTS.join(",")]);
    let outcome = simulated().run();
    live.finds("at-most-once", "late at api POST /v1/charges #1");
    assert_eq!(live.scenario()["points"], json!(outcome.points()));
    assert_eq!(
        live.scenario()["trials"].as_array().unwrap().len(),
        outcome.trials().len()
    );
    for trial in outcome.trials() {
        let plan = trial.plan.faults().join("; ");
        assert_eq!(
            COMPARED.map(|field| live.trial(&plan)[field].clone()),
            as_reported(&trial),
            "{plan}"
        );
    }
}

#[test]
fn replay_runs_the_test_that_describes_a_simulation_and_exits_as_run_does() {
    let outcome = simulated().run();
    if std::env::var_os("ATMOSTONCE_REPLAY").is_some() {
        return;
    }
    let saved: Value = serde_json::from_slice(
        &std::fs::read(outcome.findings()[0].replay.as_ref().unwrap()).unwrap(),
    )
    .unwrap();
    // It stands in for cargo, which would build this very test again.
    let project = Project::new();
    project.write("cargo", "#!/bin/sh\n[ \"$1 $2 $3 $4\" = 'test --package=atmostonce --test=cli --' ] && shift 4 && exec \"$TESTS\" \"$@\"\n");
    set_permissions(project.path("cargo"), Permissions::from_mode(0o755)).unwrap();
    let replay = |place: &str, value: Value| {
        let mut changed = saved.clone();
        *changed.pointer_mut(place).unwrap() = value;
        let mut command = project
            .write("saved.json", changed.to_string())
            .command(&["replay", "saved.json"]);
        project.finish(
            command
                .env("CARGO", project.path("cargo"))
                .env("TESTS", std::env::current_exe().unwrap()),
        )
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
