//! A search on several threads.

use std::collections::HashSet;
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use atmostonce_sim::{Outcome, Sim, on_all_cores};

use crate::{charge_once, charge_until_it_works, found, paying};

fn summary(outcome: &Outcome) -> (Vec<String>, Vec<String>) {
    let trials = outcome.trials().map(|trial| format!("{trial:?}"));
    (trials.collect(), found(outcome))
}

#[test]
fn the_outcome_is_the_same_at_any_number_of_threads() {
    let whole = || paying().job("job", charge_until_it_works).depth(2);
    let searches: [&(dyn Fn() -> Sim + Sync); 3] = [&whole, &|| whole().fail_fast(), &|| {
        whole().random(40).seeds([3, 4])
    }];
    for describe in searches {
        let alone = summary(&describe().run());
        assert!(!alone.1.is_empty());
        for threads in [1, 2, 5] {
            let outcome = on_all_cores(describe).threads(threads).run();
            assert_eq!(summary(&outcome), alone, "on {threads} threads");
        }
    }
}

#[test]
fn trials_run_side_by_side_in_simulations_of_their_own() {
    let test = thread::current().id();
    let both = Barrier::new(2);
    let threads = Arc::new(Mutex::new(HashSet::new()));
    let describe = || {
        let home = thread::current().id();
        if home != test {
            both.wait();
        }
        let threads = threads.clone();
        paying().job("job", move |host| {
            assert_eq!(thread::current().id(), home);
            threads.lock().unwrap().insert(home);
            charge_once(host)
        })
    };
    on_all_cores(describe).threads(2).check();
    assert_eq!(threads.lock().unwrap().len(), 3);
}

#[test]
#[should_panic = "no second database"]
fn a_panic_in_another_threads_description_fails_the_test() {
    let test = thread::current().id();
    let describe = || {
        assert!(thread::current().id() == test, "no second database");
        paying().job("job", charge_once)
    };
    on_all_cores(describe).threads(2).check();
}
