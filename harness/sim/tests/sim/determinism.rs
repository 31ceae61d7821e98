//! The same seed gives the same run, and a program that breaks that is told where.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use atmostonce_sim::{Exit, Plan, Sim, Verdict};
use axum::Router;
use axum::routing::post;
use tokio::time::{sleep, timeout};

use crate::{MS, charge, paying};

const TRIALS: u64 = 10_000;
const CHILD: &str = "ATMOSTONCE_TEST_PRINT_DIGESTS";
const KINDS: [&str; 7] = [
    "drop-reply",
    "cut-reply",
    "503-after",
    "stall-reply",
    "late",
    "crash-after",
    "cancel",
];

/// A charge races with another job's effects.
fn racing() -> Sim {
    paying()
        .job("biller", |host| async move {
            timeout(8 * MS, charge(&host)).await.into()
        })
        .job("mailer", |host| async move {
            sleep(2 * MS).await;
            host.effect("mail").await.into()
        })
}

/// The same, with a recovery, and a third job that charges through a service.
fn crowded() -> Sim {
    racing()
        .job("buyer", |host| async move {
            let shop = host.http_client("shop");
            timeout(20 * MS, shop.post("/orders", "{}")).await.into()
        })
        .rerun()
        .service("shop", |host, listener| {
            let order = post(move || async move { charge(&host).await });
            axum::serve(listener, Router::new().route("/orders", order))
        })
}

fn digests() -> Vec<String> {
    let racing = racing();
    let crowded = crowded();
    let digest = |seed: u64| {
        let (sim, point) = match seed % 40 {
            0 => (&crowded, "buyer:shop POST /orders"),
            1 => (&crowded, "shop:api POST /v1/charges"),
            _ => (&racing, "biller:api POST /v1/charges"),
        };
        let kind = KINDS[seed as usize % KINDS.len()];
        let plan = Plan::new([format!("{kind} at {point} #1")]).with_seed(seed);
        let mut hasher = DefaultHasher::new();
        sim.record(&plan).unwrap().hash(&mut hasher);
        format!("digest {:x}", hasher.finish())
    };
    (0..TRIALS).map(digest).collect()
}

#[test]
fn ten_thousand_seeded_trials_are_the_same_in_another_process() {
    if std::env::var_os(CHILD).is_some() {
        return println!("\n{}", digests().join("\n"));
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    let test = std::thread::current();
    command
        .args(["--exact", test.name().unwrap(), "--nocapture"])
        .env(CHILD, "1");
    let child = command.stdout(Stdio::piped()).spawn().unwrap();
    let ours = digests();
    let printed = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    let theirs: Vec<&str> = printed
        .lines()
        .filter(|line| line.starts_with("digest "))
        .collect();
    assert_eq!(theirs.len(), ours.len());
    for (seed, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        assert_eq!(ours, theirs, "seed {seed}");
    }
    let distinct = BTreeSet::from_iter(ours).len();
    assert!(distinct > 200, "the seeds hardly change anything");
}

fn unordered() -> Sim {
    Sim::new("order")
        .job("writer", async |host| host.effect("write").await.into())
        .job("reader", async |host| host.effect("read").await.into())
        .before("write", "read")
        .faults(&["cancel-after"])
}

#[test]
fn an_accept_is_needed_if_any_seed_needs_it() {
    let sim = unordered();
    let holds = |seed: &u64| sim.clone().seeds([*seed]).run().holds();
    let quiet = (0..20).find(holds).unwrap();
    let racy = (0..20).find(|seed| !holds(seed)).unwrap();
    let sim = sim.accept("in-order", "*", "a known race");
    let verdict = |seeds: [u64; 2]| sim.clone().seeds(seeds).run().verdict();
    assert_eq!(verdict([quiet, racy]), Verdict::Holds);
    assert_eq!(verdict([racy, quiet]), Verdict::Holds);
    assert_eq!(verdict([quiet, quiet]), Verdict::Fails);
}

#[test]
fn seeds_find_a_race_that_one_order_of_hosts_hides() {
    let sim = unordered();
    let first = |seed| {
        let trial = sim.record(&Plan::default().with_seed(seed));
        trial.unwrap().points()[0].clone()
    };
    assert_eq!((0..20).map(first).collect::<BTreeSet<_>>().len(), 2);
    let finding = sim.clone().seeds(0..20).run().findings().remove(0);
    assert_eq!(finding.check, "in-order");
    assert_eq!(first(finding.plan.seed()), "reader:script effect read #1");
}

#[cfg(tokio_unstable)]
#[test]
fn a_seed_settles_the_ties_of_select() {
    let sim = Sim::new("select").job("job", |host| async move {
        for _ in 0..32 {
            let name = tokio::select! { () = async {} => "left", () = async {} => "right" };
            host.point(name).await.unwrap();
        }
        Exit::done()
    });
    let run = |seed| sim.record(&Plan::default().with_seed(seed)).unwrap();
    assert!(run(1) == run(1) && run(1) != run(2));
}

#[test]
fn the_first_event_that_differs_is_named_and_in_strict_mode_is_an_error() {
    static TRIALS_SO_FAR: AtomicU32 = AtomicU32::new(0);
    let sim = Sim::new("leak")
        .faults(&["drop-request"])
        .job("job", |host| async move {
            let sent = host.effect("send").await;
            let parity = TRIALS_SO_FAR.fetch_add(1, Relaxed) as usize % 2;
            let _ = host.point(["even", "odd"][parity]).await;
            Exit::from(sent)
        });
    let strict = sim.clone().strict().run();
    let lenient = sim.run();
    assert_eq!(strict.verdict(), Verdict::Error, "{strict}");
    assert_ne!(lenient.verdict(), Verdict::Error, "{lenient}");
    let difference = "differ at event 4: first `script point even #1`, then `script point odd #1`";
    assert!(strict.to_string().contains(difference), "{strict}");
    let lenient = lenient.to_string();
    assert!(lenient.contains("differ at event 4"), "{lenient}");
}
