use std::time::Duration;

use atmostonce_sim::{Case, Exit, Route, Stub};
use scenarios::simulated::client;
use subject_lifecycle::{
    Attempt, Context, Ending, Failed, Hook, Host, Plugin, Report, Retry, webhook::Webhook,
};
use tokio::time::sleep;

use crate::{World, act, acts, sim};

/// The incident: a finalize hook asked for another attempt for ever.
#[test]
fn endless_retries_end_with_the_budget() {
    let again =
        Route::new("POST /finalize").reply(200, r#"{"retry": {"instruction": "do better"}}"#);
    let other_hooks = ["POST /attempted", "POST /ended", "POST /cleanup"]
        .map(|hook| Route::new(hook).reply(404, ""));
    sim("endless-retries")
        .stub(
            "agent",
            Stub::new().effect("POST /attempts", "attempt {body.attempt}"),
        )
        .stub(
            "critic",
            other_hooks
                .into_iter()
                .fold(Stub::new().route(again), Stub::route),
        )
        .job("host", |world| async move {
            let agent = Webhook::new(client(&world), "http://agent").unwrap();
            let host = Host::new().plugin(
                "critic",
                Webhook::new(client(&world), "http://critic").unwrap(),
            );
            let report = host
                .run("run-1", |attempt| agent.attempt(attempt))
                .await
                .unwrap();
            world.state().expect(
                "attempts beyond the budget",
                report.attempts.saturating_sub(2),
                0,
            );
            if matches!(
                report.ending,
                Ending::Finished { .. } | Ending::Exhausted { .. }
            ) {
                world
                    .state()
                    .claim_done(&format!("attempt {}", report.attempts));
            }
            Exit::done()
        })
        .case(
            Case::new("one retry")
                .effect("attempt 2", 1)
                .effect("attempt 3", 0),
        )
        .check();
}

/// Has each first output reviewed, and is never satisfied.
struct Critic(World);

impl Plugin for Critic {
    fn finalize(&self, _context: Context, output: String) -> Hook<Option<Retry>> {
        let world = self.0.clone();
        Box::pin(async move {
            if output.ends_with(" 1") {
                act(world, "review", &output).await?;
            }
            Ok(Some(Retry {
                instruction: "again".into(),
                key: Some("style".into()),
                max: None,
            }))
        })
    }
}

async fn run(host: &Host, id: &str, label: &str, seconds: u64) -> Report {
    let agent = |Attempt { number, .. }| async move {
        sleep(Duration::from_secs(seconds)).await;
        if number < 10 {
            Ok(format!("{label} {number}"))
        } else {
            Err(Failed)
        }
    };
    host.run(id, agent).await.unwrap()
}

#[test]
fn each_run_has_its_own_budget_which_ends_with_it() {
    sim("budgets")
        .stub("review", acts())
        .job("host", |world| async move {
            let host = Host::new().plugin("critic", Critic(world.clone()));
            // The first short run ends while the long one is in its retry. The second then takes
            // its id.
            let short = async {
                [
                    run(&host, "a", "first", 2).await,
                    run(&host, "a", "second", 2).await,
                ]
            };
            let ([first, second], long) = tokio::join!(short, run(&host, "b", "long", 3));
            for report in [first, second, long] {
                world.state().expect(
                    "attempts",
                    report.attempts,
                    if report.problems.is_empty() { 2 } else { 1 },
                );
            }
            Exit::done()
        })
        .check();
}
