//! What every protocol says of itself and of its table.

use super::registry;
use crate::core::bench::{Bench, read};

#[test]
fn a_protocol_of_any_bytes_cannot_be_recognised() {
    let registry = registry();
    let can_be = |table| registry.named(table).unwrap().about().can_be_recognised();
    assert_eq!(["http", "smtp", "tcp"].map(can_be), [true, true, false]);
}

#[test]
fn each_tables_schema_names_its_keys() {
    for protocol in &registry().0 {
        let schema = protocol.schema(&mut schemars::SchemaGenerator::default());
        assert!(
            schema.get("properties").is_some(),
            "{}",
            protocol.about().table
        );
    }
}

#[test]
fn a_new_scenario_gets_comments_on_what_its_stubs_do() {
    let operations = ["GET /a".to_owned(), "POST /v1/refunds".to_owned()];
    let example = |table| registry().named(table).unwrap().example("pay", &operations);
    for text in ["http", "mcp", "command"].map(example) {
        assert!(text.ends_with('\n') && text.lines().all(|line| line.starts_with("# ")));
    }
    let routes = example("http");
    let effects = Vec::from_iter(routes.lines().filter(|line| line.starts_with("# effect")));
    assert_eq!(effects, ["# effect = \"refunds {body}\""]);
}

#[test]
fn only_a_link_to_an_upstream_has_its_own_order_of_http_versions() {
    let has_order = |keys| read("http", keys).ok().unwrap().alpn.is_some();
    assert_eq!(
        ["{ upstream = 'http://localhost:1' }", "{}"].map(has_order),
        [true, false]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_route_of_an_http_table_answers_with_its_json() {
    let keys = "{ route = [{ request = 'GET /a', reply = { json = { a = 1 } } }] }";
    let heard = Bench::new("http", keys, "")
        .dial(80)
        .ask("GET /a HTTP/1.1\r\n\r\n")
        .await;
    assert!(heard.ends_with("\r\n\r\n{\"a\":1}"), "{heard}");
}
