use std::time::Duration;

use subject_lifecycle::{AlreadyRunning, Attempt, Context, Ending, Hook, Host, Plugin, Retry};
use tokio::time::{sleep, timeout};

use crate::agent;

/// Asks for another attempt after every output, with the key that it derives from that output.
struct Critic(fn(&str) -> Option<String>, Option<u32>);

impl Plugin for Critic {
    fn finalize(&self, _context: Context, output: String) -> Hook<Option<Retry>> {
        let retry = Retry {
            instruction: "again".into(),
            key: self.0(&output),
            max: self.1,
        };
        Box::pin(async { Ok(Some(retry)) })
    }
}

async fn attempts(host: &Host) -> u32 {
    let report = host.run("run", agent).await.unwrap();
    assert_eq!(
        report.ending,
        Ending::Exhausted {
            output: report.attempts.to_string()
        }
    );
    report.attempts
}

async fn slow_agent(attempt: Attempt) -> Result<String, subject_lifecycle::Failed> {
    sleep(Duration::from_secs(2)).await;
    agent(attempt).await
}

#[tokio::test]
async fn a_key_gets_the_retries_that_it_names_or_one() {
    for (max, expected) in [(None, 2), (Some(0), 1), (Some(3), 4)] {
        assert_eq!(
            attempts(&Host::new().plugin("critic", Critic(|_| None, max))).await,
            expected,
            "{max:?}"
        );
    }
}

#[tokio::test]
async fn each_key_and_each_plugin_has_its_own_budget() {
    let two_keys = Critic(|output| Some((output == "1").to_string()), None);
    assert_eq!(attempts(&Host::new().plugin("critic", two_keys)).await, 3);
    let two_plugins = Host::new()
        .plugin("a", Critic(|_| None, None))
        .plugin("b", Critic(|_| None, None));
    assert_eq!(attempts(&two_plugins).await, 3);
}

#[tokio::test]
async fn neither_a_huge_maximum_nor_a_new_key_each_time_keeps_a_run_going() {
    assert_eq!(
        attempts(&Host::new().plugin("critic", Critic(|_| None, Some(u32::MAX)))).await,
        9
    );
    assert_eq!(
        attempts(&Host::new().plugin("critic", Critic(|output| Some(output.into()), None))).await,
        9
    );
}

#[tokio::test(start_paused = true)]
async fn a_dropped_run_leaves_no_budget_and_no_context_behind() {
    let host = Host::new().plugin("critic", Critic(|_| None, None));
    timeout(Duration::from_secs(3), host.run("run", slow_agent))
        .await
        .unwrap_err();
    assert_eq!(host.open_runs(), [""; 0]);
    assert_eq!(attempts(&host).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_second_run_with_an_open_id_is_refused_and_does_not_disturb_the_first() {
    let host = Host::new().plugin("critic", Critic(|_| None, None));
    let second = async {
        sleep(Duration::from_secs(3)).await;
        host.run("run", agent).await
    };
    let (first, second) = tokio::join!(host.run("run", slow_agent), second);
    assert_eq!((first.unwrap().attempts, second), (2, Err(AlreadyRunning)));
}
