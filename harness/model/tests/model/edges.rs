//! The explorer at the edges of its rules: what is pinned, what differs between baselines, and what
//! is damaged.

use std::collections::BTreeMap;
use std::time::Duration;

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::toy::*;

fn pinned(text: &str) -> Settings {
    let case = Case {
        name: "pinned".into(),
        plan: plan(text),
        effects: BTreeMap::new(),
        claims: BTreeMap::new(),
    };
    settings(0, &[]).with(|it| it.cases = vec![case])
}

fn charge_and_read(plan: &Plan) -> Trace {
    Tape::under(plan)
        .job()
        .cause("charge")
        .call("GET /x")
        .succeed()
}

#[test]
fn a_case_with_no_fault_is_the_baseline_and_no_trial_of_its_own() {
    assert_eq!(run(charge_and_read, &pinned("")).trials.len(), 1);
}

#[test]
fn a_pinned_late_request_is_not_landed_elsewhere_too() {
    let late = "late at api POST /charge #1";
    assert_eq!(texts(&run(charge_and_read, &pinned(late))), [late]);
}

#[test]
fn a_second_fault_may_go_unreached_even_at_a_steady_point() {
    let program = |plan: &Plan| match plan.depth() {
        2 => Tape::under(plan).job().cause("charge").succeed(),
        _ => charge_and_read(plan),
    };
    let outcome = run(program, &settings(2, &[DropIdle]));
    assert_eq!(outcome.count(TrialVerdict::Unreached), 1);
    assert_eq!(outcome.verdict(), Verdict::Holds);
}

#[test]
fn of_two_baselines_that_fail_the_first_is_reported() {
    let mut words = ["first", "second"].into_iter();
    let program = |_: &Plan| {
        job()
            .cause("x")
            .exit(0)
            .add(Event::Rejected(words.next().unwrap().into()))
            .done()
    };
    let outcome = run(program, &settings(1, &[Crash]));
    assert!(
        outcome.findings()[0].violation.message.contains("first"),
        "{outcome:?}"
    );
}

#[test]
fn an_effect_that_either_job_may_cause_is_not_denied_by_the_one_that_lost() {
    let race = |[loser, winner]: [&str; 2], code| {
        Tape::new()
            .start(loser, Role::Job)
            .exit(code)
            .start(winner, Role::Job)
            .cause("x")
            .succeed()
    };
    let rules = Rules {
        jobs: vec!["a".into(), "b".into()],
        failed_exit: vec![7],
        ..rules()
    };
    let baseline = Baseline::learn([race(["b", "a"], 0), race(["a", "b"], 0)], &rules).unwrap();
    assert_eq!(
        judge(&race(["a", "b"], 7), &baseline, &rules).violations,
        []
    );
}

#[test]
fn a_needless_accept_is_named_beside_a_finding() {
    let accepts = vec![Accept {
        check: Check::Intact,
        reason: "known".into(),
        faults: None,
    }];
    let outcome = run(
        blind_retry,
        &settings(1, &[DropReply]).with(|it| it.accepts = accepts),
    );
    assert_eq!(outcome.findings().len(), 1);
    assert_eq!(outcome.stale_accepts().len(), 1);
}

#[test]
fn a_stored_trial_that_was_shrunk_to_itself_is_its_own_finding() {
    let mut outcome = run(blind_retry, &settings(1, &[DropReply]));
    outcome.trials[1].shrunk_to = Some(outcome.trials[1].plan.clone());
    assert_eq!(outcome.findings().len(), 1);
}

#[test]
fn a_trial_that_could_not_be_judged_or_did_not_end_has_not_held() {
    let gave_up = Event::TimedOut {
        after: Duration::from_secs(60),
        set_by_user: false,
    };
    for event in [Event::Error("no table".into()), gave_up] {
        let program = |plan: &Plan| {
            let mut trace = charge_and_read(plan);
            trace.events.extend(plan.last().map(|_| event.clone()));
            trace
        };
        assert_eq!(
            run(program, &settings(1, &[DropIdle])).count(TrialVerdict::Error),
            2,
            "{event:?}"
        );
    }
}

fn violations_if_it_fails(jobs: &[&str], program: impl Fn(i32) -> Trace) -> Vec<Check> {
    let rules = Rules {
        jobs: jobs.iter().map(|job| job.to_string()).collect(),
        failed_exit: vec![7],
        ..rules()
    };
    checks(&judge(&program(7), &learn(&program(0), &rules), &rules))
}

#[test]
fn a_failure_is_false_if_a_service_goes_on_to_cause_the_effect() {
    let program = |code| {
        let mut tape = Tape::new();
        tape.start("relay", Role::Service).job().exit(code).process = "relay".into();
        tape.cause("x").done()
    };
    assert_eq!(
        violations_if_it_fails(&["job"], program),
        [Check::NoFalseFailure]
    );
}

#[test]
fn a_service_that_ends_is_not_taken_for_the_job_that_still_runs() {
    let program = |code| {
        let mut tape = Tape::new();
        tape.start("a", Role::Job).start("b", Role::Job);
        if code != 0 {
            tape.exit(code).start("b", Role::Job);
            tape.start("relay", Role::Service).end_as(
                Role::Service,
                Exit::Signal(9),
                Cause::Crashed,
            );
        }
        tape.start("relay", Role::Service);
        tape.process = "a".into();
        tape.exit(code).process = "relay".into();
        tape.cause("x").process = "b".into();
        tape.succeed()
    };
    assert!(!violations_if_it_fails(&["a", "b"], program).contains(&Check::NoFalseFailure));
}
