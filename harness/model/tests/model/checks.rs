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
    Judge::charge(rules())
        .finds(job().cause("charge").cause("charge").exit(0), &[AtMostOnce])
        .finds(job().cause("charge").cause("refund").exit(0), &[])
        .finds(
            job()
                .cause("charge")
                .observe(&[], &[("row", 2)])
                .exit(0)
                .observe(&[], &[("row", 1)]),
            &[AtMostOnce],
        );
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

    let generated = Baseline::learn(
        [posts(&[1, 1]).succeed(), posts(&[2, 2]).succeed()],
        &rules(),
    );
    Judge(generated.unwrap(), rules()).finds(posts(&[3, 3]).exit(0), &[]);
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
            let tape = tape.start(name, Role::Job);
            bodies
                .iter()
                .fold(tape, |tape, body| tape.send("POST /x", *body).assumed(&[]))
                .exit(code);
        }
        tape.observe(&[], &[("row", rows)]);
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
    Judge::charge(seven_fails())
        .finds(job().cause("charge").exit(7), &[NoFalseFailure])
        .finds(
            job()
                .call("POST /charge")
                .exit(7)
                .recover()
                .effect("charge")
                .exit(1),
            &[NoFalseFailure],
        )
        .finds(job().exit(7).recover().cause("charge").exit(0), &[])
        .finds(job().cause("charge").exit(1), &[]);
    Judge::of(job().cause("a").cause("b").exit(0), seven_fails())
        .finds(job().cause("a").exit(7), &[]);
}

#[test]
fn a_row_that_a_late_request_writes_counts_as_sent_when_it_was_sent() {
    let recovering = || {
        let mut tape = job();
        tape.call("COMMIT").exit(7).observe(&[], &[]).recover();
        tape
    };
    let row = [("row", 1)];
    let landing = Event::Landing { visit: 1 };
    Judge::of(job().exit(0).observe(&[], &row), seven_fails())
        .finds(
            recovering()
                .exit(1)
                .add(landing.clone())
                .observe(&[], &row)
                .add(Event::Landed),
            &[NoFalseFailure],
        )
        .finds(
            recovering()
                .add(landing)
                .add(Event::Landed)
                .exit(0)
                .observe(&[], &row),
            &[],
        );
}

#[test]
fn stored_claims_are_judged_when_they_are_read() {
    let done = [("charge", Done)];
    let failed = [("charge", Failed)];
    Judge::of(
        job().cause("charge").exit(0).observe(&done, &[]),
        rules().with(|it| it.done_exit = vec![]),
    )
    .finds(
        job()
            .exit(1)
            .observe(&done, &[])
            .recover()
            .cause("charge")
            .exit(0)
            .observe(&done, &[]),
        &[NoFalseSuccess],
    )
    .finds(
        job()
            .exit(1)
            .observe(&failed, &[])
            .recover()
            .cause("charge")
            .exit(0)
            .observe(&done, &[]),
        &[],
    )
    .finds(
        job().cause("charge").exit(1).observe(&failed, &[]),
        &[NoFalseFailure],
    )
    .finds(
        job().exit(1).observe(&failed, &[("charge", 1)]),
        &[NoFalseFailure],
    )
    .finds(job().exit(0).observe(&[], &[]), &[]);
}

#[test]
fn a_claim_that_a_script_states_overrides_its_exit_code() {
    let says = |claim| Event::Claimed {
        process: "job".into(),
        effect: "charge".into(),
        claim,
    };
    Judge::charge(seven_fails())
        .finds(job().add(says(Claim::Unknown)).exit(0), &[])
        .finds(job().cause("charge").add(says(Claim::Unknown)).exit(7), &[])
        .finds(job().add(says(Done)).exit(1), &[NoFalseSuccess])
        .finds(
            job().cause("charge").add(says(Failed)).exit(1),
            &[NoFalseFailure],
        )
        .finds(
            job()
                .add(says(Failed))
                .cause("charge")
                .add(says(Done))
                .exit(0),
            &[],
        );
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
    Judge::charge(rules())
        .finds(job().add(leak.clone()), &[NoLeaks])
        .finds(
            job().end(0, Cause::Deadline(Duration::from_secs(1))),
            &[Settles],
        )
        .finds(
            job().add(Event::Disclosed {
                process: "job".into(),
                variable: "KEY".into(),
            }),
            &[NoSecrets],
        )
        .finds(job().add(Event::Rejected("no".into())), &[Custom])
        .finds(job().exit(0).add(Event::Error("cannot read".into())), &[]);
    Judge::of(job().cause("charge").exit(0).add(leak.clone()), rules()).finds(job().add(leak), &[]);
}

#[test]
fn effects_can_be_required_together_in_order_and_at_all() {
    let both = || job().cause("a").cause("b").succeed();
    let judge = |rules: Rules| Judge(Baseline::learn([both(), both()], &rules).unwrap(), rules);
    judge(rules().with(|it| it.atomic = vec![vec!["a".into(), "b".into()]]))
        .finds(job().cause("a").exit(1), &[Atomic])
        .finds(
            job().cause("a").add(Event::TimedOut {
                after: Duration::ZERO,
                set_by_user: false,
            }),
            &[],
        )
        .finds(job().exit(1), &[]);
    judge(rules().with(|it| it.before = vec![["a".into(), "b".into()]]))
        .finds(job().cause("b").cause("a").exit(0), &[InOrder])
        .finds(
            job()
                .cause("b")
                .exit(1)
                .observe(&[], &[])
                .recover()
                .exit(1)
                .observe(&[], &[("a", 1)]),
            &[InOrder],
        )
        .finds(
            job()
                .exit(1)
                .observe(&[], &[("b", 1)])
                .recover()
                .exit(1)
                .observe(&[], &[("a", 1), ("b", 1)]),
            &[InOrder],
        )
        .finds(job().cause("b").exit(1).observe(&[], &[("a", 1)]), &[])
        .finds(job().cause("a").cause("b").exit(0), &[]);
    judge(rules().with(|it| it.at_least_once = true))
        .finds(job().cause("a").exit(1), &[AtLeastOnce])
        .finds(job().cause("a").cause("b").exit(1), &[]);
}

#[test]
fn retries_are_counted_in_one_run_and_polls_are_not_retries() {
    let refused = |content| Event::Refused {
        process: "job".into(),
        link: "api".into(),
        operation: "GET /x".into(),
        content,
    };
    let faulted = || Tape::under(&plan("outage at api GET /x #1"));
    Judge::charge(rules().with(|it| it.max_attempts = Some(2)))
        .finds(
            faulted()
                .job()
                .call("GET /x")
                .add(refused(0))
                .call("GET /x"),
            &[BoundedRetries],
        )
        .finds(
            faulted()
                .job()
                .call("GET /x")
                .add(refused(0))
                .add(refused(1)),
            &[],
        )
        .finds(
            faulted()
                .job()
                .call("GET /x")
                .add(refused(0))
                .exit(1)
                .recover()
                .call("GET /x"),
            &[],
        )
        .finds(job().call("GET /x").call("GET /x").call("GET /x"), &[]);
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
    Judge::of(beside_a_worker().exit(0).observe(&[], &row), seven_fails())
        .finds(
            beside_a_worker()
                .exit(7)
                .start("worker", Role::Service)
                .observe(&[], &row),
            &[NoFalseFailure],
        )
        .finds(
            beside_a_worker()
                .exit(7)
                .observe(&[], &[])
                .recover()
                .exit(0)
                .observe(&[], &row),
            &[],
        );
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
