//! `race`: the orders in which two runs can take turns.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use atmostonce_sim::{Access, Exit, Host, Plan, Sim, Verdict};
use tokio::time::sleep;

use crate::{SECOND, found};

type Log = Arc<Mutex<String>>;

/// One transaction, which adds its name to the log and returns what was there.
async fn step(host: &Host<Log>, name: char) -> String {
    let log = host.state().clone();
    let work = async move {
        let mut log = log.lock().unwrap();
        let before = log.clone();
        log.push(name);
        before
    };
    let name = name.to_string();
    let done = host.transaction("db", &name, Access::Write, work).await;
    done.unwrap_or_default()
}

async fn steps(host: Host<Log>, names: &str) -> Exit {
    for name in names.chars() {
        step(&host, name).await;
    }
    Exit::done()
}

fn logging() -> Sim<Log> {
    Sim::with_state("race", async || Log::default())
        .effects(async |_| vec![])
        .job("seed", async |host| host.effect("seed").await.into())
        .faults(&["race"])
}

/// The logs of the trials that had a race.
fn orders(sim: Sim<Log>) -> String {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let logs = seen.clone();
    let sim = sim.verify(async move |log, trial| {
        let log = log.lock().unwrap().clone();
        (logs.lock().unwrap()).extend((!trial.faults().is_empty()).then_some(log));
        Ok(())
    });
    let outcome = sim.strict().run();
    assert!(outcome.holds(), "{outcome}");
    let seen = seen.lock().unwrap();
    Vec::from_iter(seen.iter().cloned()).join(" ")
}

#[test]
fn two_jobs_of_two_steps_run_in_all_six_orders() {
    let sim = logging().job("one", |host| steps(host, "ab")).after("seed");
    let sim = sim.job("two", |host| steps(host, "xy")).after("seed");
    assert_eq!(orders(sim), "abxy axby axyb xaby xayb xyab");
}

#[test]
fn a_job_with_no_rival_races_its_own_copy() {
    let sim = logging().job("one", |host| steps(host, "abc"));
    let orders = orders(sim.after("seed").overlap());
    assert_eq!(orders, "aabbcc aabcbc ababcc abacbc abcabc");
}

#[test]
fn a_point_that_only_the_first_to_run_reaches_is_raced_too() {
    let sim = logging().job("one", |host| steps(host, "a")).after("seed");
    let sim = sim.job("two", async |host| {
        sleep(SECOND).await;
        let is_first = step(&host, 'x').await.is_empty();
        steps(host, if is_first { "yz" } else { "" }).await
    });
    let outcome = sim.after("seed").run();
    let plan = ["race at two:db z #1"];
    let trial = outcome.trials().find(|it| it.plan.faults() == plan);
    assert_eq!(trial.map(|trial| trial.verdict), Some(Verdict::Holds));
}

#[test]
fn a_job_that_waits_for_its_rival_is_not_starved() {
    let sim = logging().job("one", async |host| {
        while !host.state().lock().unwrap().contains('x') {
            sleep(SECOND).await;
        }
        steps(host, "a").await
    });
    let sim = sim.after("seed").job("two", |host| steps(host, "xy"));
    assert_eq!(orders(sim.after("seed")), "xay xya");
}

/// Each job looks for the other's mark, and then leaves its own. The refund acts if there is a
/// charge, and the charge gives up if the order was cancelled.
#[test]
fn a_refund_that_races_a_charge_is_found_by_race_and_not_by_overlap() {
    let sim = logging().job("charge", async |host| {
        let seen = step(&host, '?').await;
        let may_charge = !seen.contains(['X', '?']);
        steps(host, if may_charge { "C" } else { "" }).await
    });
    let sim = sim.after("seed").overlap().job("cancel", async |host| {
        sleep(60 * SECOND).await;
        let seen = step(&host, 'X').await;
        let must_refund = seen.contains('C') && !seen.contains('X');
        steps(host, if must_refund { "R" } else { "" }).await
    });
    let sim = sim.after("seed").overlap().verify(async |log, _| {
        let log = log.lock().unwrap();
        let is_owed = log.contains('C') && !log.contains('R');
        if is_owed {
            Err("charged and cancelled".into())
        } else {
            Ok(())
        }
    });
    sim.clone().faults(&["overlap"]).check();
    let outcome = sim.run();
    assert_eq!(found(&outcome).len(), 1, "{outcome}");
    let plan = ["race at charge:db C #1"];
    let trial = outcome.trials().find(|it| it.plan.faults() == plan);
    assert_eq!(trial.unwrap().violations, ["custom"]);
}

#[test]
fn an_order_in_which_a_job_has_less_to_do_is_no_false_success() {
    let sim = logging().job("one", |host| steps(host, "a")).after("seed");
    let sim = sim.job("two", async |host| {
        sleep(SECOND).await;
        if step(&host, 'x').await.is_empty() {
            return Exit::done();
        }
        host.effect("refund").await.into()
    });
    sim.after("seed").check();
}

#[test]
fn a_job_that_the_raced_one_comes_after_may_wait_for_a_rival() {
    let sim = logging().job("waits", async |host| {
        while !host.state().lock().unwrap().contains('x') {
            sleep(SECOND).await;
        }
        Exit::done()
    });
    let sim = sim.job("last", |host| steps(host, "a")).after("waits");
    assert_eq!(orders(sim.job("rival", |host| steps(host, "x"))), "xa");
}

#[test]
fn a_second_race_in_one_plan_is_refused() {
    let sim = logging().job("one", |host| steps(host, "ab"));
    let plan = Plan::new(["race at one:db a #1", "race at one:db b #1"]);
    assert!(
        sim.record(&plan)
            .unwrap_err()
            .contains("one `race` at most")
    );
}
