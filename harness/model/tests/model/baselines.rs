//! What two runs without faults teach.

use std::collections::BTreeMap;
use std::time::Duration;

use atmostonce_model::*;

use crate::toy::*;

#[test]
fn a_baseline_that_proves_nothing_says_why() {
    let why = |first: &mut Tape, second: Option<&mut Tape>, rules: Rules| {
        let second = second.map_or(first.done(), Tape::done);
        Baseline::learn([first.done(), second], &rules)
            .unwrap_err()
            .message
    };
    let claims = Rules {
        claims_given: true,
        done_exit: vec![],
        ..rules()
    };
    let atomic = Rules {
        atomic: vec![vec!["a".into(), "b".into()]],
        ..rules()
    };
    for (message, expected) in [
        (
            why(job().cause("charge").exit(3), None, rules()),
            "job `job` failed (exit 3)",
        ),
        (
            why(
                job().cause("charge").add(Event::Error("no table".into())),
                None,
                rules(),
            ),
            "no table",
        ),
        (
            why(
                job().start("api", Role::Service).end_as(
                    Role::Service,
                    Exit::Code(0),
                    Cause::Itself,
                ),
                None,
                rules(),
            ),
            "service `api` ended",
        ),
        (why(job().exit(0), None, rules()), "No program used a link"),
        (
            why(job().call("GET /x", 0).exit(0), None, rules()),
            "had no effect",
        ),
        (
            why(
                Tape::new()
                    .observe(&[], &[("x", 1)])
                    .job()
                    .exit(0)
                    .observe(&[], &[("x", 1)]),
                None,
                rules(),
            ),
            "there before",
        ),
        (
            why(
                job().cause("charge").exit(0),
                Some(job().cause("other").exit(0)),
                rules(),
            ),
            "different effects",
        ),
        (
            why(
                job()
                    .cause("charge")
                    .add(Event::Malformed("no `ordr`".into()))
                    .exit(1),
                None,
                rules(),
            ),
            "no `ordr`",
        ),
        (
            why(
                job()
                    .cause("charge")
                    .exit(0)
                    .observe(&[("chrage", Claim::Done)], &[]),
                None,
                claims,
            ),
            "\"chrage\" done",
        ),
        (
            why(job().cause("charge").exit(0), None, atomic),
            "`atomic` names \"a\" and \"b\"",
        ),
    ] {
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_baseline_that_outran_the_default_timeout_is_inconclusive_and_keeps_its_notes() {
    let gave_up = Event::TimedOut {
        after: Duration::from_secs(90),
        set_by_user: false,
    };
    let outcome = run(
        |_| {
            job()
                .add(Event::Note("slow".into()))
                .add(gave_up.clone())
                .done()
        },
        &settings(1, &[]),
    );
    assert_eq!(
        (outcome.verdict(), outcome.complete()),
        (Verdict::Inconclusive, false)
    );
    let problem = outcome.problem.unwrap();
    assert_eq!(
        problem.message,
        "the baseline did not end within 1m30s; raise `timeout`"
    );
    assert_eq!(problem.notes, ["slow"]);
}

#[test]
fn a_job_may_succeed_with_any_code_that_claims_done() {
    let ends = |code| {
        run(
            |plan| Tape::under(plan).job().cause("x").exit(code).done(),
            &Settings {
                rules: Rules {
                    done_exit: vec![3],
                    ..rules()
                },
                ..settings(1, &[FaultKind::DropIdle])
            },
        )
        .verdict()
    };
    assert_eq!(
        [0, 3, 4].map(ends),
        [Verdict::Holds, Verdict::Holds, Verdict::Error]
    );
}

#[test]
fn a_baseline_lists_its_points_effects_and_claims() {
    let trace = job()
        .call("GET /x", 0)
        .cause("charge")
        .exit(0)
        .observe(&[], &[("row", 2), ("none", 0)])
        .done();
    let baseline = Baseline::learn([trace.clone(), trace], &rules()).unwrap();
    assert_eq!(
        Vec::from_iter(baseline.points().iter().map(Point::to_string)),
        ["api GET /x #1", "api POST /charge #1"]
    );
    assert_eq!(
        *baseline.effects(),
        BTreeMap::from([("charge".into(), 1), ("row".into(), 2)])
    );
    assert_eq!(
        baseline.claims(&rules()),
        BTreeMap::from(["charge", "row"].map(|name| (name.into(), Claim::Done)))
    );
}

#[test]
fn stored_claims_prove_something_only_if_a_done_names_an_effect() {
    let is_sound = |claims: &[(&str, Claim)]| {
        let trace = job().cause("charge").exit(0).observe(claims, &[]).done();
        Baseline::learn(
            [trace.clone(), trace],
            &Rules {
                claims_given: true,
                done_exit: vec![],
                ..rules()
            },
        )
        .is_ok()
    };
    assert!(is_sound(&[("charge", Claim::Done)]));
    assert!(!is_sound(&[("charge", Claim::Unknown)]));
}

#[test]
fn a_check_that_fails_in_only_one_baseline_is_an_unconfirmed_finding() {
    for failing in [0, 1] {
        let mut runs = 0..;
        let program = |_: &Plan| {
            let mut tape = job();
            tape.cause("x").exit(0);
            tape.trace
                .events
                .extend((runs.next() == Some(failing)).then(|| Event::Rejected("no".into())));
            tape.done()
        };
        let outcome = run(program, &settings(1, &[FaultKind::Crash]));
        assert_eq!(
            Vec::from_iter(outcome.findings().iter().map(Finding::confirmed)),
            [false],
            "run {failing}"
        );
    }
}

#[test]
fn a_program_that_reaches_no_point_is_told_to_use_a_link() {
    let outcome = run(
        |_| job().exit(0).observe(&[], &[("row", 1)]).done(),
        &settings(1, &[FaultKind::Crash]),
    );
    assert!(
        outcome
            .problem
            .unwrap()
            .message
            .starts_with("the baseline reached no point")
    );
}
