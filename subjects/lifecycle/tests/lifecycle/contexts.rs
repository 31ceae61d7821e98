use subject_lifecycle::{Attempt, ContextError, Host};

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
