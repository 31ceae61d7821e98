//! What counts as the program's effect, what is a repeat of it, and what a run that tried nothing
//! says.

use atmostonce_model::Check::*;
use atmostonce_model::*;

use crate::links::*;
use crate::toy::*;

fn violations(baselines: [Trace; 2], trial: &mut Tape) -> Vec<Violation> {
    let baseline = Baseline::learn(baselines, &rules()).unwrap();
    judge(&trial.done(), &baseline, &rules()).violations
}

fn broken(baseline: &mut Tape, trial: &mut Tape, rules: &Rules) -> Vec<Check> {
    let baseline = learn(&baseline.done(), rules);
    checks(&judge(&trial.done(), &baseline, rules))
}

/// A charge for each order, each with an id and a time of its own.
fn charges(orders: &[&str], first_id: u64) -> Tape {
    let mut tape = job();
    for (id, order) in (first_id..).zip(orders) {
        let time = (1_800_000_000 + id / 100).to_string();
        let fields = [("order", *order), ("id", &id.to_string()), ("at", &time)];
        tape.send("POST /x", id).assumed(&fields);
    }
    tape
}

#[test]
fn a_retry_with_a_new_id_and_time_is_a_duplicate_even_within_the_baselines_total() {
    let baselines = || [10, 20].map(|id| charges(&["1", "2", "3"], id).succeed());
    let found = |orders: &[&str]| violations(baselines(), charges(orders, 99).exit(1));
    assert_eq!(
        found(&["1", "1"])[0].message,
        "\"POST /x\" happened 2 times with the same body but for its times and ids; the limit is 1"
    );
    assert_eq!(found(&["1", "2"]), []);
    assert_eq!(found(&["7", "7"]).len(), 1);
}

#[test]
fn requests_that_differ_only_in_generated_fields_are_held_to_the_baselines_number() {
    let baselines = || [10, 20].map(|id| charges(&["1", "1"], id).succeed());
    let found = |orders: &[&str]| violations(baselines(), charges(orders, 30).exit(0));
    assert_eq!(found(&["1", "1"]), []);
    assert_eq!(found(&["1", "1", "1"]).len(), 1);
}

#[test]
fn only_dates_with_a_time_and_recent_epoch_numbers_are_times() {
    let dates = ["2026-12-30T04:11:44Z", "2026-12-30 04:11:44.5+00"];
    let numbers = ["1798603904", "1798603904.25", "1798603904000"];
    for time in dates.into_iter().chain(numbers) {
        assert!(is_a_time(time), "{time}");
    }
    for other in "2026-12-30,42,4242424242,17986039040,,é798603904".split(',') {
        assert!(!is_a_time(other), "{other}");
    }
}

fn puts(targets: usize) -> Tape {
    let mut tape = job();
    for content in 0..targets as u64 {
        let target = Counting::Target(Assumption {
            content,
            ..Assumption::default()
        });
        tape.call("PUT /a/{id}").counted("PUT /a/{id}", target);
    }
    tape
}

#[test]
fn more_targets_than_in_the_baseline_are_too_many_and_fewer_are_not_done() {
    let found = |targets, code| broken(puts(2).exit(0), puts(targets).exit(code), &rules());
    assert_eq!(found(3, 0), [AtMostOnce]);
    assert_eq!(found(1, 0), [NoFalseSuccess]);
    assert_eq!(found(1, 1), []);
}

#[test]
fn a_missing_put_does_not_excuse_calling_a_charge_failed() {
    let fails = |usual: &mut Tape, it: &mut Tape| broken(usual.exit(0), it.exit(7), &seven_fails());
    let charged = fails(puts(1).cause("charge"), job().cause("charge"));
    assert_eq!(charged, [NoFalseFailure]);
    assert_eq!(fails(puts(1).cause("charge"), &mut puts(1)), []);
    assert_eq!(fails(&mut puts(1), &mut puts(1)), [NoFalseFailure]);
}

/// Order 7 was paid twice long ago, and order 8 is marked paid.
fn after_old_orders(claims: &[(&str, Claim)], effects: &[(&str, u32)]) -> Tape {
    let mut tape = Tape::new();
    tape.observe(&[("8", Claim::Done)], &[("7", 2)]);
    tape.job().exit(0).observe(claims, effects);
    tape
}

#[test]
fn what_was_there_before_the_jobs_is_not_theirs_unless_they_do_it_again() {
    let claims = [("7", Claim::Done), ("8", Claim::Done)];
    let sound = || after_old_orders(&claims, &[("7", 2), ("42", 1)]);
    let ordered = Rules {
        before: vec![["7".into(), "42".into()]],
        atomic: vec![vec!["7".into(), "42".into()]],
        ..rules()
    };
    assert_eq!(broken(&mut sound(), &mut sound(), &ordered), []);
    let mut again = after_old_orders(&claims, &[("7", 3), ("42", 1)]);
    assert_eq!(broken(&mut sound(), &mut again, &rules()), [AtMostOnce]);
    let unpaid = &mut after_old_orders(&[("9", Claim::Done)], &[("42", 1)]);
    assert_eq!(broken(&mut sound(), unpaid, &rules()), [NoFalseSuccess]);
}

#[test]
fn effects_that_one_baseline_leaves_for_the_next_are_an_error() {
    let run = |before| {
        let mut tape = Tape::new();
        tape.rows(&[("x", before)]).job().exit(0);
        tape.rows(&[("x", before + 1)]).done()
    };
    let problem = Baseline::learn([run(0), run(1)], &rules()).unwrap_err();
    assert!(problem.message.contains("before their jobs started"));
}

#[test]
fn no_hint_offers_a_line_that_would_also_hide_another_effect() {
    let hints = |baseline: &mut Tape, trial: &mut Tape| {
        let found = violations([baseline.done(), baseline.done()], trial);
        found[0].hints.join("\n")
    };
    let limit = |times| {
        let rows = [("a", 2), ("b", times)];
        hints(job().exit(0).rows(&rows), job().exit(0).rows(&rows))
    };
    assert!(limit(2).contains("limit = 2") && !limit(1).contains("limit"));

    let calls = |operations: &[&str]| {
        let mut tape = job();
        for operation in operations {
            tape.call(operation).assumed(&[("a", "b")]);
        }
        tape.exit(0);
        tape
    };
    for (other, is_offered) in [
        ("POST /b/{id}", true),
        ("POST /a/{id} pay", false),
        ("POST /a/pay", false),
    ] {
        let said = hints(
            &mut calls(&["POST /a/{id}", other]),
            &mut calls(&["POST /a/{id}", "POST /a/{id}", other]),
        );
        assert_eq!(said.contains("--harmless"), is_offered, "{other}: {said}");
    }
    let mut repeated = charges(&["1", "2", "2"], 0);
    assert!(!hints(charges(&["1", "2"], 0).exit(0), repeated.exit(0)).contains("harmless"));
}

#[test]
fn a_write_that_is_neither_an_effect_nor_harmless_is_listed() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        tape.cause("x").call("PUT /a").call("GET /b");
        tape.call("PUT /log").succeed()
    };
    let mut settings = settings(1, &[FaultKind::DropIdle]);
    settings.rules.harmless = vec![("api".into(), "put /log".into())];
    assert_eq!(run(program, &settings).unjudged, ["api PUT /a"]);
}

#[test]
fn a_run_at_depth_0_with_no_fault_in_a_case_is_an_error() {
    let problem = run(blind_retry, &settings(0, &[])).problem.unwrap();
    assert!(problem.message.contains("no fault would be tried"));
}

#[test]
fn an_action_that_fails_is_not_held_and_one_that_always_does_is_an_error() {
    let search = |works_at: &'static str, shard: Option<&str>| {
        let program = |plan: &Plan| {
            let mut tape = Tape::under(plan);
            if plan.faults().any(|fault| fault.at.operation != works_at) {
                tape.add(Event::ActionFailed {
                    action: "vanish".into(),
                    complaint: "it failed".into(),
                });
            }
            tape.job().cause("a").cause("b").cause("c").succeed()
        };
        let mut settings = settings(1, &[FaultKind::Action("vanish".into())]);
        settings.shard = shard.map(|shard| shard.parse().unwrap());
        run(program, &settings)
    };
    let sometimes = search("POST /b", None);
    assert_eq!(sometimes.verdict(), Verdict::Holds);
    assert_eq!(sometimes.count(TrialVerdict::Unreached), 2);
    assert_eq!(search("", None).verdict(), Verdict::Error);
    for works_at in ["POST /a", "POST /b", "POST /c", ""] {
        let mut merged = search(works_at, Some("1/3"));
        merged.absorb(search(works_at, Some("2/3")));
        merged.absorb(search(works_at, Some("3/3")));
        let whole = search(works_at, None);
        assert_eq!(merged.verdict(), whole.verdict(), "{works_at}");
    }
}

#[test]
fn a_plan_may_name_operations_by_their_first_words_and_counts_all_that_begin_so() {
    let program = |plan: &Plan| {
        let mut tape = job_under(plan);
        while tape.call("POST /graphql query order").fault().is_some() {}
        tape.call("POST /graphql mutation charge")
            .effect("charge")
            .succeed()
    };
    let tried = |text| texts(&run(program, &pinning(text)));
    assert_eq!(
        tried("drop-idle at api POST /graphql #2"),
        ["drop-idle at api POST /graphql mutation charge #1"]
    );
    assert_eq!(
        tried("503 at api POST /graphql #1; drop-idle at api post /graphql #3"),
        [
            "503 at api POST /graphql query order #1; drop-idle at api POST /graphql mutation \
             charge #1"
        ]
    );
}

#[test]
fn an_abort_that_the_server_never_raised_is_not_held() {
    let verdict = |succeeds| {
        let program = |plan: &Plan| {
            job_under(plan)
                .on(&SQL)
                .cause("x")
                .answer("", succeeds)
                .succeed()
        };
        run(program, &settings(1, &[FaultKind::Abort])).trials[1].verdict
    };
    assert_eq!(verdict(true), TrialVerdict::Unreached);
    assert_eq!(verdict(false), TrialVerdict::Held);
}

#[test]
fn a_harmless_operation_covers_its_family_only_on_a_link_that_has_the_family() {
    let unjudged = |link| {
        let program = |plan: &Plan| job_under(plan).on(link).cause("x").call("DECR n").succeed();
        let mut settings = settings(1, &[FaultKind::DropIdle]);
        settings.rules.harmless = vec![("api".into(), "incr n".into())];
        run(program, &settings).unjudged.join(", ")
    };
    assert_eq!([&REDIS, &SQL].map(unjudged), ["", "api DECR n"]);
}

#[test]
fn a_field_that_describes_one_try_is_left_out_whatever_it_is_nested_in() {
    for name in ["Retry-Count", "meta.nonce", "_"] {
        assert_eq!(Field::lasting(name, b"1"), None, "{name}");
    }
    for name in ["nonce.order", "amount", ""] {
        assert_eq!(Field::lasting(name, b"1"), Some(Field::new(name, b"1")));
    }
}
