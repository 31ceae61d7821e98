//! Real clients and servers of HTTP/2 and gRPC.

use serde_json::json;

use crate::project::{Project, explore_fixture, fixture};

#[test]
fn a_grpc_retry_policy_charges_twice_unless_the_call_has_a_key() {
    let faults = "--faults drop-reply,503,503-after";
    let at = |fault| format!("{fault} at till POST /shop.Till/Charge #1");
    explore_fixture("grpc/charge.toml", faults)
        .finds("at-most-once", &at("drop-reply"))
        .leaves(&at("503-after"), json!({ "charge 42": 2 }))
        .holds(&at("503"));
    explore_fixture("grpc/charge-fixed.toml", faults)
        .exits(0)
        .holds(&at("drop-reply"));
}

#[test]
fn each_kind_of_grpc_call_reaches_a_real_server_and_can_lose_its_reply() {
    let faults = ["Charge", "Upload", "Export", "Haggle"];
    let faults =
        faults.map(|it| format!("drop-reply at call:till POST /shop.Till/{{method}} {it} #1"));
    let scenario = fixture("grpc/streams.toml");
    let mut args = vec!["run", &scenario];
    args.extend(faults.iter().flat_map(|fault| ["--fault", fault]));
    let project = Project::new();
    let twice = json!({ "Charge": 2, "Upload": 2, "Export": 2, "Haggle": 2 });
    project
        .finish(&mut project.offline(&args))
        .leaves(&faults.join("; "), twice);
}

#[test]
fn a_stub_speaks_http2_by_alpn_and_by_prior_knowledge_and_through_a_tunnel() {
    let ways = [
        "https://pay.example.test/a",
        "--http2-prior-knowledge http://pay.example.test/a",
        "--http2-prior-knowledge --proxytunnel -x proxy.test:3128 http://pay.example.test/a",
    ];
    let check = |way| format!("test $(curl -fsS -o /dev/null -w %{{http_version}} -d x {way}) = 2");
    let project = Project::with("pay.sh", ways.map(check).join("\n"));
    let plan = "503-after at pay.example.test POST /a #3";
    project
        .run_offline(&format!("run --fault '{plan}' -- sh -e pay.sh"))
        .exits(0)
        .leaves(plan, json!({ "POST /a": 3 }));
}

#[test]
fn a_client_and_a_service_with_no_version_in_common_understand_each_other() {
    let node = format!("node {}", fixture("http/http2.mjs"));
    let url = "https://shop.example.test/orders";
    let of_http1 = format!("python3 {}", fixture("http/orders.py"));
    for (client, server) in [
        (format!("{node} {url}"), of_http1),
        (format!("curl -fsS -d 42 {url}"), format!("{node} serve")),
    ] {
        let scenario = format!(
            "linger = '10ms'
             job.send.command = '{client} || {client}'
             service.server.command = '{server}'
             [http.shop]
             host = 'shop.example.test'
             upstream = 'server'
             route = [{{ request = 'POST /orders', effect = 'order' }}]"
        );
        let plan = "drop-reply at send:shop POST /orders #1";
        Project::with("shop.toml", scenario)
            .run_offline(&format!("run shop.toml --fault '{plan}'"))
            .finds("at-most-once", plan);
    }
}
