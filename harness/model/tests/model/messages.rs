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
