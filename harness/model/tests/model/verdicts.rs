use std::collections::BTreeMap;
use std::time::Duration;

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::toy::*;

const KINDS: [FaultKind; 3] = [DropRequest, DropReply, StatusAfter(503)];

fn accept(check: Check, faults: Option<&str>) -> Vec<Accept> {
    vec![Accept {
        check,
        reason: "known".into(),
        faults: faults.map(str::to_owned),
    }]
}

fn sound(plan: &Plan) -> Tape {
    let mut tape = Tape::under(plan);
    tape.job().cause("charge");
    tape
}

#[test]
fn failures_at_one_point_are_one_confirmed_finding_with_the_plainest_fault() {
    let outcome = run(blind_retry, &settings(1, &KINDS));
    let [finding] = &outcome.findings()[..] else {
        panic!("{outcome:?}")
    };
    assert_eq!(
        finding.trial.plan,
        plan("drop-reply at api POST /charge #1")
    );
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
    let verdict = |accepts| {
        run(
            blind_retry,
            &settings(1, &KINDS).with(|it| it.accepts = accepts),
        )
        .verdict()
    };
    assert_eq!(verdict(accept(Check::AtMostOnce, None)), Verdict::Holds);
    assert_eq!(
        verdict(accept(Check::AtMostOnce, Some("* at api POST *"))),
        Verdict::Holds
    );
    assert_eq!(
        verdict(accept(Check::AtMostOnce, Some("drop-reply *"))),
        Verdict::Fails
    );
    assert_eq!(verdict(accept(Check::Intact, None)), Verdict::Fails);

    let unneeded =
        settings(1, &[DropRequest]).with(|it| it.accepts = accept(Check::AtMostOnce, None));
    assert_eq!(run(blind_retry, &unneeded).stale_accepts().len(), 1);
    assert_eq!(
        run(blind_retry, &unneeded.clone().with(|it| it.narrowed = true)).verdict(),
        Verdict::Holds
    );
    assert_eq!(
        run(
            blind_retry,
            &unneeded.with(|it| it.shard = Some(Shard { index: 1, of: 1 }))
        )
        .verdict(),
        Verdict::Holds
    );
}

#[test]
fn a_failing_baseline_is_one_finding_and_is_explored_only_if_accepted() {
    let program = |plan: &Plan| sound(plan).cause("charge").succeed();
    let outcome = run(program, &settings(1, &KINDS));
    assert_eq!(outcome.trials.len(), 1);
    assert_eq!(outcome.findings().len(), 1);
    assert!(outcome.findings()[0].confirmed());

    let accepted = run(
        program,
        &settings(1, &KINDS).with(|it| it.accepts = accept(Check::AtMostOnce, None)),
    );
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

    let fast = run(
        blind_retry,
        &settings(1, &KINDS).with(|it| it.fail_fast = true),
    );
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
        tape.named = true;
        tape.start(if plan.depth() == 0 { "a" } else { "b" }, Role::Job)
            .cause("charge")
            .succeed()
    };
    let outcome = run(program, &settings(1, &[Crash]));
    assert_eq!(outcome.verdict(), Verdict::Holds);
    assert_eq!(outcome.count(TrialVerdict::Unreached), 1);
}

#[test]
fn a_pinned_fault_that_never_fires_names_the_nearest_point() {
    let search = Search::Pinned(plan("crash at api POST /charges #1"));
    let outcome = run(
        blind_retry,
        &settings(1, &KINDS).with(|it| it.search = search),
    );
    assert!(
        outcome.trials[1]
            .doubt
            .as_ref()
            .unwrap()
            .ends_with("The baseline has `api POST /charge #1`")
    );
}

#[test]
fn a_case_is_one_trial_and_says_how_it_differs() {
    let case = |text: &str, count, claim| Case {
        name: "lost".into(),
        plan: plan(text),
        effects: BTreeMap::from([("charge".into(), count)]),
        claims: BTreeMap::from([("charge".into(), claim)]),
    };
    let mismatches = |depth, case| {
        let outcome = run(
            blind_retry,
            &settings(depth, &[DropRequest]).with(|it| it.cases = vec![case]),
        );
        assert_eq!(outcome.trials.len(), 1 + depth.max(1));
        assert_eq!(
            outcome.verdict() == Verdict::Holds,
            outcome.trials[1].mismatches.is_empty()
        );
        outcome
            .trials
            .into_iter()
            .flat_map(|trial| trial.mismatches)
            .map(|(_, why)| why)
            .collect::<String>()
    };
    let lost = "drop-request at api POST /charge #1";
    assert_eq!(mismatches(1, case(lost, 1, Claim::Done)), "");
    assert_eq!(
        mismatches(
            2,
            case(
                &format!("{lost}; drop-request at api POST /charge #2"),
                1,
                Claim::Done
            )
        ),
        ""
    );
    assert_eq!(
        mismatches(0, case(lost, 0, Claim::Unknown)),
        "\"charge\" happened 1 time, not 0; \"charge\" was claimed done, not unknown"
    );
    assert_eq!(
        mismatches(0, case("crash at api GET /x #1", 1, Claim::Done)),
        "`crash at api GET /x #1` never fired"
    );
}

#[test]
fn errors_outrank_doubts_and_neither_is_a_pass() {
    let with = |events: &[Event]| {
        let program = |plan: &Plan| match plan
            .last()
            .and_then(|fault| events.get(usize::from(fault.kind == Crash)))
        {
            Some(event) => sound(plan).add(event.clone()).done(),
            None => sound(plan).succeed(),
        };
        run(program, &settings(1, &[Cancel, Crash])).verdict()
    };
    let timed_out = |set_by_user| Event::TimedOut {
        after: Duration::from_secs(60),
        set_by_user,
    };
    assert_eq!(with(&[timed_out(false)]), Verdict::Inconclusive);
    assert_eq!(
        with(&[timed_out(false), Event::Error("no table".into())]),
        Verdict::Error
    );
    assert_eq!(
        with(&[timed_out(true), Event::Error("no table".into())]),
        Verdict::Fails
    );
}

#[test]
fn what_fails_only_once_is_unconfirmed_unless_it_was_merely_slow() {
    let once = |event: Event| {
        let mut left = Some(event);
        let program = |plan: &Plan| match left.take_if(|_| plan.depth() > 0) {
            Some(event) => sound(plan).add(event).succeed(),
            None => sound(plan).succeed(),
        };
        run(program, &settings(1, &[Crash]))
            .findings()
            .iter()
            .map(Finding::confirmed)
            .collect::<Vec<_>>()
    };
    assert_eq!(once(Event::Rejected("no".into())), [false]);
    assert!(
        once(Event::TimedOut {
            after: Duration::from_secs(1),
            set_by_user: true
        })
        .is_empty()
    );
}

#[test]
fn an_accepted_finding_does_not_stop_a_run_that_fails_fast_and_a_case_that_differs_does() {
    let fast = settings(1, &KINDS).with(|it| it.fail_fast = true);
    let accepted = run(
        blind_retry,
        &fast
            .clone()
            .with(|it| it.accepts = accept(Check::AtMostOnce, None)),
    );
    assert_eq!((accepted.trials.len(), accepted.stop), (4, None));

    let wrong = |kind: &str| Case {
        name: kind.into(),
        plan: plan(&format!("{kind} at api post /charge #1")),
        effects: BTreeMap::from([("charge".into(), 0)]),
        claims: BTreeMap::new(),
    };
    let cases = run(
        blind_retry,
        &Settings {
            depth: 0,
            cases: vec![wrong("drop-request"), wrong("503")],
            ..fast
        },
    );
    assert_eq!(cases.count(TrialVerdict::Failed), 1);
    assert_eq!(cases.stop, Some(Stop::FailFast));
    assert!(
        cases.trials[1].mismatches[0].1.contains("happened 1 time")
            && cases.trials[1].story.is_some()
    );
}

#[test]
fn a_pinned_plan_is_held_to_its_own_case_and_runs_no_other() {
    let case = |text: &str| Case {
        name: text.into(),
        plan: plan(text),
        effects: BTreeMap::from([("charge".into(), 0)]),
        claims: BTreeMap::new(),
    };
    let lost = "drop-request at api POST /charge #1";
    let refused = "503 at api POST /charge #1";
    let pinned = Settings {
        search: Search::Pinned(plan(lost)),
        cases: vec![case(lost), case(refused)],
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
    let outcome = run(program, &settings(1, &[DropIdle]));
    let doubts = outcome
        .trials
        .iter()
        .filter(|trial| trial.verdict == TrialVerdict::Unreached);
    let doubts = Vec::from_iter(doubts.map(|trial| trial.doubt.as_deref()));
    assert_eq!(
        doubts,
        [
            Some("`drop-idle at api GET /x #1` never fired in 3 tries"),
            None,
            None
        ]
    );
}

#[test]
fn another_jobs_usual_call_is_no_excuse_for_a_fault_that_did_not_fire() {
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        tape.named = true;
        tape.start("a", Role::Job)
            .cause("charge")
            .call("GET /x")
            .exit(0)
            .start("b", Role::Job);
        tape.send(
            if plan.depth() == 0 {
                "GET /x"
            } else {
                "GET /y"
            },
            0,
        )
        .succeed()
    };
    assert_eq!(
        run(program, &settings(1, &[DropIdle])).verdict(),
        Verdict::Inconclusive
    );
}

#[test]
fn a_late_request_whose_landing_point_never_came_after_it_did_not_fire() {
    let verdict = |until| {
        let search = Search::Pinned(plan(&format!(
            "late at api POST /charge #1 until api {until}"
        )));
        let program = |plan: &Plan| {
            Tape::under(plan)
                .job()
                .call("GET /a")
                .cause("charge")
                .call("GET /b")
                .succeed()
        };
        run(program, &settings(1, &[]).with(|it| it.search = search)).trials[1].verdict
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
        (0..plan.depth())
            .fold(tape.cause("charge").cause("mail"), |tape, _| {
                tape.cause("mail")
            })
            .succeed()
    };
    let accepts = accept(Check::AtMostOnce, Some(""));
    assert_eq!(
        run(
            program,
            &settings(1, &[DropIdle]).with(|it| it.accepts = accepts)
        )
        .verdict(),
        Verdict::Fails
    );
}

#[test]
fn the_trials_notes_are_counted() {
    let program = |plan: &Plan| sound(plan).add(Event::Note("assumed".into())).succeed();
    assert_eq!(
        run(program, &settings(1, &KINDS)).trial_notes(),
        BTreeMap::from([("assumed", 4)])
    );
}

#[test]
fn a_trials_claims_are_those_of_each_jobs_last_run() {
    let claims = |codes: [i32; 2]| {
        let both = |codes: [i32; 2]| {
            let mut tape = Tape::new();
            for (name, code) in ["a", "b"].into_iter().zip(codes) {
                tape.start(name, Role::Job)
                    .cause(name)
                    .send("POST /both", code as u64)
                    .assumed(&[])
                    .exit(code);
            }
            tape.done()
        };
        let rules = Rules {
            jobs: vec!["a".into(), "b".into()],
            done_exit: vec![],
            failed_exit: vec![7],
            ..rules()
        };
        let baseline = Baseline::learn([both([0, 0]), both([0, 0])], &rules).unwrap();
        let trial = judge(&both(codes), &baseline, &rules);
        Vec::from_iter(
            trial
                .claims
                .iter()
                .map(|(name, claim)| format!("{name} {claim}")),
        )
        .join(", ")
    };
    assert_eq!(claims([7, 1]), "POST /both unknown, a failed, b unknown");
    assert_eq!(claims([7, 7]), "POST /both failed, a failed, b failed");
}

#[test]
fn a_search_goes_on_from_an_overrun_that_does_not_repeat_as_if_it_had_held() {
    for fail_fast in [false, true] {
        let settings = settings(2, &[DropRequest, Status(503)]).with(|it| it.fail_fast = fail_fast);
        let mut overrun = Some(Event::TimedOut {
            after: Duration::from_secs(1),
            set_by_user: true,
        });
        let slow_once = |plan: &Plan| {
            let mut trace = blind_retry(plan);
            trace.events.extend(overrun.take_if(|_| plan.depth() > 0));
            trace
        };
        assert_eq!(
            run(slow_once, &settings),
            run(blind_retry, &settings),
            "fail_fast = {fail_fast}"
        );
    }
}
