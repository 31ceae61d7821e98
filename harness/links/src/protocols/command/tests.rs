use tokio::io::AsyncWriteExt;
use tokio::task::LocalSet;

use super::arguments::Arguments;
use crate::core::bench::{Bench, read};
use crate::program::message::{Channel, Ending, Order, Status, Wiring};
use crate::program::testing::{GoBetween, keys};

fn bench(lines: &str, plan: &str) -> Bench {
    Bench::new("command", &keys("bin/ship", lines), plan)
}

async fn run(bench: &Bench, words: &str) -> Ending {
    GoBetween::start(bench, words).await.ending().await
}

#[test]
fn a_run_is_named_for_its_program_and_its_first_plain_word() {
    for (program, words, name) in [
        ("git", "-C repo -c a.b=c commit -m release", "git commit"),
        ("kubectl", "-n prod apply -f x.yaml", "kubectl apply"),
        ("ship", "--force deploy web", "ship deploy"),
        ("ship", "--token swordfish deploy", "ship deploy"),
        ("rails", "db:migrate", "rails db:migrate"),
        ("notify", "4711 ch_1 a@b.test /tmp/x out.txt", "notify"),
    ] {
        let words = &Vec::from_iter(words.split(' ').map(str::to_owned));
        assert_eq!(Arguments { program, words }.name(), name);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stub_acts_before_a_dropped_reply_and_not_before_a_dropped_request() {
    let test = async {
        let plan = "drop-request at link ship deploy #1; drop-reply at link ship deploy #2";
        let bench = bench("harmless = ['ship status']", plan);
        for (words, code, effects) in [
            ("deploy web", 255, 0),
            ("deploy web", 255, 1),
            ("status", 0, 1),
            ("deploy web --idempotency-key k", 0, 2),
            ("deploy web --idempotency-key=k", 0, 2),
        ] {
            assert_eq!(run(&bench, words).await.status, Status::Code(code));
            assert_eq!(bench.effect_names().len(), effects, "{words}");
        }
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test(start_paused = true)]
async fn routes_read_operands_options_and_input() {
    let test = async {
        let routes = r#"
            [[route]]
            request = "ship deploy {app}"
            effect = "{path.app} to {query.env} at {body.version}"
            reply = { json = { app = "{path.app}" }, exit = 3 }
            [[route]]
            request = "ship status {app}"
            lookup = "{path.app} to prod at 7"
            reply = { text = "{path.app} is up" }
        "#;
        let bench = bench(routes, "");
        assert_eq!(run(&bench, "status web").await.status, Status::Code(1));
        let mut deploy = GoBetween::start(&bench, "deploy web --env prod").await;
        assert_eq!(deploy.order().await, Order::Open(Channel::FromCaller));
        // It is left open, as Node leaves it.
        let input = deploy.channels.get_mut(&Channel::FromCaller).unwrap();
        input
            .write_all(br#"{"author": "a release job", "version": 7}"#)
            .await
            .unwrap();
        let ending = deploy.ending().await;
        assert_eq!(ending.stdout, "{\"app\":\"web\"}\n");
        assert_eq!(ending.status, Status::Code(3));
        assert_eq!(bench.effect_names(), ["web to prod at 7"]);
        assert_eq!(run(&bench, "status web").await.stdout, "web is up");
        assert_eq!(bench.visits()[1].point.operation, "ship deploy {app}");
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test(start_paused = true)]
async fn a_real_run_has_its_routes_effect_only_if_it_exits_0() {
    let test = async {
        let keys = "run = true\nroute = [{ request = 'ship deploy', effect = '{body}' }]";
        let bench = bench(keys, "");
        for (words, code) in [("deploy a", 2), ("deploy b", 0), ("other", 0)] {
            let mut real = GoBetween::start(&bench, words).await;
            assert_eq!(real.order().await, Order::Run(Wiring::Direct));
            real.report_exit(code, false).await;
            assert_eq!(real.ending().await, Ending::of(Status::Code(code)));
        }
        assert_eq!(bench.effect_names(), ["deploy b"]);
    };
    LocalSet::new().run_until(test).await;
}

#[tokio::test(start_paused = true)]
async fn a_nested_run_gets_its_routes_reply_or_else_runs_with_no_point() {
    let test = async {
        let lines = "run = true\nroute = [{ request = 'ship publish', reply = { text = 'ok' } }]";
        let spec = read("command", &keys("ship", lines)).ok().unwrap();
        assert!(spec.program.unwrap().is_partly_stubbed);
        let bench = bench(lines, "");
        let mut real = GoBetween::start_as(&bench, "build", true).await;
        assert_eq!(real.order().await, Order::Run(Wiring::Direct));
        real.report_exit(3, false).await;
        assert_eq!(real.ending().await, Ending::of(Status::Code(3)));
        let mut stubbed = GoBetween::start_as(&bench, "publish", true).await;
        assert_eq!(stubbed.ending().await.stdout, "ok");
        assert_eq!(bench.points(), "ship publish #1");
    };
    LocalSet::new().run_until(test).await;
}

#[test]
fn a_route_that_could_not_work_is_refused() {
    for (route, why) in [
        ("request = 'deploy'", "as in \"ship deploy\""),
        ("request = 'ship --force'", "an option is not matched"),
        ("request = 'ship', effect = '{path.a}'", "needs a `{a}`"),
        ("request = 'ship', effect = '{header.a}'", "no headers"),
        ("request = 'ship', limit = 2", "needs an `effect`"),
        ("request = 'ship', reply = { text = '', json = 1 }", "one"),
    ] {
        let keys = keys("ship", &format!("route = [{{ {route} }}]"));
        let message = read("command", &keys).err().unwrap().message;
        assert!(message.contains(why), "{message}");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_real_run_whose_reply_is_dropped_may_print_any_amount_and_its_caller_is_told_of_the_fault()
 {
    let bench = bench("run = true", "drop-reply at link ship deploy #1");
    let mut real = GoBetween::start(&bench, "deploy").await;
    assert_eq!(real.order().await, Order::Run(Wiring::Muted));
    assert_eq!(real.order().await, Order::Open(Channel::FromProgram));
    let output = real.channels.get_mut(&Channel::FromProgram).unwrap();
    output.write_all(&vec![b'x'; 2 << 20]).await.unwrap();
    real.report_exit(0, false).await;
    assert_eq!(
        real.ending().await.stderr,
        "atmostonce: an injected fault\n"
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_command_that_outlives_its_callers_cancel_acts() {
    let bench = bench("", "cancel at link ship deploy #1");
    assert_eq!(run(&bench, "deploy").await.status, Status::Code(0));
    assert_eq!(bench.effect_names().len(), 1);
}
