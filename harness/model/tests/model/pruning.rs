//! What is left out of a search, and what never is.

use std::collections::BTreeSet;

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::links::*;
use crate::toy::*;

fn poller(polls: usize, plan: &Plan) -> Trace {
    let mut tape = Tape::under(plan);
    tape.job().cause("x");
    (0..polls)
        .fold(&mut tape, |tape, _| tape.call("GET /x"))
        .succeed()
}

#[test]
fn of_a_repeated_request_the_first_two_and_the_last_are_planned() {
    let pruned = run(|plan| poller(6, plan), &settings(1, &[DropIdle]));
    assert_eq!(
        texts(&pruned)[1..],
        [1, 2, 6].map(|n| format!("drop-idle at api GET /x #{n}"))
    );
    assert_eq!(pruned.pruned(), 3);
    assert_eq!(
        run(
            |plan| poller(6, plan),
            &settings(1, &[DropIdle]).with(|it| it.prune = false)
        )
        .trials
        .len(),
        8
    );
}

#[test]
fn a_repeat_is_planned_the_first_time_that_it_follows_each_write() {
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        let poll = |tape: &mut Tape| (0..3).for_each(|_| drop(tape.call("GET /x").fault()));
        poll(tape.job());
        poll(tape.cause("charge"));
        poll(tape.call("PUT /note"));
        poll(tape.call("PUT /note"));
        tape.succeed()
    };
    let tried = texts(&run(program, &settings(1, &[DropIdle])));
    let polls = tried
        .iter()
        .filter_map(|plan| plan.strip_prefix("drop-idle at api GET /x #"));
    assert_eq!(Vec::from_iter(polls), ["1", "2", "4", "7", "12"]);
}

#[test]
fn a_run_of_the_same_write_is_pruned_as_a_poll_is() {
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        (0..6)
            .fold(tape.job().cause("x"), |tape, _| tape.call("PUT /chunk"))
            .succeed()
    };
    let tried = texts(&run(program, &settings(1, &[DropIdle])));
    assert_eq!(
        tried[1..],
        [1, 2, 6].map(|n| format!("drop-idle at api PUT /chunk #{n}"))
    );
}

#[test]
fn a_last_poll_that_the_baselines_disagree_on_is_not_planned() {
    let mut polls = 4;
    let program = |plan: &Plan| {
        polls += 1;
        poller(polls, plan)
    };
    assert_eq!(texts(&run(program, &settings(1, &[DropIdle]))).len(), 3);
}

#[test]
fn a_late_request_is_also_landed_before_each_of_the_next_three_points() {
    let tried = texts(&run(|plan| poller(5, plan), &settings(1, &[Late])));
    assert_eq!(tried[0], "late at api POST /x #1");
    assert_eq!(
        tried[1..],
        [1, 2, 3].map(|n| format!("late at api POST /x #1 until api GET /x #{n}"))
    );
}

#[test]
fn plans_points_and_what_is_left_out_do_not_depend_on_how_often_a_service_polls() {
    let [slow, quick] = [3, 40].map(|polls| {
        let outcome = run(
            |plan| beside_a_service(polls, plan),
            &settings(1, &[Late, DropIdle]),
        );
        (texts(&outcome), outcome.pruned(), outcome.points)
    });
    assert_eq!(slow, quick);
    assert!(
        slow.0
            .contains(&"late at job:api POST /order #1 until job:api GET /order #1".into()),
        "{slow:?}"
    );
    assert!(
        slow.0
            .contains(&"drop-idle at relay:api GET /queue #2".into()),
        "{slow:?}"
    );
}

#[test]
fn requests_that_differ_are_not_repeats() {
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        (0..5)
            .fold(tape.job().cause("x"), |tape, page| {
                tape.send("GET /x", page)
            })
            .succeed()
    };
    let outcome = run(program, &settings(1, &[DropIdle]));
    assert_eq!((texts(&outcome).len(), outcome.pruned()), (6, 0));
}

/// One statement, with these values.
fn send<'t>(tape: &'t mut Tape, operation: &str, values: &[u64]) -> &'t mut Tape {
    tape.call(operation).last_visit().values = values.to_vec();
    tape
}

#[test]
fn a_jobs_statements_with_other_values_are_not_repeats_even_if_the_values_are_generated() {
    let mut ids = 100..;
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        tape.job().cause("x");
        ids.by_ref()
            .take(5)
            .fold(&mut tape, |tape, id| send(tape, "INSERT payments", &[id]))
            .succeed()
    };
    let outcome = run(program, &settings(1, &[DropIdle]));
    assert_eq!((texts(&outcome).len(), outcome.pruned()), (6, 0));
}

#[test]
fn a_services_work_is_planned_whole_and_its_polls_are_not_though_each_has_a_generated_id() {
    let search = |polls: usize, depth| {
        let mut ids = 100..;
        let program = |plan: &Plan| {
            let mut tape = Tape::under(plan);
            tape.named = true;
            tape.job()
                .call("PUT /order")
                .effect("order")
                .exit(0)
                .start("relay", Role::Service);
            for order in 1..=5 {
                ids.by_ref()
                    .take(polls)
                    .fold(&mut tape, |tape, id| send(tape, "UPDATE leases", &[0, id]));
                send(&mut tape, "INSERT payments", &[order, ids.next().unwrap()]);
            }
            tape.done()
        };
        let outcome = run(program, &settings(depth, &[Late]));
        (texts(&outcome), outcome.pruned(), outcome.points)
    };
    assert_eq!(search(3, 1), search(9, 1));
    let (tried, ..) = search(3, 2);
    for before in ["", "late at job:api PUT /order #1; "] {
        let has = |point: &str| tried.contains(&format!("{before}late at relay:api {point}"));
        assert!(
            has("INSERT payments #3") && has("UPDATE leases #2") && !has("UPDATE leases #3"),
            "{tried:?}"
        );
    }
}

#[test]
fn the_tries_after_a_fault_are_planned_however_many_came_before() {
    let tried = texts(&run(|plan| poller(8, plan), &settings(2, &[DropIdle])));
    let after_the_second = tried
        .iter()
        .filter_map(|plan| plan.strip_prefix("drop-idle at api GET /x #2; "));
    assert_eq!(
        Vec::from_iter(after_the_second),
        [3, 4, 8].map(|n| format!("drop-idle at api GET /x #{n}"))
    );
}

#[test]
fn a_services_further_polls_count_as_one_point_that_was_left_out() {
    let outcome = run(
        |plan| beside_a_service(3, plan),
        &settings(1, &[DropIdle, Crash]),
    );
    assert_eq!((outcome.pruned(), outcome.points.len()), (2, 4));
}

/// Reads, and reads again after a fault. A program that lost two reads writes twice.
fn reader(capabilities: &'static Capabilities, plan: &Plan) -> Trace {
    let mut tape = Tape::under(plan);
    tape.capabilities = capabilities;
    tape.job();
    let lost = (0..2)
        .take_while(|_| tape.call("GET /x").fault().is_some())
        .count();
    (0..lost.max(1))
        .fold(&mut tape, |tape, _| tape.cause("x"))
        .succeed()
}

const EQUIVALENTS: [[FaultKind; 2]; 4] = [
    [DropRequest, DropReply],
    [StallRequest, StallReply],
    [Outage, OutageAfter],
    [Crash, CrashAfter],
];

#[test]
fn equivalent_faults_at_a_read_are_tried_alone_and_the_findings_are_those_of_the_whole_search() {
    for kinds in EQUIVALENTS {
        let search = |prune| {
            run(
                |plan| reader(&TRANSACTION, plan),
                &settings(2, &kinds).with(|it| it.prune = prune),
            )
        };
        let pruned = search(true);
        let whole = search(false);
        let found = |outcome: &Outcome| {
            Vec::from_iter(
                outcome
                    .findings()
                    .iter()
                    .map(|each| each.trial.plan.clone()),
            )
        };
        assert_eq!((found(&pruned), found(&whole).len()), (found(&whole), 1));

        let left_out = &BTreeSet::from_iter(texts(&whole)) - &BTreeSet::from_iter(texts(&pruned));
        assert_eq!(left_out.len(), 5);
        assert_eq!(pruned.equivalents(), 5);
        assert_eq!(whole.equivalents(), 0);
        let redundant = format!("{} at api GET /x", kinds[1]);
        assert!(
            left_out
                .iter()
                .all(|plan| plan.contains("; ") && plan.contains(&redundant)),
            "{left_out:?}"
        );
    }
}

#[test]
fn a_fault_has_no_equivalent_where_a_server_could_tell_or_the_other_is_not_tried() {
    let equivalents = |capabilities, kinds: &[FaultKind]| {
        run(|plan| reader(capabilities, plan), &settings(2, kinds)).equivalents()
    };
    assert_eq!(
        [&HTTP, &SQL, &REDIS].map(|capabilities| equivalents(capabilities, &EQUIVALENTS[0])),
        [0; 3]
    );
    assert_eq!(equivalents(&SCRIPT, &EQUIVALENTS[0]), 5);
    assert_eq!(equivalents(&SCRIPT, &[DropReply]), 0);
    assert_eq!(equivalents(&SCRIPT, &[Cancel, CancelAfter]), 0);
}

#[test]
fn a_sampled_plan_goes_on_after_a_fault_that_has_an_equivalent() {
    let settings =
        settings(2, &EQUIVALENTS[0]).with(|it| it.search = Search::Random { plans: 40, seed: 0 });
    let tried = texts(&run(|plan| reader(&TRANSACTION, plan), &settings));
    assert!(
        tried
            .iter()
            .any(|plan| plan.starts_with("drop-reply at api GET /x #1; ")),
        "{tried:?}"
    );
}
