//! Mail from Python's smtplib, with its production settings.

use serde_json::json;

use crate::project::{Project, Ran, fixture};

fn explore(project: &Project, faults: &str, arguments: &str) -> Ran {
    let program = fixture("smtp/receipt.py");
    project.run_offline(&format!("run {faults} -- python3 '{program}' {arguments}"))
}

#[test]
fn a_mail_that_is_sent_again_after_a_failed_quit_is_a_duplicate() {
    let plan = "503 at relay.example.test QUIT #1";
    let project = Project::new();
    explore(&project, &format!("--fault '{plan}'"), "587")
        .finds("at-most-once", plan)
        .leaves(plan, json!({"DATA to buyer@example.test": 2}))
        .lacks("from-settings");
    let report = project.read("reports/latest/junit.xml");
    assert!(report.contains("logged in with [redacted]") && !report.contains("from-settings"));
}

#[test]
fn its_twin_holds_over_tls_from_the_first_byte() {
    explore(&Project::new(), "--faults drop-reply", "465 --careful")
        .exits(0)
        .holds("drop-reply at relay.example.test DATA #1")
        .holds("drop-reply at relay.example.test QUIT #1");
}

#[test]
fn a_client_on_an_unusual_port_is_recognised_and_meets_a_fault_at_its_greeting() {
    let plan = "503 at relay.example.test-8025 connect #1";
    explore(
        &Project::new(),
        &format!("--fault '{plan}'"),
        "8025 --careful",
    )
    .exits(0)
    .holds(plan)
    .leaves(plan, json!({"DATA to buyer@example.test": 1}));
}
