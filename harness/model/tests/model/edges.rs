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

#[test]
fn a_case_with_no_fault_is_enough_to_run_only_where_the_baseline_suffices() {
    let problem = |suffices| {
        run(
            charge_and_read,
            &pinned("").with(|it| it.baseline_suffices = suffices),
        )
        .problem
    };
    assert!(problem(false).is_some() && problem(true).is_none());
    let alone = run(
        charge_and_read,
        &pinned("").with(|it| it.baseline_suffices = true),
    );
    assert_eq!(alone.trials.len(), 1);
}

#[test]
fn the_faults_that_can_follow_a_plan_are_at_the_points_after_its_last() {
    let first = plan("drop-idle at api POST /charge #1");
    let next = next_faults(&first, &charge_and_read(&first), &settings(2, &[Crash]));
    assert_eq!(Plan::from_iter(next.faults), plan("crash at api GET /x #1"));
}

#[test]
fn repeats_that_are_pruned_after_a_fault_are_counted_with_its_trial() {
    let program = |plan: &Plan| job_under(plan).cause("x").repeat(6, "GET /x").succeed();
    assert_eq!(run(program, &settings(2, &[DropIdle])).trials[1].pruned, 3);
}

#[test]
fn effects_whose_names_differ_in_more_than_ids_are_findings_of_their_own() {
    let findings = |names: [&str; 2]| {
        let program = |plan: &Plan| {
            let mut tape = job_under(plan);
            let times = 1 + usize::from(tape.call("POST /x").fault().is_some());
            names
                .repeat(times)
                .iter()
                .fold(&mut tape, |tape, name| tape.effect(name))
                .succeed()
        };
        run(program, &settings(1, &[DropReply])).findings().len()
    };
    assert_eq!(findings(["charge 41", "charge 42"]), 1);
    assert_eq!(findings(["charge 41", "mail 41"]), 2);
}

#[test]
fn an_accept_of_a_shorter_plan_does_not_cover_the_longer_one_that_only_adds_to_it() {
    let mut outcome = run(blind_retry, &settings(1, &[DropReply]));
    let longer = Trial {
        plan: plan("503 at api GET /x #1; drop-reply at api POST /charge #1"),
        ..outcome.trials[1].clone()
    };
    outcome.trials.push(longer);
    outcome.accepts = accept(Check::AtMostOnce, Some("drop-reply *"));
    let accepted = Vec::from_iter(outcome.findings().iter().map(|it| it.accepted.is_some()));
    assert_eq!(accepted, [false]);
}

#[test]
fn a_stall_that_ended_first_is_untried_and_a_doubt_only_if_the_scenario_shortened_it() {
    for (was_shortened, verdict) in [(false, Verdict::Holds), (true, Verdict::Inconclusive)] {
        let after = std::time::Duration::from_secs(2);
        let program = |plan: &Plan| {
            let ended = plan.last().map(|_| Event::StallEndedFirst {
                after,
                was_shortened,
            });
            job_under(plan).cause("x").add_all(ended).succeed()
        };
        let outcome = run(program, &settings(1, &[StallReply]));
        assert_eq!(outcome.count(TrialVerdict::Untried), 1);
        assert_eq!(outcome.verdict(), verdict);
        let doubt = outcome.trials[1].doubt.clone().unwrap_or_default();
        assert_eq!(doubt.contains("ended after 2s"), was_shortened);
    }
}

#[test]
fn a_trace_that_refers_to_what_is_not_there_yet_is_a_bug_of_its_world() {
    let baseline = learn(&charge_and_read(&Plan::default()), &rules());
    let reading = |since| {
        Event::Observed(Observation {
            since,
            ..Observation::default()
        })
    };
    for event in [
        Event::Landing { visit: 0 },
        Event::Landing { visit: 2 },
        reading(2),
    ] {
        let trace = job().add(event).call("GET /x").done();
        let judged = std::panic::AssertUnwindSafe(|| judge(&trace, &baseline, &rules()));
        assert_eq!(
            std::panic::catch_unwind(judged).is_err(),
            cfg!(debug_assertions)
        );
    }
}

#[test]
fn a_run_says_whether_it_was_narrowed_and_which_key_a_kind_lacks() {
    let coverage =
        |narrowed| Outcome::new(&settings(1, &[]).with(|it| it.narrowed = narrowed)).coverage;
    assert_eq!(
        [true, false].map(coverage),
        [Coverage::Narrowed, Coverage::Whole]
    );
    let offers = Offers {
        pause: vec!["job".into()],
        ..Offers::default()
    };
    assert_eq!(
        offers.lacking_key(&Overlap),
        Some("`overlap = true` on a job")
    );
    assert_eq!(
        [Pause, Crash].map(|kind| offers.lacking_key(&kind)),
        [None; 2]
    );
}

#[test]
fn a_poll_that_found_work_is_named_by_first_words_only_with_its_mark() {
    let program = |plan: &Plan| {
        job_under(plan)
            .call("GET queue a (found)")
            .call("GET queue b")
            .cause("x")
            .succeed()
    };
    let tried = texts(&run(program, &pinning("crash at api GET queue #1")));
    assert_eq!(tried, ["crash at api GET queue b #1"]);
}

#[test]
fn first_words_name_an_operation_of_their_own_process_and_link() {
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        tape.named()
            .start("a", Role::Job)
            .call("GET queue a")
            .call("PUT only a")
            .exit(0);
        tape.start("b", Role::Job).link = "db";
        tape.call("GET queue db").link = "api";
        tape.call("GET queue b").cause("x").succeed()
    };
    let tried = |text| texts(&run(program, &pinning(text)));
    assert_eq!(
        tried("crash at b:api GET queue #1"),
        ["crash at b:api GET queue b #1"]
    );
    assert_eq!(
        tried("crash at api PUT only #1"),
        ["crash at a:api PUT only a #1"]
    );
    let problem = run(program, &pinning("crash at api PUT other #1"))
        .problem
        .unwrap();
    assert!(problem.message.starts_with("say whose point is meant"));
}

#[test]
fn a_written_plan_is_run_ahead_only_for_first_words_and_without_its_until() {
    let runs = |text: &str| {
        let mut plans = Vec::new();
        let program = |plan: &Plan| {
            plans.push(plan.to_string());
            job_under(plan)
                .cause("x")
                .call("GET a")
                .call("GET a b")
                .call("PUT c d")
                .succeed()
        };
        run(program, &pinning(text));
        plans.split_off(2)
    };
    assert_eq!(runs("503 at api POST /x #1; 503 at api GET a #1").len(), 1);
    assert_eq!(
        runs("late at api POST /x #1 until api PUT c #1")[0],
        "late at api POST /x #1"
    );
}

#[test]
fn a_plan_whose_action_failed_is_not_tried_again_and_its_finding_does_not_show_that_it_works() {
    let search = |times: usize| {
        let mut runs = 0;
        let program = |plan: &Plan| {
            let mut tape = job_under(plan);
            tape.cause("x");
            if plan.depth() > 0 {
                runs += 1;
                tape.add(Event::ActionFailed {
                    action: "vanish".into(),
                    complaint: "no".into(),
                });
                (1..times).for_each(|_| _ = tape.effect("x"));
            }
            tape.succeed()
        };
        let problem = run(program, &settings(1, &[Action("vanish".into())])).problem;
        (runs, problem.is_some())
    };
    // A finding is run again, alone.
    assert_eq!([1, 2].map(search), [(1, true), (2, true)]);
}
