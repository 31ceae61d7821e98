//! Each check with a trace that breaks it, and its nearest neighbour that does not.

use std::time::Duration;

use atmostonce_model::Check::*;
use atmostonce_model::Claim::{Done, Failed};
use atmostonce_model::*;

use crate::toy::*;

struct Judge(Baseline, Rules);

impl Judge {
    fn of(baseline: &mut Tape, rules: Rules) -> Judge {
        Judge(learn(&baseline.done(), &rules), rules)
    }

    fn charge(rules: Rules) -> Judge {
        Judge::of(job().cause("charge").exit(0), rules)
    }

    #[track_caller]
    fn finds(&self, tape: &mut Tape, expected: &[Check]) -> &Judge {
        let trial = judge(&tape.done(), &self.0, &self.1);
        assert_eq!(checks(&trial), expected, "{trial:#?}");
        self
    }
}

#[test]
fn a_named_effect_may_happen_once() {
    let mut taken_back = job();
    taken_back.cause("charge").rows(&[("row", 2)]).exit(0);
    Judge::charge(rules())
        .finds(job().cause("charge").cause("charge").exit(0), &[AtMostOnce])
        .finds(job().cause("charge").cause("refund").exit(0), &[])
        .finds(taken_back.rows(&[("row", 1)]), &[AtMostOnce]);
    Judge::charge(rules().with(|it| it.skip = vec![AtMostOnce]))
        .finds(job().cause("charge").cause("charge").exit(0), &[]);
}

#[test]
fn a_new_name_for_each_retry_is_caught_by_its_routes_total() {
    let of_route = |names: &[&str], route: &str| {
        let mut tape = job();
        let counting = Counting::Named {
            limit: 1,
            route: Some(route.into()),
        };
        names.iter().fold(&mut tape, |tape, name| {
            tape.call("POST /x").counted(name, counting.clone())
        });
        tape
    };
    Judge::of(of_route(&["a", "b"], "charges").exit(0), rules())
        .finds(of_route(&["a", "b", "c"], "charges").exit(1), &[AtMostOnce])
        .finds(of_route(&["a", "a", "b"], "charges").exit(1), &[AtMostOnce])
        .finds(of_route(&["a", "c"], "charges").exit(1), &[])
        .finds(of_route(&["a", "b", "c"], "refunds").exit(1), &[]);
}

#[test]
fn an_assumed_effect_is_held_to_the_baselines_count_and_bodies() {
    Judge::of(posts(&[1, 2, 2]).exit(0), rules())
        .finds(posts(&[1, 2, 2, 3]).exit(1), &[AtMostOnce])
        .finds(posts(&[1, 1]).exit(1), &[AtMostOnce])
        .finds(posts(&[9, 9]).exit(1), &[AtMostOnce])
        .finds(posts(&[2, 2]).exit(1), &[])
        .finds(posts(&[1, 2]).exit(0), &[NoFalseSuccess]);
    Judge::charge(rules())
        .finds(posts(&[1, 2]).exit(1), &[])
        .finds(posts(&[1, 1]).exit(1), &[AtMostOnce]);

    let generated = [1, 2].map(|id| posts(&[id, id]).succeed());
    let baseline = Baseline::learn(generated, &rules()).unwrap();
    Judge(baseline, rules()).finds(posts(&[3, 3]).exit(0), &[]);
}

#[test]
fn exit_zero_claims_done_unless_the_run_was_cancelled_or_overlapped() {
    Judge::charge(rules())
        .finds(job().exit(0), &[NoFalseSuccess])
        .finds(job().exit(1), &[])
        .finds(job().end(0, Cause::Cancelled), &[])
        .finds(job().start("job", Role::Copy).exit(0), &[])
        .finds(job().exit(1).recover().exit(0), &[NoFalseSuccess])
        .finds(job().call("POST /charge").exit(0).effect("charge"), &[]);
}

#[test]
fn each_job_answers_for_its_own_effects_and_all_together_for_the_rest() {
    let rules = seven_fails().with(|it| it.jobs = vec!["a".into(), "b".into()]);
    let run = |a: (&[u64], i32), b: (&[u64], i32), rows| {
        let mut tape = Tape::new();
        for (name, (bodies, code)) in [("a", a), ("b", b)] {
            tape.start(name, Role::Job).posts(bodies).exit(code);
        }
        tape.rows(&[("row", rows)]);
        tape
    };
    Judge::of(&mut run((&[1], 0), (&[2], 0), 1), rules)
        .finds(&mut run((&[], 0), (&[2], 0), 1), &[NoFalseSuccess])
        .finds(&mut run((&[], 7), (&[2], 0), 1), &[])
        .finds(&mut run((&[1], 7), (&[2], 0), 0), &[NoFalseFailure])
        .finds(&mut run((&[1], 0), (&[2], 0), 0), &[NoFalseSuccess])
        .finds(&mut run((&[1], 1), (&[2], 0), 0), &[])
        .finds(&mut run((&[], 7), (&[], 7), 1), &[NoFalseFailure]);
}

#[test]
fn a_failure_is_false_if_what_was_already_sent_takes_effect() {
    let mut late = job();
    late.call("POST /charge").exit(7).recover().effect("charge");
    Judge::charge(seven_fails())
        .finds(job().cause("charge").exit(7), &[NoFalseFailure])
        .finds(late.exit(1), &[NoFalseFailure])
        .finds(job().exit(7).recover().cause("charge").exit(0), &[])
        .finds(job().cause("charge").exit(1), &[]);
    Judge::of(job().cause("a").cause("b").exit(0), seven_fails())
        .finds(job().cause("a").exit(7), &[]);
}

#[test]
fn a_row_that_a_late_request_writes_counts_as_sent_when_it_was_sent() {
    let recovering = || {
        let mut tape = job();
        tape.call("COMMIT").exit(7).rows(&[]).recover();
        tape
    };
    let row = [("row", 1)];
    let landing = Event::Landing { visit: 1 };
    let mut lands_last = recovering();
    lands_last.exit(1).add(landing.clone()).rows(&row);
    let mut lands_first = recovering();
    lands_first.add(landing).add(Event::Landed).exit(0);
    Judge::of(job().exit(0).rows(&row), seven_fails())
        .finds(lands_last.add(Event::Landed), &[NoFalseFailure])
        .finds(lands_first.rows(&row), &[]);
}

#[test]
fn stored_claims_are_judged_when_they_are_read() {
    let done = [("charge", Done)];
    let failed = [("charge", Failed)];
    let recovers_from = |claims| {
        let mut tape = job();
        tape.exit(1).claims(claims).recover();
        tape.cause("charge").exit(0).claims(&done);
        tape
    };
    let rules = rules().with(|it| it.done_exit = vec![]);
    let row = [("charge", 1)];
    Judge::of(job().cause("charge").exit(0).claims(&done), rules)
        .finds(&mut recovers_from(&done), &[NoFalseSuccess])
        .finds(&mut recovers_from(&failed), &[])
        .finds(
            job().cause("charge").exit(1).claims(&failed),
            &[NoFalseFailure],
        )
        .finds(job().exit(1).observe(&failed, &row), &[NoFalseFailure])
        .finds(job().exit(0).claims(&[]), &[]);
}

#[test]
fn a_claim_that_a_script_states_overrides_its_exit_code() {
    let says = |claim| Event::Claimed {
        process: "job".into(),
        effect: "charge".into(),
        claim,
    };
    let mut corrected = job();
    corrected.add(says(Failed)).cause("charge").add(says(Done));
    let mut denied = job();
    denied.cause("charge").add(says(Failed));
    Judge::charge(seven_fails())
        .finds(job().add(says(Claim::Unknown)).exit(0), &[])
        .finds(job().cause("charge").add(says(Claim::Unknown)).exit(7), &[])
        .finds(job().add(says(Done)).exit(1), &[NoFalseSuccess])
        .finds(denied.exit(1), &[NoFalseFailure])
        .finds(corrected.exit(0), &[]);
}

#[test]
fn a_remnant_breaks_intact_unless_the_baseline_sends_the_same() {
    let remnant = |content| {
        let mut tape = job();
        tape.send("PUT /x", content).last_visit().remnant = true;
        tape
    };
    Judge::charge(rules())
        .finds(&mut remnant(5), &[Intact])
        .finds(&mut remnant(0), &[]);
}

#[test]
fn what_the_world_saw_is_reported_under_its_check() {
    let leak = Event::Leaked {
        process: "job".into(),
        programs: vec!["sleep".into()],
    };
    let disclosed = Event::Disclosed {
        process: "job".into(),
        variable: "KEY".into(),
    };
    Judge::charge(rules())
        .finds(job().add(leak.clone()), &[NoLeaks])
        .finds(job().end(0, Cause::Deadline(Duration::ZERO)), &[Settles])
        .finds(job().add(disclosed), &[NoSecrets])
        .finds(job().add(Event::Rejected("no".into())), &[Custom])
        .finds(job().exit(0).add(Event::Error("cannot read".into())), &[]);
    Judge::of(job().cause("charge").exit(0).add(leak.clone()), rules()).finds(job().add(leak), &[]);
}

#[test]
fn effects_can_be_required_together_in_order_and_at_all() {
    let judge = |rules| Judge::of(job().cause("a").cause("b").exit(0), rules);
    judge(rules().with(|it| it.atomic = vec![vec!["a".into(), "b".into()]]))
        .finds(job().cause("a").exit(1), &[Atomic])
        .finds(job().cause("a").time_out(0, false), &[])
        .finds(job().exit(1), &[]);
    let mut caused = job();
    caused.cause("b").exit(1).rows(&[]).recover().exit(1);
    let mut listed = job();
    listed.exit(1).rows(&[("b", 1)]).recover().exit(1);
    judge(rules().with(|it| it.before = vec![["a".into(), "b".into()]]))
        .finds(job().cause("b").cause("a").exit(0), &[InOrder])
        .finds(caused.rows(&[("a", 1)]), &[InOrder])
        .finds(listed.rows(&[("a", 1), ("b", 1)]), &[InOrder])
        .finds(job().cause("b").exit(1).rows(&[("a", 1)]), &[])
        .finds(job().cause("a").cause("b").exit(0), &[]);
    judge(rules().with(|it| it.at_least_once = true))
        .finds(job().cause("a").exit(1), &[AtLeastOnce])
        .finds(job().cause("a").cause("b").exit(1), &[]);
}

#[test]
fn an_unknown_is_false_only_if_the_reply_came_before_a_fault_on_its_own_link() {
    let under = |fault: &str| {
        let mut tape = job_under(&plan(fault));
        tape.cause("charge").call("DELETE /session");
        tape
    };
    let later = || under("drop-request at api DELETE /session #1");
    let knowing = || rules().with(|it| it.no_false_unknown = true);
    let mut elsewhere = later();
    elsewhere.last_visit().point.link = "db".into();
    Judge::charge(knowing())
        .finds(later().exit(1), &[NoFalseUnknown])
        .finds(later().exit(0), &[])
        .finds(elsewhere.exit(1), &[])
        .finds(under("cut-reply at api POST /charge #1").exit(1), &[])
        .finds(under("cancel at api DELETE /session #1").exit(1), &[]);
    Judge::charge(rules()).finds(later().exit(1), &[]);
    Judge::of(job().cause("charge").cause("mail").exit(0), knowing()).finds(later().exit(1), &[]);

    let stored = |claim| [("charge", claim)];
    Judge::of(
        job().cause("charge").exit(0).claims(&stored(Done)),
        knowing(),
    )
    .finds(later().exit(1).claims(&stored(Done)), &[])
    .finds(
        later().exit(0).claims(&stored(Claim::Unknown)),
        &[NoFalseUnknown],
    )
    .finds(later().exit(0).claims(&[]), &[NoFalseUnknown])
    .finds(
        later().claims(&stored(Done)).exit(0).claims(&[]),
        &[NoFalseUnknown],
    );
}

#[test]
fn retries_are_counted_in_one_run_and_polls_are_not_retries() {
    let faulted = || {
        let mut tape = job_under(&plan("outage at api GET /x #1"));
        tape.call("GET /x").refused(0);
        tape
    };
    Judge::charge(rules().with(|it| it.max_attempts = Some(2)))
        .finds(faulted().call("GET /x"), &[BoundedRetries])
        .finds(faulted().refused(1), &[])
        .finds(faulted().exit(1).recover().call("GET /x"), &[])
        .finds(job().repeat(3, "GET /x"), &[]);
}

#[test]
fn an_answer_that_is_a_refusal_does_not_end_a_run_of_retries() {
    let tries = |success| {
        let mut tape = job();
        (0..3).for_each(|_| _ = tape.call("GET /x").answer("", success));
        tape
    };
    let judge = Judge::charge(rules().with(|it| it.max_attempts = Some(2)));
    judge.finds(&mut tries(false), &[BoundedRetries]);
    judge.finds(&mut tries(true), &[]);
}

#[test]
fn what_a_service_does_after_the_last_job_has_failed_makes_that_failure_false() {
    let beside_a_worker = || {
        let mut tape = Tape::new();
        tape.start("worker", Role::Service).job();
        tape
    };
    let row = [("row", 1)];
    let mut restarted = beside_a_worker();
    restarted.exit(7).start("worker", Role::Service);
    let mut recovered = beside_a_worker();
    recovered.exit(7).rows(&[]).recover().exit(0);
    Judge::of(beside_a_worker().exit(0).rows(&row), seven_fails())
        .finds(restarted.rows(&row), &[NoFalseFailure])
        .finds(recovered.rows(&row), &[]);
}

#[test]
fn a_stored_failure_is_not_false_for_what_was_sent_while_it_was_read() {
    let reading = |since| {
        Event::Observed(Observation {
            since,
            claims: [("charge".into(), Failed)].into(),
            ..Observation::default()
        })
    };
    Judge::charge(rules())
        .finds(job().cause("charge").add(reading(1)), &[])
        .finds(job().cause("charge").add(reading(2)), &[NoFalseFailure]);
}

#[test]
fn a_goodbye_that_fails_on_each_connection_is_no_retry() {
    let fails_thrice = |operation| {
        let mut tape = job();
        tape.capabilities = &crate::links::REDIS;
        (0..3).for_each(|_| _ = tape.call(operation).answer("", false));
        tape
    };
    Judge::charge(rules().with(|it| it.max_attempts = Some(2)))
        .finds(&mut fails_thrice("GET a"), &[BoundedRetries])
        .finds(&mut fails_thrice("UNWATCH"), &[]);
}

#[test]
fn what_was_there_before_counts_towards_the_limit_only_if_the_baseline_left_it_alone() {
    let ends = |before: u32, after: u32| {
        let mut tape = Tape::new();
        tape.rows(&[("old", before)])
            .job()
            .cause("charge")
            .exit(0)
            .rows(&[("old", after)]);
        tape
    };
    let twice = || rules().with(|it| it.observed_limit = 2);
    Judge::of(&mut ends(1, 1), twice())
        .finds(&mut ends(1, 2), &[])
        .finds(&mut ends(1, 3), &[AtMostOnce]);
    Judge::of(&mut ends(2, 3), twice()).finds(&mut ends(2, 3), &[]);
}

#[test]
fn an_effect_of_the_baseline_is_still_needed_and_still_first_though_one_was_there_before() {
    let ends = |seeded: u32, rows: &[(&str, u32)]| {
        let mut tape = Tape::new();
        tape.rows(&[("a", seeded)])
            .job()
            .cause("b")
            .exit(1)
            .rows(rows);
        tape
    };
    let judge = |rules: &Rules, seeded, usual| {
        let mut baseline = Tape::new();
        baseline
            .rows(&[("a", seeded)])
            .job()
            .rows(&[("a", usual)])
            .cause("b");
        Judge::of(baseline.exit(0), rules.clone())
    };
    let atomic = rules().with(|it| it.atomic = vec![vec!["a".into(), "b".into()]]);
    let ordered = rules().with(|it| it.before = vec![["a".into(), "b".into()]]);
    judge(&atomic, 1, 2).finds(&mut ends(1, &[("a", 1)]), &[Atomic]);
    judge(&ordered, 1, 2).finds(&mut ends(1, &[("a", 1)]), &[InOrder]);
    judge(&atomic, 0, 0).finds(&mut ends(0, &[]), &[Atomic]);
    judge(&ordered, 0, 0).finds(&mut ends(0, &[]), &[InOrder]);
}

#[test]
fn an_unknown_is_judged_by_the_programs_own_last_word_on_that_effect() {
    let says = |effect: &str, claim| Event::Claimed {
        process: "job".into(),
        effect: effect.into(),
        claim,
    };
    let knowing = || rules().with(|it| it.no_false_unknown = true);
    let charged = || {
        let mut tape = job();
        tape.cause("charge");
        tape
    };
    let unknown = |effect| says(effect, Claim::Unknown);
    Judge::of(charged().add(says("charge", Done)).exit(0), knowing())
        .finds(charged().add(unknown("charge")).exit(0), &[NoFalseUnknown])
        .finds(
            charged()
                .add(says("charge", Done))
                .add(unknown("other"))
                .exit(0),
            &[],
        );
    Judge::charge(knowing())
        .finds(charged().add(unknown("other")).exit(1), &[])
        .finds(charged().add(Event::Reordered).exit(1), &[])
        .finds(charged().exit(1).time_out(1, false), &[]);
}

#[test]
fn a_success_ends_the_tries_to_connect_on_its_own_link_and_no_other_run_of_tries() {
    let fails_around = |operation, link| {
        let mut tape = job();
        tape.call(operation)
            .answer("", false)
            .call(operation)
            .answer("", false)
            .link = link;
        tape.call("GET /other").link = "api";
        tape.call(operation).answer("", false);
        tape
    };
    Judge::charge(rules().with(|it| it.max_attempts = Some(2)))
        .finds(&mut fails_around("connect", "api"), &[])
        .finds(&mut fails_around("connect", "db"), &[BoundedRetries])
        .finds(&mut fails_around("GET /x", "api"), &[BoundedRetries]);
    let mut third_works = job();
    third_works
        .call("connect")
        .answer("", false)
        .call("connect")
        .answer("", false);
    Judge::charge(rules().with(|it| it.max_attempts = Some(2)))
        .finds(third_works.call("connect"), &[BoundedRetries]);
}
