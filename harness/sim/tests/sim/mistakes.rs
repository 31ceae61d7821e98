//! A description that is wrong, or proves nothing, never passes.

use atmostonce_sim::{Access, Case, Exit, Plan, Route, Sim, Stub, Verdict};

use crate::{charge_once, provider};

fn sound() -> Sim {
    Sim::new("sound")
        .stub("api", provider())
        .job("job", charge_once)
}

#[test]
fn each_mistake_is_an_error_that_names_it() {
    let with_stub = |stub| Sim::new("stub").stub("api", stub).job("job", charge_once);
    let table = [
        (Sim::new("empty"), "has no job"),
        (
            sound().job("job", charge_once),
            "more than one job or service is named `job`",
        ),
        (sound().job("my job", charge_once), "\"my job\" cannot name"),
        (sound().after("jbo"), "`jbo`, which is not a job"),
        (sound().after("job"), "would never start"),
        (
            Sim::new("early").rerun().job("job", charge_once),
            "call it right after `job`",
        ),
        (sound().faults(&["drop-replay"]), "drop-reply"),
        (sound().skip("at-most-twice"), "is not a check"),
        (sound().action("crash", async |()| {}), "is a fault already"),
        (
            sound().case(Case::new("vague").fault("crash")),
            "is not `KIND at POINT`",
        ),
        (sound().depth(0), "nothing would be tried"),
        (sound().seeds([]), "nothing would be tried"),
        (sound().seeds(0..), "at most 1048576 seeds"),
        (
            with_stub(Stub::new().effect("/v1/charges", "charge")),
            "is not a method and a path",
        ),
        (
            with_stub(Stub::new().effect("POST /v1/charges", "{body.order}")),
            "order",
        ),
        (
            with_stub(Stub::new().route(Route::new("GET /").reply(99, ""))),
            "not a final status",
        ),
        (
            Sim::new("typo")
                .stub("apu", provider())
                .job("job", charge_once),
            "`api`, which is no stub or service",
        ),
        (
            Sim::new("idle").job("job", |_| async { Exit::done() }),
            "the baseline had no effect",
        ),
        (
            Sim::new("failing").job("job", |_| async { Exit::unknown("no luck") }),
            "no luck",
        ),
        (
            sound().service("brief", |_, _| async {}),
            "service `brief` ended by itself",
        ),
        (
            sound().effects(async |()| panic!("no such table")),
            "`effects` panicked: no such table",
        ),
        (
            Sim::with_state("setup", async || panic!("no database")).job("job", charge_once),
            "set-up panicked: no database",
        ),
        (
            sound().job("db", |host| async move {
                host.transaction("db", "boom", Access::Read, async {
                    assert_eq!(1, 2, "a broken transaction")
                })
                .await
                .into()
            }),
            "the transaction `boom` panicked",
        ),
    ];
    for (sim, expected) in table {
        let outcome = sim.run();
        assert!(
            outcome.verdict() == Verdict::Error && outcome.to_string().contains(expected),
            "{expected}: {outcome}"
        );
    }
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
