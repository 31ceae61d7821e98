//! A description that is wrong, or proves nothing, never passes.

use atmostonce_sim::{Access, Case, Exit, Plan, Route, Sim, Stub, Verdict};

use crate::{charge_once, paying, provider};

fn sound() -> Sim {
    paying().job("job", charge_once)
}

#[track_caller]
fn assert_error(sim: Sim, expected: &str) {
    let outcome = sim.run();
    assert_eq!(outcome.verdict(), Verdict::Error, "{outcome}");
    assert!(outcome.to_string().contains(expected), "{outcome}");
}

#[test]
fn each_mistake_in_a_description_is_an_error_that_names_it() {
    assert_error(Sim::new("empty"), "has no job");
    let twice = sound().job("job", charge_once);
    assert_error(twice, "more than one job or service is named `job`");
    assert_error(sound().job("my job", charge_once), "\"my job\" cannot name");
    assert_error(sound().after("jbo"), "`jbo`, which is not a job");
    assert_error(sound().after("job"), "would never start");
    let early = Sim::new("early").rerun().job("job", charge_once);
    assert_error(early, "call it right after `job`");
    assert_error(sound().faults(&["drop-replay"]), "drop-reply");
    assert_error(sound().skip("at-most-twice"), "is not a check");
    assert_error(sound().action("crash", async |()| {}), "is a fault already");
    let vague = Case::new("vague").fault("crash");
    assert_error(sound().case(vague), "is not `KIND at POINT`");
    assert_error(sound().depth(0), "nothing would be tried");
    assert_error(sound().seeds([]), "nothing would be tried");
    assert_error(sound().seeds(0..), "at most 1048576 seeds");
}

#[test]
fn each_mistake_in_a_stub_is_an_error_that_names_it() {
    let sim = |name, stub| Sim::new("stub").stub(name, stub).job("job", charge_once);
    let stub = Stub::new().effect("/v1/charges", "charge");
    assert_error(sim("api", stub), "is not a method and a path");
    let stub = Stub::new().effect("POST /v1/charges", "{body.order}");
    assert_error(sim("api", stub), "order");
    let stub = Stub::new().route(Route::new("GET /").reply(99, ""));
    assert_error(sim("api", stub), "not a final status");
    assert_error(sim("apu", provider()), "`api`, which is no stub or service");
}

#[test]
fn a_baseline_that_proves_nothing_is_an_error_that_says_why() {
    let idle = Sim::new("idle").job("job", |_| async { Exit::done() });
    assert_error(idle, "the baseline had no effect");
    let failing = Sim::new("failing").job("job", |_| async { Exit::unknown("no luck") });
    assert_error(failing, "no luck");
    let brief = sound().service("brief", |_, _| async {});
    assert_error(brief, "service `brief` ended by itself");
    let unread = sound().effects(async |()| panic!("no such table"));
    assert_error(unread, "`effects` panicked: no such table");
    let unset = Sim::with_state("setup", async || panic!("no database"));
    assert_error(
        unset.job("job", charge_once),
        "set-up panicked: no database",
    );
    let broken = sound().job("db", |host| async move {
        let work = async { assert_eq!(1, 2, "a broken transaction") };
        host.transaction("db", "boom", Access::Read, work)
            .await
            .into()
    });
    assert_error(broken, "the transaction `boom` panicked");
}

#[test]
fn a_fault_that_never_fires_does_not_hold() {
    let plan = Plan::new(["crash at api POST /v1/charges #2"]);
    assert_eq!(sound().run_plan(&plan).verdict(), Verdict::Inconclusive);
    assert!(sound().record(&plan).unwrap_err().contains("never fired"));
}

#[tokio::test]
async fn an_async_test_is_told_to_be_a_plain_one() {
    assert!(sound().run().to_string().contains("from a plain #[test]"));
}
