//! The link's counts, checked against the request log of a server that we did not write.

use wiremock::matchers::method;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::project::*;

#[tokio::test]
async fn every_trials_effects_are_the_requests_that_wiremock_logged() {
    let server = MockServer::start().await;
    Mock::given(method("POST"))
        .respond_with(ResponseTemplate::new(200).set_body_string("charged"))
        .mount(&server)
        .await;
    // Trials on an upstream run one at a time, and each tags its requests with its own folder's
    // name.
    let scenario = format!(
        r#"
        stall = "200ms"
        [job.pay]
        command = '''
            pay() {{ curl -fsS -H "X-Trial: ${{TRIAL_DIR##*/}}" -d order=42 $API_URL/v1/charges; }}
            echo ${{TRIAL_DIR##*/}}; pay || pay'''
        [http.api]
        env = "API_URL"
        upstream = "{}"
        duplicate = true
        [[http.api.route]]
        request = "POST /v1/charges"
        effect = "charge {{body.order}}"
        "#,
        server.uri()
    );
    let project = Project::with("pay.toml", scenario);
    let ran = project.run("run pay.toml");
    ran.finds("at-most-once", "drop-reply at api POST /v1/charges #1");

    let log = server.received_requests().await.unwrap();
    let details = project.json("reports/latest/details.json");
    let outcome = &details["records"][0]["outcome"];
    let trials = outcome["trials"].as_array().unwrap();
    assert_eq!(trials.len(), 22);
    for trial in trials {
        let output = trial["story"]["output"][0]["text"].as_str().unwrap();
        let tag = output.lines().next().unwrap();
        let logged = log
            .iter()
            .filter(|request| request.headers["x-trial"] == tag && request.body == b"order=42")
            .count();
        let counted = trial["effects"][0][1].as_u64().unwrap_or(0);
        assert_eq!(counted, logged as u64, "{}", trial["plan"]);
    }
}
