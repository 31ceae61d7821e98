//! What release 607c7df wrote, and what was written for it, opens whole. See the README beside
//! those files.

use atmostonce_sim::{Exit, Host, Sim, Stub};
use serde_json::{Value, json};

use crate::project::{Project, Ran, fixture};
use crate::simulation::replay_simulated;

/// The kinds that the stored runs tried.
const FAULTS: &str = "drop-request,drop-reply,503-after,late,crash-after";

fn stored() -> Project {
    let project = Project::new();
    let from = fixture("stored/607c7df/harness/.");
    project
        .finish(project.program("cp").args(["-R", &from, "."]))
        .exits(0);
    project
}

/// Every field of `old` but those `ignored` is in `new`, which may have more.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, ignored: &[&str], place: &str) {
    match (old, new) {
        (Value::Object(fields), Value::Object(now)) => {
            if place.ends_with("/effects") || place.ends_with("/claims") {
                assert_eq!(fields, now, "{place}");
            }
            for (key, value) in fields {
                if ignored.contains(&key.as_str()) {
                    continue;
                }
                let place = format!("{place}/{key}");
                let now = now.get(key).unwrap_or_else(|| panic!("{place} is missing"));
                assert_kept(value, now, ignored, &place);
            }
        }
        (Value::Array(items), Value::Array(now)) if items.len() == now.len() => {
            for (index, (old, new)) in items.iter().zip(now).enumerate() {
                assert_kept(old, new, ignored, &format!("{place}/{index}"));
            }
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

/// The file of this name in `new` has all that the one in `written/{folder}` has.
#[track_caller]
fn assert_file_kept(project: &Project, folder: &str, name: &str, ignored: &[&str]) {
    let old = format!("written/{folder}/{name}");
    let new = project.json(&format!("new/{name}"));
    assert_kept(&project.json(&old), &new, ignored, &old);
}

const RUN_REPLAYS: [&str; 3] = ["charge-1", "hidden-name-1", "hidden-name-2"];

fn audit(project: &Project, more: &str) -> Ran {
    let cache = project.path("written/cache");
    project.run_with_env(&format!("audit {more}"), "XDG_CACHE_HOME", cache)
}

#[test]
fn stored_scenarios_give_the_stored_report_in_the_stored_folder() {
    let project = stored();
    let old = project.json("written/run/report.json");
    let command = format!("run --faults {FAULTS} --out written/run scenarios hidden-name.toml");
    project.run(&command).exits(1);
    let new = project.json("written/run/report.json");
    assert_kept(&old, &new, &["duration_s", "message"], "");
}

#[test]
fn a_scenario_with_every_key_gives_the_stored_report() {
    let project = stored();
    project.run("run every-key.toml --out new").exits(0);
    let ignored = ["duration_s", "message"];
    assert_file_kept(&project, "every-key", "report.json", &ignored);
    audit(&project, "--check mutants/own-servers.toml")
        .exits(0)
        .says("1 can be taken out");
}

#[test]
fn stored_shards_merge_into_the_stored_report_with_their_timelines_and_replay_files() {
    let project = stored();
    let merged = project.run("merge written/shard-1 written/shard-2 --out new");
    merged
        .exits(1)
        .says("reply dropped")
        .says("a lost request is made up for");
    assert_file_kept(&project, "run", "report.json", &["duration_s"]);
    assert_file_kept(&project, "run", "details.json", &["seconds"]);
    for name in RUN_REPLAYS {
        assert_file_kept(&project, "run", &format!("replays/{name}.json"), &[]);
    }
}

#[test]
fn each_stored_replay_file_fails_as_it_did() {
    let project = stored();
    let of_run = RUN_REPLAYS.map(|name| format!("written/run/replays/{name}.json"));
    let others = ["options", "late", "credential", "graphql"]
        .map(|name| format!("written/replays/{name}.json"));
    for file in of_run.iter().chain(&others) {
        let saved = project.json(file);
        let ran = project.run(&["replay", file, "--out", "reports/latest"]);
        let failure = if saved["check"].is_null() {
            "mismatched_cases"
        } else {
            "findings"
        };
        let failure = &ran.exits(1).scenario()[failure][0];
        let name = failure["replay"].as_str().unwrap();
        let again = project.json(&format!("reports/latest/{name}"));
        assert_kept(&saved, &again, &["faults"], file);
        // A point's name may have gained words.
        let faults = |replay: &Value| replay["faults"].to_string().replace(" mutation charge", "");
        assert_eq!(faults(&saved), faults(&again));
    }
}

#[test]
fn the_stored_guards_get_the_stored_verdicts_and_the_stored_audit_names_its_survivor() {
    let project = stored();
    audit(&project, "--out new").exits(1);
    let ignored = ["duration_s", "message", "story"];
    assert_file_kept(&project, "audit", "audit.json", &ignored);

    audit(&project, "--survivors --out written/audit").exits(1);
    let again = project.json("written/audit/audit.json");
    assert_eq!(again["guards"].as_array().unwrap().len(), 1);
    assert_eq!(again["guards"][0]["name"], "it is logged");
    let plan = &again["earlier"]["no retry"]["plan"][1];
    assert_eq!(*plan, json!(["drop-reply at script effect charge #1"]));
}

#[test]
fn stored_audit_shards_merge_into_the_stored_audit_whose_replay_file_fails_once_the_change_is_made()
{
    let project = stored();
    project
        .run("merge written/audit-shard-1 written/audit-shard-2 --out new")
        .exits(1);
    assert_file_kept(&project, "audit", "audit.json", &["duration_s"]);
    assert_file_kept(&project, "audit", "replays/guard.1.json", &[]);

    let replay = || project.run("replay written/audit/replays/guard.1.json");
    replay().exits(0);
    let careless = project
        .read("careful.sh")
        .replace("exit 1", "atmostonce effect charge");
    project.write("careful.sh", careless);
    replay().exits(1).says("at-most-once");
}

async fn charge_until_it_works(host: Host) -> Exit {
    for _ in 0..2 {
        let api = host.http_client("api");
        if api.post("/v1/charges", r#"{"order": 42}"#).await.is_ok() {
            return Exit::done();
        }
    }
    Exit::unknown("not charged")
}

/// The stored file has this test's name in it.
#[test]
fn a_stored_simulated_trial_replays() {
    let stub = Stub::new().effect("POST /v1/charges", "charge {body.order}");
    let outcome = Sim::new("pay")
        .stub("api", stub)
        .job("job", charge_until_it_works)
        .faults(&["drop-reply"])
        .run();
    if std::env::var_os("ATMOSTONCE_REPLAY").is_some() {
        return;
    }
    assert_eq!(outcome.findings().len(), 1);
    replay_simulated(&stored(), "simulation.json")
        .exits(1)
        .says("drop-reply at api POST /v1/charges #1")
        .says("at-most-once");
}
