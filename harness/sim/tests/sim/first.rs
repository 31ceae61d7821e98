use atmostonce_sim::{HttpClient, Sim, Stub};
use hyper::Request;

async fn checkout(api: HttpClient, order: u32) -> Result<(), &'static str> {
    for _ in 0..3 {
        let charge = Request::post("/v1/charges").header("Idempotency-Key", order);
        let reply = api
            .send(charge.body(format!(r#"{{"order": {order}}}"#)).unwrap())
            .await;
        if reply.is_ok_and(|reply| reply.status().is_success()) {
            return Ok(());
        }
    }
    Err("not known to be charged")
}

#[test]
fn a_lost_reply_never_charges_twice() {
    Sim::new("checkout")
        .stub(
            "api",
            Stub::new().effect("POST /v1/charges", "charge {body.order}"),
        )
        .job("checkout", |host| async move {
            checkout(host.http_client("api"), 42).await.into()
        })
        .depth(2)
        .check();
}
