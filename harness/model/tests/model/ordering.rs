//! The order in which plans are run.

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::links::*;
use crate::toy::*;

fn order(settings: &Settings, calls: impl Fn(&mut Tape)) -> String {
    let mut order = Vec::new();
    let program = |plan: &Plan| {
        order.extend(plan.texts());
        let mut tape = job_under(plan);
        calls(&mut tape);
        tape.done()
    };
    run(program, settings);
    // The toy world runs the last plan first.
    order.reverse();
    order.join(", ").replace(" at api", "").replace(" #1", "")
}

fn crashes(calls: impl Fn(&mut Tape)) -> String {
    order(&settings(1, &[Crash]), calls).replace("crash ", "")
}

#[test]
fn writes_go_by_their_distance_from_an_effect_and_then_come_the_reads() {
    let order = crashes(|tape| {
        tape.call("B3")
            .call("B2")
            .cause("x")
            .call("GET near")
            .call("A1");
        tape.call("QUEUED").last_visit().footprint = Footprint::Queued;
        tape.call("GET work (found)")
            .call("A2")
            .call("A3")
            .call("A4")
            .call("GET far");
    });
    assert_eq!(
        order,
        "A1, B2, GET work (found), A2, B3, POST /x, A3, A4, GET near, QUEUED, GET far"
    );
}

#[test]
fn the_writes_of_a_process_with_no_effect_come_soon_and_before_any_read() {
    let order = crashes(|tape| {
        tape.call("ASK")
            .start("relay", Role::Service)
            .cause("x")
            .call("GET x");
        (1..=30).for_each(|number| _ = tape.call(&format!("W{number}")));
    });
    assert!(order.starts_with("W1, W2, ASK, POST /x, W3, W4"), "{order}");
    assert!(order.ends_with("W29, W30, GET x"), "{order}");
}

#[test]
fn an_effect_that_is_only_read_afterwards_is_at_the_write_of_its_name_or_else_at_any() {
    let first = |listed: &'static str| {
        let order = order(&settings(1, &[DropReply]), |tape| {
            tape.call("A")
                .call("COMMIT (B)")
                .call("C")
                .call("D")
                .cause("x")
                .rows(&[(listed, 1)]);
        });
        order.replace("drop-reply ", "")
    };
    assert_eq!(first("B"), "COMMIT (B), POST /x, C, A, D");
    assert_eq!(first("other"), "A, COMMIT (B), C, D, POST /x");
}

#[test]
fn at_an_effect_a_lost_reply_is_likeliest_and_at_the_next_write_a_lost_request() {
    let mut settings = settings(
        1,
        &[Restart, Cancel, SlowReply, Crash, CrashAfter, DropReply],
    );
    settings.offers.restart = vec!["api".into()];
    let order = order(&settings, |tape| _ = tape.on(&SQL).cause("x").call("A"));
    assert_eq!(
        order,
        "crash-after POST /x, drop-reply POST /x, crash A, drop-reply A, slow-reply POST /x, \
         slow-reply A, crash-after A, cancel POST /x, crash POST /x, cancel A, \
         restart POST /x, restart A"
    );
}

#[test]
fn a_late_requests_landings_are_as_likely_as_it_is() {
    let order = order(&settings(1, &[Late]), |tape| {
        _ = tape.call("A").cause("x").call("GET b")
    });
    let landings = Vec::from_iter(order.split(", ").filter(|plan| plan.contains("until")));
    assert_eq!(landings[0], "late POST /x until api GET b");
}

#[test]
fn a_point_that_only_the_second_baseline_reached_comes_last() {
    let runs = std::cell::Cell::new(0);
    let order = crashes(|tape| {
        tape.cause("x").call("GET a");
        if runs.replace(runs.get() + 1) > 0 {
            tape.call("SOMETIMES");
        }
    });
    assert_eq!(order, "POST /x, GET a, SOMETIMES");
}
