use std::collections::BTreeMap;
use std::time::Duration;

use atmostonce_model::*;

use crate::toy::*;

const KINDS: [Kind; 3] = [Kind::DropRequest, Kind::DropReply, Kind::StatusAfter(503)];

fn accept(check: Check, faults: Option<&str>) -> Vec<Accept> {
    vec![Accept { check, reason: "known".into(), faults: faults.map(str::to_owned) }]
}

fn sound(plan: &Plan) -> Tape {
    let mut tape = Tape::under(plan);
    tape.job().cause("charge");
    tape
}

#[test]
fn failures_at_one_point_are_one_confirmed_finding_with_the_plainest_fault() {
    let outcome = run(blind_retry, &settings(1, &KINDS));
    let [finding] = &outcome.findings()[..] else { panic!("{outcome:?}") };
    assert_eq!(finding.trial.plan, plan("drop-reply at api POST /charge #1"));
    assert_eq!((finding.others.len(), finding.confirmed(), outcome.verdict()), (1, true, Verdict::Fails));
}

#[test]
fn a_longer_plan_that_adds_nothing_joins_the_shorter_ones_finding() {
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        if tape.job().call("GET /ready", 0).cause("charge").fault() == Some(Kind::DropReply) {
            tape.cause("charge");
        }
        tape.exit(0).done()
    };
    let outcome = run(program, &settings(2, &[Kind::DropReply]));
    assert_eq!((outcome.count(TrialVerdict::Failed), outcome.findings().len()), (2, 1));
}

#[test]
fn an_accept_must_cover_every_plan_of_a_finding_and_must_be_needed() {
    let verdict = |accepts| run(blind_retry, &Settings { accepts, ..settings(1, &KINDS) }).verdict();
    assert_eq!(verdict(accept(Check::AtMostOnce, None)), Verdict::Holds);
    assert_eq!(verdict(accept(Check::AtMostOnce, Some("* at api POST *"))), Verdict::Holds);
    assert_eq!(verdict(accept(Check::AtMostOnce, Some("drop-reply *"))), Verdict::Fails);
    assert_eq!(verdict(accept(Check::Intact, None)), Verdict::Fails);

    let unneeded = Settings { accepts: accept(Check::AtMostOnce, None), ..settings(1, &[Kind::DropRequest]) };
    assert_eq!(run(blind_retry, &unneeded).stale_accepts().len(), 1);
    assert_eq!(run(blind_retry, &Settings { narrowed: true, ..unneeded.clone() }).verdict(), Verdict::Holds);
    assert_eq!(
        run(blind_retry, &Settings { shard: Some(Shard { index: 1, of: 1 }), ..unneeded }).verdict(),
        Verdict::Holds
    );
}

#[test]
fn a_failing_baseline_is_one_finding_and_is_explored_only_if_accepted() {
    let program = |plan: &Plan| sound(plan).cause("charge").exit(0).done();
    let outcome = run(program, &settings(1, &KINDS));
    assert_eq!((outcome.trials.len(), outcome.findings().len(), outcome.findings()[0].confirmed()), (1, 1, true));

    let accepted = run(program, &Settings { accepts: accept(Check::AtMostOnce, None), ..settings(1, &KINDS) });
    assert_eq!(
        (accepted.count(TrialVerdict::Held), accepted.findings().len(), accepted.verdict()),
        (6, 1, Verdict::Holds)
    );
}

#[test]
fn a_spent_budget_is_inconclusive_and_fail_fast_stops_at_a_finding() {
    let spent = run_with(1, blind_retry, &settings(1, &[Kind::DropRequest, Kind::Status(503)]));
    assert_eq!((spent.verdict(), spent.stop, spent.untried), (Verdict::Inconclusive, Some(Stop::Budget), 1));

    let fast = run(blind_retry, &Settings { fail_fast: true, ..settings(1, &KINDS) });
    assert_eq!((fast.count(TrialVerdict::Failed), fast.stop, fast.complete()), (1, Some(Stop::FailFast), false));
}

#[test]
fn a_fault_that_ought_to_fire_gets_three_tries_and_then_makes_the_run_inconclusive() {
    let mut tries = 0;
    let program = |plan: &Plan| {
        tries += plan.depth();
        sound(&Plan::default()).exit(0).done()
    };
    let outcome = run(program, &settings(1, &[Kind::Crash]));
    assert_eq!((outcome.verdict(), outcome.count(TrialVerdict::Unreached), tries), (Verdict::Inconclusive, 1, 3));
}

#[test]
fn a_fault_that_did_not_fire_because_another_job_won_is_only_unreached() {
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        tape.named = true;
        tape.start(if plan.depth() == 0 { "a" } else { "b" }, Role::Job).cause("charge").exit(0).done()
    };
    let outcome = run(program, &settings(1, &[Kind::Crash]));
    assert_eq!((outcome.verdict(), outcome.count(TrialVerdict::Unreached)), (Verdict::Holds, 1));
}

#[test]
fn a_pinned_fault_that_never_fires_names_the_nearest_point() {
    let search = Search::Pinned(plan("crash at api POST /charges #1"));
    let outcome = run(blind_retry, &Settings { search, ..settings(1, &KINDS) });
    assert!(outcome.trials[1].doubt.as_ref().unwrap().ends_with("The baseline has `api POST /charge #1`"));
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
        let outcome = run(blind_retry, &Settings { cases: vec![case], ..settings(depth, &[Kind::DropRequest]) });
        assert_eq!(outcome.trials.len(), 1 + depth.max(1));
        assert_eq!(outcome.verdict() == Verdict::Holds, outcome.trials[1].mismatches.is_empty());
        outcome.trials.into_iter().flat_map(|trial| trial.mismatches).map(|(_, why)| why).collect::<String>()
    };
    let lost = "drop-request at api POST /charge #1";
    assert_eq!(mismatches(1, case(lost, 1, Claim::Done)), "");
    assert_eq!(mismatches(2, case(&format!("{lost}; drop-request at api POST /charge #2"), 1, Claim::Done)), "");
    assert_eq!(
        mismatches(0, case(lost, 0, Claim::Unknown)),
        "\"charge\" happened 1 time, not 0; \"charge\" was claimed done, not unknown"
    );
    assert_eq!(mismatches(0, case("crash at api GET /x #1", 1, Claim::Done)), "`crash at api GET /x #1` never fired");
}

#[test]
fn errors_outrank_doubts_and_neither_is_a_pass() {
    let with = |events: &[Event]| {
        let program =
            |plan: &Plan| match plan.last().and_then(|fault| events.get(usize::from(fault.kind == Kind::Crash))) {
                Some(event) => sound(plan).add(event.clone()).done(),
                None => sound(plan).exit(0).done(),
            };
        run(program, &settings(1, &[Kind::Cancel, Kind::Crash])).verdict()
    };
    let timed_out = |set_by_user| Event::TimedOut { after: Duration::from_secs(60), set_by_user };
    assert_eq!(with(&[timed_out(false)]), Verdict::Inconclusive);
    assert_eq!(with(&[timed_out(false), Event::Error("no table".into())]), Verdict::Error);
    assert_eq!(with(&[timed_out(true), Event::Error("no table".into())]), Verdict::Fails);
}

#[test]
fn what_fails_only_once_is_unconfirmed_unless_it_was_merely_slow() {
    let once = |event: Event| {
        let mut left = Some(event);
        let program = |plan: &Plan| match left.take_if(|_| plan.depth() > 0) {
            Some(event) => sound(plan).add(event).exit(0).done(),
            None => sound(plan).exit(0).done(),
        };
        run(program, &settings(1, &[Kind::Crash])).findings().iter().map(Finding::confirmed).collect::<Vec<_>>()
    };
    assert_eq!(once(Event::Rejected("no".into())), [false]);
    assert!(once(Event::TimedOut { after: Duration::from_secs(1), set_by_user: true }).is_empty());
}

#[test]
fn a_baseline_that_proves_nothing_says_why() {
    let why = |first: &mut Tape, second: Option<&mut Tape>, rules: Rules| {
        let second = second.map_or(first.done(), Tape::done);
        Baseline::learn([first.done(), second], &rules).unwrap_err().message
    };
    let (none, claims) = (Plan::default(), Rules { claims_given: true, done_exit: vec![], ..rules() });
    let atomic = Rules { atomic: vec![vec!["a".into(), "b".into()]], ..rules() };
    for (message, expected) in [
        (why(sound(&none).exit(3), None, rules()), "job `job` failed (exit 3)"),
        (why(Tape::new().job().exit(0), None, rules()), "No program used a link"),
        (why(Tape::new().job().call("GET /x", 0).exit(0), None, rules()), "had no effect"),
        (
            why(Tape::new().observe(&[], &[("x", 1)]).job().exit(0).observe(&[], &[("x", 1)]), None, rules()),
            "there before",
        ),
        (why(sound(&none).exit(0), Some(Tape::new().job().cause("other").exit(0)), rules()), "different effects"),
        (why(sound(&none).add(Event::Malformed("no `ordr`".into())).exit(1), None, rules()), "no `ordr`"),
        (why(sound(&none).exit(0).observe(&[("chrage", Claim::Done)], &[]), None, claims), "\"chrage\" done"),
        (why(sound(&none).exit(0), None, atomic), "`atomic` names \"a\" and \"b\""),
    ] {
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_long_timeline_keeps_its_ends_and_what_is_near_a_fault() {
    let mut tape = Tape::under(&plan("crash at api GET /x #500"));
    let story = Story::of(&(0..1000).fold(tape.job(), |tape, _| tape.call("GET /x", 0)).done());
    let whats: Vec<&str> = story.steps.iter().map(|step| step.what.as_str()).collect();
    assert_eq!(whats.len(), 20 + 1 + 41 + 1 + 20);
    assert_eq!(
        [whats[0], whats[20], whats[41], whats[82]],
        ["GET /x #1", "... 459 more steps ...", "GET /x #500", "GET /x #1000"]
    );
}
