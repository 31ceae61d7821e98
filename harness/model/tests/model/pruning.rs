//! What is left out of a search, and what never is.

use std::collections::BTreeSet;

use atmostonce_model::FaultKind::*;
use atmostonce_model::*;

use crate::links::*;
use crate::toy::*;

fn poller(polls: usize, plan: &Plan) -> Trace {
    job_under(plan).cause("x").repeat(polls, "GET /x").succeed()
}

#[test]
fn of_a_repeated_request_the_first_two_and_the_last_are_planned() {
    let pruned = run(|plan| poller(6, plan), &settings(1, &[DropIdle]));
    assert_eq!(
        texts(&pruned)[1..],
        [1, 2, 6].map(|n| format!("drop-idle at api GET /x #{n}"))
    );
    assert_eq!(pruned.pruned(), 3);
    let whole = settings(1, &[DropIdle]).with(|it| it.prune = false);
    assert_eq!(run(|plan| poller(6, plan), &whole).trials.len(), 8);
}

#[test]
fn a_repeat_is_planned_the_first_time_that_it_follows_each_write() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.repeat(3, "GET /x").cause("charge").repeat(3, "GET /x");
        tape.call("PUT /note").repeat(3, "GET /x");
        tape.call("PUT /note").repeat(3, "GET /x");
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
    let program = |plan: &Plan| job_under(plan).cause("x").repeat(6, "PUT /chunk").succeed();
    let tried = texts(&run(program, &settings(1, &[DropIdle])));
    let planned = [1, 2, 6].map(|n| format!("drop-idle at api PUT /chunk #{n}"));
    assert_eq!(tried[1..], planned);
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
        let program = |plan: &Plan| beside_a_service(polls, plan);
        let outcome = run(program, &settings(1, &[Late, DropIdle]));
        (texts(&outcome), outcome.pruned(), outcome.points)
    });
    assert_eq!(slow, quick);
    let landing = "late at job:api POST /order #1 until job:api GET /order #1";
    for plan in [landing, "drop-idle at relay:api GET /queue #2"] {
        assert!(slow.0.contains(&plan.into()), "{slow:?}");
    }
}

#[test]
fn requests_that_differ_are_not_repeats() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.cause("x");
        for page in 0..5 {
            tape.send("GET /x", page);
        }
        tape.succeed()
    };
    let outcome = run(program, &settings(1, &[DropIdle]));
    assert_eq!((texts(&outcome).len(), outcome.pruned()), (6, 0));
}

/// One statement, with these values.
fn send(tape: &mut Tape, operation: &str, values: &[u64]) {
    tape.call(operation).last_visit().values = values.to_vec();
}

#[test]
fn a_jobs_statements_with_other_values_are_not_repeats_even_if_the_values_are_generated() {
    let mut ids = 100..;
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.cause("x");
        for id in ids.by_ref().take(5) {
            send(&mut tape, "INSERT payments", &[id]);
        }
        tape.succeed()
    };
    let outcome = run(program, &settings(1, &[DropIdle]));
    assert_eq!((texts(&outcome).len(), outcome.pruned()), (6, 0));
}

#[test]
fn a_services_work_is_planned_whole_and_its_polls_are_not_though_each_has_a_generated_id() {
    let search = |polls: usize, depth| {
        let mut ids = 100..;
        let program = |plan: &Plan| {
            let mut tape = job_under(plan);
            tape.named().call("PUT /order").effect("order").exit(0);
            tape.start("relay", Role::Service);
            for order in 1..=5 {
                for id in ids.by_ref().take(polls) {
                    send(&mut tape, "UPDATE leases", &[0, id]);
                }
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
    let settings = settings(1, &[DropIdle, Crash]);
    let outcome = run(|plan| beside_a_service(3, plan), &settings);
    assert_eq!((outcome.pruned(), outcome.points.len()), (2, 4));
}

/// Reads, and reads again after a fault. A program that lost two reads writes twice.
fn reader(capabilities: &'static Capabilities, plan: &Plan) -> Trace {
    let mut tape = job_under(plan);
    tape.on(capabilities);
    let lost = (0..2).take_while(|_| tape.call("GET /x").fault().is_some());
    for _ in 0..lost.count().max(1) {
        tape.cause("x");
    }
    tape.succeed()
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
            let settings = settings(2, &kinds).with(|it| it.prune = prune);
            run(|plan| reader(&TRANSACTION, plan), &settings)
        };
        let pruned = search(true);
        let whole = search(false);
        let found = |outcome: &Outcome| {
            Vec::from_iter(outcome.findings().iter().map(|it| it.trial.plan.clone()))
        };
        assert_eq!((found(&pruned), found(&whole).len()), (found(&whole), 1));

        let left_out = &BTreeSet::from_iter(texts(&whole)) - &BTreeSet::from_iter(texts(&pruned));
        assert_eq!(left_out.len(), 5);
        assert_eq!(pruned.equivalents(), 5);
        assert_eq!(whole.equivalents(), 0);
        let redundant = format!("{} at api GET /x", kinds[1]);
        for plan in left_out {
            assert!(plan.contains("; ") && plan.contains(&redundant), "{plan}");
        }
    }
}

#[test]
fn a_fault_has_no_equivalent_where_a_server_could_tell_or_the_other_is_not_tried() {
    let equivalents = |capabilities, kinds: &[FaultKind]| {
        run(|plan| reader(capabilities, plan), &settings(2, kinds)).equivalents()
    };
    for link in [&HTTP, &SQL, &REDIS] {
        assert_eq!(equivalents(link, &EQUIVALENTS[0]), 0);
    }
    assert_eq!(equivalents(&SCRIPT, &EQUIVALENTS[0]), 5);
    assert_eq!(equivalents(&SCRIPT, &[DropReply]), 0);
    assert_eq!(equivalents(&SCRIPT, &[Cancel, CancelAfter]), 0);
}

#[test]
fn a_sampled_plan_goes_on_after_a_fault_that_has_an_equivalent() {
    let settings =
        settings(2, &EQUIVALENTS[0]).with(|it| it.search = Search::Random { plans: 40, seed: 0 });
    let tried = texts(&run(|plan| reader(&TRANSACTION, plan), &settings));
    let goes_on = |plan: &String| plan.starts_with("drop-reply at api GET /x #1; ");
    assert!(tried.iter().any(goes_on), "{tried:?}");
}

#[test]
fn a_late_request_is_not_landed_between_two_commands_of_a_batch() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.call("GET /before").cause("x");
        tape.call("GET multi").last_visit().footprint = Footprint::Queued;
        let ahead = tape.trace.events.len() - 1;
        tape.call("GET exec").last_visit().sent_with = Some(ahead);
        tape.call("GET other").last_visit().sent_with = Some(ahead + 1);
        tape.succeed()
    };
    let landings = |prune| {
        let outcome = run(program, &settings(1, &[Late]).with(|it| it.prune = prune));
        let untils = outcome
            .trials
            .iter()
            .flat_map(|it| it.plan.last()?.until.clone());
        (
            Vec::from_iter(untils.map(|it| it.operation)).join(", "),
            outcome.omitted(),
        )
    };
    assert_eq!(
        landings(true),
        (
            "GET multi, GET other".into(),
            [(Omission::Queued, 1)].into()
        )
    );
    assert_eq!(
        landings(false),
        ("GET multi, GET exec, GET other".into(), [].into())
    );
}

#[test]
fn a_services_requests_with_a_value_that_both_baselines_sent_are_no_polls() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.named()
            .cause("x")
            .exit(0)
            .start("relay", Role::Service);
        (0..5).for_each(|order| send(&mut tape, "GET order", &[order]));
        tape.done()
    };
    assert_eq!(run(program, &settings(1, &[DropIdle])).points.len(), 6);
    // A timeline has no baseline to go by.
    assert_eq!(Story::of(&program(&Plan::default())).steps.len(), 3);
}
