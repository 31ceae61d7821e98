//! Sampled plans, and their shrinking.

use atmostonce_sim::{Plan, Sim};
use proptest::prop_assert;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

use crate::{assert_finds, at_charge, charge_once, charge_until_it_works, paying};

/// Faults at its first points do no harm, so a sampled plan usually has more than it needs.
fn padded(retries: bool) -> Sim {
    let job = move |host: atmostonce_sim::Host| async move {
        for step in ["a", "b"] {
            let _ = host.point(step).await;
        }
        if retries {
            charge_until_it_works(host).await
        } else {
            charge_once(host).await
        }
    };
    paying()
        .job("job", job)
        .faults(&["drop-request", "drop-reply"])
        .depth(4)
}

fn property(sim: &Sim, seed: u64) -> Result<(), TestError<Plan>> {
    let config = Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    };
    TestRunner::new(config).run(&sim.plans(), |plan| {
        let outcome = sim.run_plan(&plan);
        prop_assert!(outcome.holds(), "{outcome}");
        Ok(())
    })
}

#[test]
fn proptest_shrinks_a_failing_plan_to_its_one_fault_and_the_seed_zero() {
    for seed in 0..10 {
        let Err(TestError::Fail(_, plan)) = property(&padded(true), seed) else {
            panic!("seed {seed} found nothing")
        };
        assert_eq!(plan, Plan::new([at_charge("drop-reply")]));
    }
}

#[test]
fn proptest_finds_nothing_in_a_sound_program() {
    property(&padded(false), 0).unwrap();
}

#[test]
fn proptest_does_not_pass_a_simulation_in_which_no_fault_applies() {
    let Err(TestError::Abort(why)) = property(&padded(true).faults(&["abort"]), 0) else {
        panic!("it did not abort")
    };
    assert!(why.message().contains("no chosen fault applies"), "{why}");
}

#[test]
fn a_random_search_shrinks_what_it_finds() {
    let sim = padded(true).random(30);
    assert_finds(&sim, "at-most-once", &at_charge("drop-reply"));
}
