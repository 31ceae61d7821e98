//! What a violation says, and how it tells the user to correct an assumption.

use atmostonce_model::*;

use crate::toy::*;

/// The message and the hints of the one violation in `tape`.
fn said(baseline: &mut Tape, tape: &mut Tape, rules: Rules) -> Vec<String> {
    let baseline = learn(&baseline.done(), &rules);
    let trial = judge(&tape.done(), &baseline, &rules);
    let [violation] = &trial.violations[..] else {
        panic!("{trial:#?}")
    };
    [vec![violation.message.clone()], violation.hints.clone()].concat()
}

fn of_a_charge(tape: &mut Tape) -> Vec<String> {
    said(job().cause("charge").exit(0), tape, seven_fails())
}

#[test]
fn a_double_charge_says_what_became_of_the_idempotency_key() {
    for (keys, hint) in [
        ([None, None], "The requests carried no idempotency key."),
        (
            [Some(1), Some(1)],
            "The requests carried the same idempotency key, but this route does not honour it.",
        ),
        (
            [Some(1), Some(2)],
            "The requests did not carry the same idempotency key.",
        ),
    ] {
        let mut tape = job_under(&plan("drop-reply at api POST /charge #1"));
        for key in keys {
            tape.cause("charge").last_visit().key = key;
        }
        let message = "\"charge\" happened 2 times; the limit is 1";
        assert_eq!(of_a_charge(&mut tape), [message, hint]);
    }
}

#[test]
fn an_effect_that_was_only_assumed_comes_with_the_way_to_call_it_harmless() {
    let mut tape = job_under(&plan("drop-reply at api POST /x #2"));
    let said = said(posts(&[1]).exit(0), tape.posts(&[1, 1]), rules());
    assert_eq!(said[0], "\"POST /x\" happened 2 times; the limit is 1");
    assert!(said[2].contains("--harmless \"POST /x\""), "{said:?}");
}

#[test]
fn an_excess_with_no_fault_comes_with_the_limit_that_would_allow_it() {
    let counting = Counting::Named {
        limit: 1,
        route: Some("POST /x".into()),
    };
    let mut routed = job();
    routed.call("POST /x").counted("x", counting.clone());
    let hint = &of_a_charge(routed.counted("x", counting))[1];
    assert_eq!(hint, "If that is meant, put `limit = 2` under its route.");
    let hint = &of_a_charge(job().rows(&[("row", 3)]))[1];
    assert_eq!(hint, "If that is meant, put `limit = 3` under [effects].");
}

#[test]
fn a_false_claim_names_its_effect_and_how_it_was_made() {
    assert_eq!(
        of_a_charge(job().exit(0)),
        ["\"charge\" was claimed done (by the exit code), but it had not happened"]
    );
    assert_eq!(
        of_a_charge(job().cause("charge").exit(7))[0],
        "\"charge\" was claimed failed (by exit 7), but it happened"
    );
    assert_eq!(
        said(posts(&[1, 2]).exit(0), posts(&[1]).exit(0), rules()),
        ["\"POST /x\" was claimed done (by the exit code), but it had happened 1 time, not 2"]
    );
}

#[test]
fn a_torn_group_says_which_of_its_effects_is_missing() {
    let rules = rules().with(|it| it.atomic = vec![vec!["a".into(), "b".into()]]);
    let mut both = job();
    both.cause("a").cause("b").exit(0);
    let said = said(&mut both, job().cause("a").exit(1), rules);
    assert_eq!(said, ["\"a\" happened, but \"b\" did not"]);
}

#[test]
fn a_missing_effect_of_a_service_that_was_killed_comes_with_the_advice_to_linger() {
    let has_advice = |by_service: bool, cause| {
        let mut baseline = job();
        if by_service {
            baseline.start("relay", Role::Service);
        }
        baseline.cause("x").process = "job".into();
        let mut tape = job();
        tape.exit(0)
            .start("relay", Role::Service)
            .end_as(Role::Service, Exit::Signal(9), cause);
        said(baseline.exit(0), &mut tape, rules())
            .concat()
            .contains("set `linger`")
    };
    assert!(has_advice(true, Cause::Crashed));
    assert!(!has_advice(true, Cause::Itself) && !has_advice(false, Cause::Crashed));
}

#[test]
fn a_name_that_a_shell_would_change_is_offered_in_single_quotes() {
    let calls = |times| {
        let mut tape = job();
        (0..times).for_each(|_| _ = tape.call("POST /$x").assumed(&[]));
        tape
    };
    let said = said(calls(1).exit(0), &mut calls(2), rules());
    assert!(
        said.concat().contains("--harmless 'POST /$x'\n"),
        "{said:?}"
    );
}

#[test]
fn a_hang_and_a_timeout_of_the_users_say_how_long_they_took() {
    let second = std::time::Duration::from_secs(1);
    let hang = "`job` hangs: it was still waiting 1s after the last fault had ended";
    assert_eq!(of_a_charge(job().end(0, Cause::Hung(second))), [hang]);
    let overrun = "the trial was still running at its timeout of 1s";
    assert_eq!(of_a_charge(job().time_out(1, true)), [overrun]);
}

#[test]
fn a_limit_is_offered_only_for_an_effect_that_has_one_whatever_other_routes_do() {
    assert!(
        !said(posts(&[1]).exit(0), posts(&[1, 1]).exit(0), rules())
            .concat()
            .contains("`limit")
    );
    let mut beside_a_post = posts(&[1]);
    let hint = &of_a_charge(beside_a_post.rows(&[("row", 2)]))[1];
    assert_eq!(hint, "If that is meant, put `limit = 2` under [effects].");
}

#[test]
fn an_action_that_failed_leaves_a_note() {
    let failed = Event::ActionFailed {
        action: "a".into(),
        complaint: "`a` exited 1".into(),
    };
    let baseline = learn(&job().cause("x").succeed(), &rules());
    assert_eq!(
        judge(&job().add(failed).done(), &baseline, &rules()).notes,
        ["In some trials, `a` exited 1"]
    );
}
