//! The explorer at the edges of its rules: what is pinned, what differs between baselines, and what
//! is damaged.

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::toy::*;

fn pinned(text: &str) -> Settings {
    settings(0, &[]).with(|it| it.cases = vec![case(text, &[])])
}

fn charge_and_read(plan: &Plan) -> Trace {
    job_under(plan).cause("charge").call("GET /x").succeed()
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
        2 => job_under(plan).cause("charge").succeed(),
        _ => charge_and_read(plan),
    };
    let outcome = run(program, &settings(2, &[DropIdle]));
    assert_eq!(outcome.count(TrialVerdict::Unreached), 1);
    assert_eq!(outcome.verdict(), Verdict::Holds);
}

#[test]
fn of_two_baselines_that_fail_the_first_is_reported() {
    let mut words = ["first", "second"].into_iter();
    let mut rejected = || Event::Rejected(words.next().unwrap().into());
    let program = |_: &Plan| job().cause("x").exit(0).add(rejected()).done();
    let outcome = run(program, &settings(1, &[Crash]));
    let message = &outcome.findings()[0].violation.message;
    assert!(message.contains("first"), "{outcome:?}");
}

#[test]
fn an_effect_that_either_job_may_cause_is_not_denied_by_the_one_that_lost() {
    let race = |[loser, winner]: [&str; 2], code| {
        let mut tape = Tape::new();
        tape.start(loser, Role::Job).exit(code);
        tape.start(winner, Role::Job).cause("x").succeed()
    };
    let rules = seven_fails().with(|it| it.jobs = vec!["a".into(), "b".into()]);
    let baseline = Baseline::learn([race(["b", "a"], 0), race(["a", "b"], 0)], &rules).unwrap();
    assert_eq!(checks(&judge(&race(["a", "b"], 7), &baseline, &rules)), []);
}

#[test]
fn a_needless_accept_is_named_beside_a_finding() {
    let settings = settings(1, &[DropReply]).with(|it| it.accepts = accept(Check::Intact, None));
    let outcome = run(blind_retry, &settings);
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
    for event in [Event::Error("no table".into()), timed_out(60, false)] {
        let program = |plan: &Plan| {
            let mut trace = charge_and_read(plan);
            trace.events.extend(plan.last().map(|_| event.clone()));
            trace
        };
        let outcome = run(program, &settings(1, &[DropIdle]));
        assert_eq!(outcome.count(TrialVerdict::Error), 2, "{event:?}");
    }
}

fn violations_if_it_fails(jobs: &[&str], program: impl Fn(i32) -> Trace) -> Vec<Check> {
    let rules = seven_fails().with(|it| it.jobs = jobs.iter().map(|job| job.to_string()).collect());
    checks(&judge(&program(7), &learn(&program(0), &rules), &rules))
}

#[test]
fn a_failure_is_false_if_a_service_goes_on_to_cause_the_effect() {
    let program = |code| {
        let mut tape = Tape::new();
        tape.start("relay", Role::Service).job().exit(code).process = "relay".into();
        tape.cause("x").done()
    };
    let violations = violations_if_it_fails(&["job"], program);
    assert_eq!(violations, [Check::NoFalseFailure]);
}

#[test]
fn a_service_that_ends_is_not_taken_for_the_job_that_still_runs() {
    let program = |code| {
        let mut tape = Tape::new();
        tape.start("a", Role::Job).start("b", Role::Job);
        if code != 0 {
            tape.exit(code).start("b", Role::Job);
            tape.start("relay", Role::Service);
            tape.end_as(Role::Service, Exit::Signal(9), Cause::Crashed);
        }
        tape.start("relay", Role::Service);
        tape.process = "a".into();
        tape.exit(code).process = "relay".into();
        tape.cause("x").process = "b".into();
        tape.succeed()
    };
    assert!(!violations_if_it_fails(&["a", "b"], program).contains(&Check::NoFalseFailure));
}
