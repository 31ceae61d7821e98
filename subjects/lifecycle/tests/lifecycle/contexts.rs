use subject_lifecycle::{Attempt, ContextError, Ending, Host};

#[tokio::test]
async fn a_context_is_bounded_and_a_replaced_value_counts_once() {
    let agent = |Attempt { context, .. }| async move {
        let large = "x".repeat(600 * 1024);
        assert_eq!(context.set("a", &large), Ok(()));
        assert_eq!(context.set("a", &large), Ok(()));
        assert_eq!(context.set("b", &large), Err(ContextError::Full));
        Ok(String::new())
    };
    assert_eq!(Host::new().run("run", agent).await.unwrap().attempts, 1);
}

#[tokio::test]
async fn keys_and_values_together_fill_a_context_at_exactly_1_mib() {
    let agent = |Attempt { context, .. }| async move {
        context
            .set(
                "first",
                &"x".repeat((1 << 20) - "first".len() - "last".len() - "fits".len()),
            )
            .unwrap();
        assert_eq!(context.set("last", "fits"), Ok(()));
        assert_eq!(context.set("last", "fits!"), Err(ContextError::Full));
        Ok(context.values().unwrap()["last"].clone())
    };
    assert_eq!(
        Host::new().run("run", agent).await.unwrap().ending,
        Ending::Finished {
            output: "fits".into()
        }
    );
}

#[tokio::test]
async fn a_run_is_listed_as_open_while_it_goes_on() {
    let host = Host::new();
    let report = host
        .run("run-1", |_| async { Ok(host.open_runs().concat()) })
        .await
        .unwrap();
    assert_eq!(
        (report.ending, host.open_runs().len()),
        (
            Ending::Finished {
                output: "run-1".into()
            },
            0
        )
    );
}
