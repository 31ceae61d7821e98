//! What a run makes of HTTP writes that no route names.

use crate::project::{API, Project, Ran, explore};

fn run(script: &str, more: &str) -> Ran {
    Project::with("pay.sh", script).run(&format!("run --http API_URL {more} -- sh pay.sh"))
}

#[test]
fn a_swallowed_failure_of_a_delete_is_a_false_success_and_a_retry_is_fine() {
    let delete = |flags: &str| {
        let script = format!(r#"curl -s {flags} -X DELETE "$API_URL/plans/7""#);
        run(&script, "--faults 503,503-after")
    };
    delete("").finds("no-false-success", "503 at api DELETE /plans/{id} #1");
    delete("-f --retry 1")
        .exits(0)
        .holds("503-after at api DELETE /plans/{id} #1");
}

#[test]
fn a_new_key_after_a_conflict_or_a_replayed_error_charges_twice() {
    let script = r#"
        for key in first first second; do
            curl -fs -H "Idempotency-Key: $key" -d order=42 "$API_URL/charges" && exit 0
        done
        exit 1"#;
    run(script, "")
        .finds("at-most-once", "in-flight at api POST /charges #1")
        .finds("at-most-once", "500-after at api POST /charges #1")
        .holds("502-after at api POST /charges #1")
        .holds("drop-reply at api POST /charges #1");
}

#[test]
fn a_mutation_is_never_offered_as_harmless() {
    let script = r#"curl -fs --retry 1 --json '{"query":"mutation { pay }"}' "$API_URL/graphql""#;
    let ran = run(script, "--fault '503-after at api POST /graphql'");
    let plan = "503-after at api POST /graphql mutation pay #1";
    ran.finds("at-most-once", plan).lacks("harmless");
}

#[test]
fn a_write_with_no_route_is_an_error_and_one_with_no_effect_is_listed() {
    let job = "job.pay.command = '''curl -fs -d order=42 $API_URL/v1/charges &&
        { curl -s -d a=1 $API_URL/mail; true; }'''";
    explore(&format!("{job}\n{API}"), "")
        .exits(2)
        .says("answered 404 to `POST /mail`");
    let routed = format!("{job}\n{API}\n[[http.api.route]]\nrequest = 'POST /mail'");
    explore(&routed, "--faults 503")
        .exits(0)
        .says("Not judged")
        .says("api POST /mail");
}
