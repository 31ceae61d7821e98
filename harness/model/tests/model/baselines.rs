//! What two runs without faults teach.

use std::collections::BTreeMap;

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::toy::*;

fn stored_claims() -> Rules {
    rules()
        .with(|it| it.claims_given = true)
        .with(|it| it.done_exit.clear())
}

#[test]
fn a_baseline_that_proves_nothing_says_why() {
    let says = |expected: &str, traces: [Trace; 2], rules: Rules| {
        let message = Baseline::learn(traces, &rules).unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    };
    let twice = |tape: &mut Tape| [tape.done(), tape.done()];
    let charge = || {
        let mut tape = job();
        tape.cause("charge");
        tape
    };
    let plain = |expected, tape: &mut Tape| says(expected, twice(tape), rules());
    plain("job `job` failed (exit 3)", charge().exit(3));
    plain("no table", charge().add(Event::Error("no table".into())));
    let mut service = job();
    service.start("api", Role::Service);
    service.end_as(Role::Service, Exit::Code(0), Cause::Itself);
    plain("service `api` ended", &mut service);
    plain("No program used a link", job().exit(0));
    plain("had no effect", job().call("GET /x").exit(0));
    let mut seeded = Tape::new();
    seeded.rows(&[("x", 1)]).job().exit(0);
    plain("there before", seeded.rows(&[("x", 1)]));
    let malformed = Event::Malformed("no `ordr`".into());
    plain("no `ordr`", charge().add(malformed).exit(1));

    let differing = [charge().succeed(), job().cause("other").succeed()];
    says("different effects", differing, rules());
    let misspelt = twice(charge().exit(0).observe(&[("chrage", Claim::Done)], &[]));
    says("\"chrage\" done", misspelt, stored_claims());
    let atomic = rules().with(|it| it.atomic = vec![vec!["a".into(), "b".into()]]);
    let sound = twice(charge().exit(0));
    says("`atomic` names \"a\" and \"b\"", sound, atomic);
}

#[test]
fn a_baseline_that_outran_the_default_timeout_is_inconclusive_and_keeps_its_notes() {
    let slow = Event::Note("slow".into());
    let program = |_: &Plan| job().add(slow.clone()).time_out(90, false).done();
    let outcome = run(program, &settings(1, &[]));
    assert_eq!(outcome.verdict(), Verdict::Inconclusive);
    assert!(!outcome.complete());
    let problem = outcome.problem.unwrap();
    let message = "the baseline did not end within 1m30s; raise `timeout`";
    assert_eq!(problem.message, message);
    assert_eq!(problem.notes, ["slow"]);
}

#[test]
fn a_job_may_succeed_with_any_code_that_claims_done() {
    let mut settings = settings(1, &[DropIdle]);
    settings.rules.done_exit = vec![3];
    let ends = |code| {
        run(
            |plan| job_under(plan).cause("x").exit(code).done(),
            &settings,
        )
        .verdict()
    };
    assert_eq!([0, 3].map(ends), [Verdict::Holds; 2]);
    assert_eq!(ends(4), Verdict::Error);
}

#[test]
fn a_baseline_lists_its_points_effects_and_claims() {
    let mut tape = job();
    tape.call("GET /x").cause("charge").exit(0);
    let baseline = learn(&tape.rows(&[("row", 2), ("none", 0)]).done(), &rules());
    let points = Vec::from_iter(baseline.points().iter().map(Point::to_string));
    assert_eq!(points, ["api GET /x #1", "api POST /charge #1"]);
    let effects = BTreeMap::from([("charge".into(), 1), ("row".into(), 2)]);
    assert_eq!(*baseline.effects(), effects);
    let claims = BTreeMap::from(["charge", "row"].map(|name| (name.into(), Claim::Done)));
    assert_eq!(baseline.claims(&rules()), claims);
}

#[test]
fn stored_claims_prove_something_only_if_a_done_names_an_effect() {
    let is_sound = |claims: &[(&str, Claim)]| {
        let trace = job().cause("charge").exit(0).observe(claims, &[]).done();
        Baseline::learn([trace.clone(), trace], &stored_claims()).is_ok()
    };
    assert!(is_sound(&[("charge", Claim::Done)]));
    assert!(!is_sound(&[("charge", Claim::Unknown)]));
}

#[test]
fn a_check_that_fails_in_only_one_baseline_is_an_unconfirmed_finding() {
    for failing in [0, 1] {
        let mut runs = 0..;
        let program = |_: &Plan| {
            let rejected = (runs.next() == Some(failing)).then(|| Event::Rejected("no".into()));
            job().cause("x").exit(0).add_all(rejected).done()
        };
        let outcome = run(program, &settings(1, &[Crash]));
        assert_eq!(confirmations(&outcome), [false], "run {failing}");
    }
}

#[test]
fn a_program_that_reaches_no_point_is_told_to_use_a_link() {
    let program = |_: &Plan| job().exit(0).rows(&[("row", 1)]).done();
    let problem = run(program, &settings(1, &[Crash])).problem.unwrap();
    assert!(problem.message.starts_with("the baseline reached no point"));
}

#[test]
fn a_baseline_that_fails_shows_the_routes_that_were_suggested_before_it_did() {
    let suggested = |route: &str| Event::SuggestedRoute(route.into());
    let shown = |end: fn(&mut Tape) -> &mut Tape| {
        let mut tape = job();
        end(tape.call("GET /x").add(suggested("early"))).add(suggested("later"));
        let problem = Baseline::learn([tape.done(), tape.done()], &rules()).unwrap_err();
        ["early", "later"].map(|route| problem.notes.concat().contains(route))
    };
    assert_eq!(shown(|it| it.exit(1)), [true, false]);
    assert_eq!(
        shown(|it| it.end_as(Role::Job, Exit::Signal(11), Cause::Itself)),
        [true, false]
    );
    assert_eq!(shown(|it| it.time_out(1, false)), [true, true]);
    assert_eq!(shown(|it| it.exit(0)), [false, false]);
}

#[test]
fn a_job_that_must_pass_needs_no_effect_and_only_its_own_last_ending_counts() {
    let rules = rules().with(|it| it.must_pass = vec!["job".into()]);
    let baseline = learn(&job().call("GET /x").succeed(), &rules);
    let broken = |tape: &mut Tape| checks(&judge(&tape.done(), &baseline, &rules));
    assert_eq!(broken(job().exit(1)), [Check::MustPass]);
    assert_eq!(broken(job().exit(1).recover().exit(0)), []);
    assert_eq!(broken(job().end(1, Cause::Cancelled)), []);
    assert_eq!(broken(job().exit(0).start("other", Role::Job).exit(1)), []);
}
