//! TLS from the client to the broker and the model, and from the broker to the publisher.

use axum::Router;
use axum::body::Bytes;
use subject_broker::{Certificate, serve_tls};
use tokio::net::TcpListener;

use crate::rig::Rig;

const TLS: [&str; 4] = ["--tls-cert", "own.pem", "--tls-key", "own.key"];
const TURN: [&str; 7] = [
    "turn",
    "w",
    "t",
    "-c",
    "printf x >>marker; printf out",
    "--patience",
    "1h",
];

/// Has two certificates for the loopback address, and trusts the one that is called `own`.
async fn with_certificates() -> Rig {
    let mut rig = Rig::with_broker_at(String::new()).await;
    rig.script(
        "for name in own other; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
         -nodes -days 2 -subj /CN=$name -addext subjectAltName=IP:127.0.0.1 -addext \
         basicConstraints=critical,CA:FALSE -keyout $name.key -out $name.pem; done",
    )
    .await;
    rig.launcher = vec!["env", "-u", "SSL_CERT_DIR", "SSL_CERT_FILE=own.pem"];
    rig
}

async fn model(rig: &Rig, name: &str) -> String {
    let [chain, key] = ["pem", "key"].map(|kind| rig.root.path().join(name).with_extension(kind));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let router = Router::new().fallback(async |_: Bytes| "a private reply");
    tokio::spawn(serve_tls(
        listener,
        router,
        Certificate::load(&chain, &key).unwrap(),
    ));
    url
}

#[tokio::test]
async fn a_whole_turn_runs_over_tls_and_an_untrusted_model_costs_it_nothing() {
    let mut rig = with_certificates().await;
    rig.start_broker(&TLS).await;
    assert!(rig.url.starts_with("https://"));
    let turn = [&TURN[..], &TLS].concat();
    rig.model_url = model(&rig, "other").await;
    assert!(
        rig.errors_of(&turn, 2)
            .await
            .contains("the model: TLS failed")
    );
    rig.model_url = model(&rig, "own").await;
    assert_eq!(rig.output_of(&turn).await, "a private reply");
    assert_eq!(
        rig.output_of(&["read", "w", "t", "1", "stdout"]).await,
        "out"
    );
    assert_eq!(rig.read("marker"), "x");
}

#[tokio::test]
async fn an_untrusted_broker_gets_no_command_and_an_untrusted_publisher_no_output() {
    let untrusted = ["--tls-cert", "other.pem", "--tls-key", "other.key"];
    let mut rig = with_certificates().await;
    rig.start_broker(&untrusted).await;
    assert!(rig.errors_of(&TURN, 2).await.contains("TLS failed"));
    assert_eq!(rig.count("executions").await, 0);
    rig.kill_broker().await;
    rig.start_broker(&TLS).await;
    assert!(
        rig.errors_of(&[&TURN[..], &untrusted].concat(), 3)
            .await
            .contains("TLS failed")
    );
    assert_eq!(rig.count("chunks").await, 0);
}

#[tokio::test]
async fn a_certificate_that_cannot_be_used_is_named() {
    let rig = with_certificates().await;
    for (chain, key, why) in [
        ("missing", "own.key", "cannot read \"missing\""),
        ("own.pem", "own.pem", "cannot read a key"),
        ("own.pem", "other.key", "is no certificate for the key"),
    ] {
        let serve = [
            "serve",
            ".",
            "--listen",
            "127.0.0.1:0",
            "--tls-cert",
            chain,
            "--tls-key",
            key,
        ];
        assert!(rig.errors_of(&serve, 2).await.contains(why), "{why}");
    }
}
