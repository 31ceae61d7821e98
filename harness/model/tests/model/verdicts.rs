use std::collections::BTreeMap;

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::toy::*;

const KINDS: [FaultKind; 3] = [DropRequest, DropReply, StatusAfter(503)];

/// Runs `blind_retry` at depth 1, with these settings changed.
fn retrying(change: impl FnOnce(&mut Settings)) -> Outcome {
    run(blind_retry, &settings(1, &KINDS).with(change))
}

fn sound(plan: &Plan) -> Tape {
    let mut tape = job_under(plan);
    tape.cause("charge");
    tape
}

#[test]
fn failures_at_one_point_are_one_confirmed_finding_with_the_plainest_fault() {
    let outcome = run(blind_retry, &settings(1, &KINDS));
    let [finding] = &outcome.findings()[..] else {
        panic!("{outcome:?}")
    };
    let plainest = plan("drop-reply at api POST /charge #1");
    assert_eq!(finding.trial.plan, plainest);
    assert_eq!(finding.others.len(), 1);
    assert!(finding.confirmed());
    assert_eq!(outcome.verdict(), Verdict::Fails);
}

#[test]
fn a_longer_plan_that_adds_nothing_joins_the_shorter_ones_finding() {
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        if tape.job().call("GET /ready").cause("charge").fault() == Some(DropReply) {
            tape.cause("charge");
        }
        tape.succeed()
    };
    let outcome = run(program, &settings(2, &[DropReply]));
    assert_eq!(outcome.count(TrialVerdict::Failed), 2);
    assert_eq!(outcome.findings().len(), 1);
}

#[test]
fn an_accept_must_cover_every_plan_of_a_finding_and_must_be_needed() {
    for (check, faults, verdict) in [
        (Check::AtMostOnce, None, Verdict::Holds),
        (Check::AtMostOnce, Some("* at api POST *"), Verdict::Holds),
        (Check::AtMostOnce, Some("drop-reply *"), Verdict::Fails),
        (Check::Intact, None, Verdict::Fails),
    ] {
        let outcome = retrying(|it| it.accepts = accept(check, faults));
        assert_eq!(outcome.verdict(), verdict, "{check} with {faults:?}");
    }

    let unneeded =
        settings(1, &[DropRequest]).with(|it| it.accepts = accept(Check::AtMostOnce, None));
    assert_eq!(run(blind_retry, &unneeded).stale_accepts().len(), 1);
    let narrowed = unneeded.clone().with(|it| it.narrowed = true);
    assert_eq!(run(blind_retry, &narrowed).verdict(), Verdict::Holds);
    let shard = unneeded.with(|it| it.shard = Some(Shard { index: 1, of: 1 }));
    assert_eq!(run(blind_retry, &shard).verdict(), Verdict::Holds);
}

#[test]
fn a_failing_baseline_is_one_finding_and_is_explored_only_if_accepted() {
    let program = |plan: &Plan| sound(plan).cause("charge").succeed();
    let outcome = run(program, &settings(1, &KINDS));
    assert_eq!(outcome.trials.len(), 1);
    assert_eq!(confirmations(&outcome), [true]);

    let settings = settings(1, &KINDS).with(|it| it.accepts = accept(Check::AtMostOnce, None));
    let accepted = run(program, &settings);
    assert_eq!(accepted.count(TrialVerdict::Held), 6);
    assert_eq!(accepted.findings().len(), 1);
    assert_eq!(accepted.verdict(), Verdict::Holds);
}

#[test]
fn a_spent_budget_is_inconclusive_and_fail_fast_stops_at_a_finding() {
    let spent = run_with(1, blind_retry, &settings(1, &[DropRequest, Status(503)]));
    assert_eq!(spent.verdict(), Verdict::Inconclusive);
    assert_eq!(spent.stop, Some(Stop::Budget));
    assert_eq!(spent.untried, 1);

    let fast = retrying(|it| it.fail_fast = true);
    assert_eq!(fast.count(TrialVerdict::Failed), 1);
    assert_eq!(fast.stop, Some(Stop::FailFast));
    assert!(!fast.complete());
}

#[test]
fn a_fault_that_ought_to_fire_gets_three_tries_and_then_makes_the_run_inconclusive() {
    let mut tries = 0;
    let program = |plan: &Plan| {
        tries += plan.depth();
        sound(&Plan::default()).succeed()
    };
    let outcome = run(program, &settings(1, &[Crash]));
    assert_eq!(outcome.verdict(), Verdict::Inconclusive);
    assert_eq!(outcome.count(TrialVerdict::Unreached), 1);
    assert_eq!(tries, 3);
}

#[test]
fn a_fault_that_did_not_fire_because_another_job_won_is_only_unreached() {
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        let winner = if plan.depth() == 0 { "a" } else { "b" };
        tape.named().start(winner, Role::Job);
        tape.cause("charge").succeed()
    };
    let outcome = run(program, &settings(1, &[Crash]));
    assert_eq!(outcome.verdict(), Verdict::Holds);
    assert_eq!(outcome.count(TrialVerdict::Unreached), 1);
}

#[test]
fn a_pinned_fault_that_never_fires_names_the_nearest_point() {
    let outcome = run(blind_retry, &pinning("crash at api POST /charges #1"));
    let doubt = outcome.trials[1].doubt.as_ref().unwrap();
    assert!(doubt.ends_with("The baseline has `api POST /charge #1`"));
}

#[test]
fn a_case_is_one_trial_and_says_how_it_differs() {
    let mismatches = |depth, faults: &str, count, claim| {
        let mut case = case(faults, &[("charge", count)]);
        case.claims = by_name(&[("charge", claim)]);
        let settings = settings(depth, &[DropRequest]).with(|it| it.cases = vec![case]);
        let outcome = run(blind_retry, &settings);
        assert_eq!(outcome.trials.len(), 1 + depth.max(1));
        let matches = outcome.trials[1].mismatches.is_empty();
        assert_eq!(outcome.verdict() == Verdict::Holds, matches);
        let all = outcome.trials.into_iter().flat_map(|it| it.mismatches);
        all.map(|(_, why)| why).collect::<String>()
    };
    let lost = "drop-request at api POST /charge #1";
    assert_eq!(mismatches(1, lost, 1, Claim::Done), "");
    let twice = format!("{lost}; drop-request at api POST /charge #2");
    assert_eq!(mismatches(2, &twice, 1, Claim::Done), "");
    assert_eq!(
        mismatches(0, lost, 0, Claim::Unknown),
        "\"charge\" happened 1 time, not 0; \"charge\" was claimed done, not unknown"
    );
    let unfired = mismatches(0, "crash at api GET /x #1", 1, Claim::Done);
    assert_eq!(unfired, "`crash at api GET /x #1` never fired");
}

#[test]
fn errors_outrank_doubts_and_neither_is_a_pass() {
    let with = |events: &[Event]| {
        let event = |fault: &Fault| events.get(usize::from(fault.kind == Crash));
        let program = |plan: &Plan| match plan.last().and_then(event) {
            Some(event) => sound(plan).add(event.clone()).done(),
            None => sound(plan).succeed(),
        };
        run(program, &settings(1, &[Cancel, Crash])).verdict()
    };
    let error = || Event::Error("no table".into());
    assert_eq!(with(&[timed_out(60, false)]), Verdict::Inconclusive);
    assert_eq!(with(&[timed_out(60, false), error()]), Verdict::Error);
    assert_eq!(with(&[timed_out(60, true), error()]), Verdict::Fails);
}

#[test]
fn what_fails_only_once_is_unconfirmed_unless_it_was_merely_slow() {
    let once = |event: Event| {
        let mut left = Some(event);
        let program = |plan: &Plan| {
            let event = left.take_if(|_| plan.depth() > 0);
            sound(plan).add_all(event).succeed()
        };
        confirmations(&run(program, &settings(1, &[Crash])))
    };
    assert_eq!(once(Event::Rejected("no".into())), [false]);
    assert!(once(timed_out(1, true)).is_empty());
}

#[test]
fn an_accepted_finding_does_not_stop_a_run_that_fails_fast_and_a_case_that_differs_does() {
    let accepted = retrying(|it| {
        it.fail_fast = true;
        it.accepts = accept(Check::AtMostOnce, None);
    });
    assert_eq!((accepted.trials.len(), accepted.stop), (4, None));

    let wrong = |kind| case(&format!("{kind} at api post /charge #1"), &[("charge", 0)]);
    let cases = retrying(|it| {
        it.fail_fast = true;
        it.depth = 0;
        it.cases = vec![wrong("drop-request"), wrong("503")];
    });
    assert_eq!(cases.count(TrialVerdict::Failed), 1);
    assert_eq!(cases.stop, Some(Stop::FailFast));
    assert!(cases.trials[1].mismatches[0].1.contains("happened 1 time"));
    assert!(cases.trials[1].story.is_some());
}

#[test]
fn a_pinned_plan_is_held_to_its_own_case_and_runs_no_other() {
    let lost = "drop-request at api POST /charge #1";
    let cases = [lost, "503 at api POST /charge #1"].map(|faults| case(faults, &[("charge", 0)]));
    let pinned = Settings {
        search: Search::Pinned(plan(lost)),
        cases: cases.into(),
        ..settings(2, &KINDS)
    };
    let outcome = run(blind_retry, &pinned);
    assert_eq!(texts(&outcome), vec![lost.to_owned()]);
    assert_eq!(outcome.trials[1].mismatches.len(), 1);
}

#[test]
fn a_fault_whose_point_is_a_matter_of_timing_may_go_unreached() {
    // The baselines reach `GET /x` twice, and only one of them `GET /y`. No trial reaches either.
    let mut baselines = 0;
    let program = |plan: &Plan| {
        let mut tape = sound(plan);
        if plan.depth() == 0 {
            baselines += 1;
            tape.call("GET /x").call("GET /x");
            (baselines == 1).then(|| tape.call("GET /y"));
        }
        tape.succeed()
    };
    let mut trials = run(program, &settings(1, &[DropIdle])).trials;
    trials.retain(|trial| trial.verdict == TrialVerdict::Unreached);
    let doubts = Vec::from_iter(trials.iter().map(|trial| trial.doubt.as_deref()));
    let steady = "`drop-idle at api GET /x #1` never fired in 3 tries";
    assert_eq!(doubts, [Some(steady), None, None]);
}

#[test]
fn another_jobs_usual_call_is_no_excuse_for_a_fault_that_did_not_fire() {
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        tape.named().start("a", Role::Job).cause("charge");
        tape.call("GET /x").exit(0).start("b", Role::Job);
        let path = if plan.depth() == 0 { "/x" } else { "/y" };
        tape.call(&format!("GET {path}")).succeed()
    };
    let outcome = run(program, &settings(1, &[DropIdle]));
    assert_eq!(outcome.verdict(), Verdict::Inconclusive);
}

#[test]
fn a_late_request_whose_landing_point_never_came_after_it_did_not_fire() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.call("GET /a").cause("charge").call("GET /b").succeed()
    };
    let verdict = |until| {
        let late = format!("late at api POST /charge #1 until api {until}");
        run(program, &pinning(&late)).trials[1].verdict
    };
    assert_eq!(verdict("GET /b #1"), TrialVerdict::Held);
    assert_eq!(
        ["GET /a #1", "GET /b #2", "POST /charge #1"].map(verdict),
        [TrialVerdict::Unreached; 3]
    );
}

#[test]
fn a_trial_that_breaks_a_check_for_another_effect_than_the_baseline_is_news() {
    let program = |plan: &Plan| {
        let mut tape = sound(plan);
        tape.cause("charge").cause("mail");
        (plan.depth() > 0).then(|| tape.cause("mail"));
        tape.succeed()
    };
    let mut settings = settings(1, &[DropIdle]);
    settings.accepts = accept(Check::AtMostOnce, Some(""));
    assert_eq!(run(program, &settings).verdict(), Verdict::Fails);
}

#[test]
fn the_trials_notes_are_counted() {
    let program = |plan: &Plan| sound(plan).add(Event::Note("assumed".into())).succeed();
    let outcome = run(program, &settings(1, &KINDS));
    assert_eq!(outcome.trial_notes(), BTreeMap::from([("assumed", 4)]));
}

#[test]
fn a_trials_claims_are_those_of_each_jobs_last_run() {
    let claims = |codes: [i32; 2]| {
        let both = |codes: [i32; 2]| {
            let mut tape = Tape::new();
            for (name, code) in ["a", "b"].into_iter().zip(codes) {
                tape.start(name, Role::Job).cause(name);
                tape.send("POST /both", code as u64).assumed(&[]).exit(code);
            }
            tape.done()
        };
        let mut rules = seven_fails().with(|it| it.done_exit = vec![]);
        rules.jobs = vec!["a".into(), "b".into()];
        let claims = judge(&both(codes), &learn(&both([0, 0]), &rules), &rules).claims;
        Vec::from_iter(claims.iter().map(|(name, claim)| format!("{name} {claim}"))).join(", ")
    };
    assert_eq!(claims([7, 1]), "POST /both unknown, a failed, b unknown");
    assert_eq!(claims([7, 7]), "POST /both failed, a failed, b failed");
}

#[test]
fn a_search_goes_on_from_an_overrun_that_does_not_repeat_as_if_it_had_held() {
    for fail_fast in [false, true] {
        let settings = settings(2, &[DropRequest, Status(503)]).with(|it| it.fail_fast = fail_fast);
        let mut overrun = Some(timed_out(1, true));
        let slow_once = |plan: &Plan| {
            let mut trace = blind_retry(plan);
            trace.events.extend(overrun.take_if(|_| plan.depth() > 0));
            trace
        };
        let usual = run(blind_retry, &settings);
        assert_eq!(run(slow_once, &settings), usual, "fail_fast = {fail_fast}");
    }
}
