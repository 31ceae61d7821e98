//! Calls over TLS.

use serde_json::json;

use crate::{Desk, PAID, Run, mcp, provider::Provider, tls::Authority};

#[test]
fn a_call_goes_over_tls_only_to_a_trusted_certificate_with_the_right_name() {
    let authority = Authority::new();
    let stranger = Authority::new();
    let tool = mcp::server(json!({"result": {"content": []}}), mcp::streamed, 200);
    for (provider, kind) in [
        (Provider::answering(PAID), ["--method", "POST"]),
        (tool, ["--tool", "pay"]),
    ] {
        let desk = Desk::new();
        let port = authority.front(provider.url.rsplit(':').next().unwrap().parse().unwrap());
        let call = |host: &str, trusted: &Authority| {
            let mut command = desk.command(&["call", "a", &format!("https://{host}:{port}/")]);
            Run::of(
                command
                    .args(kind)
                    .env("SSL_CERT_FILE", trusted.certificate())
                    .env_remove("SSL_CERT_DIR"),
            )
        };
        for refused in [call("localhost", &stranger), call("127.0.0.1", &authority)] {
            assert!(
                refused.exit == 7 && refused.stderr.contains("untrusted"),
                "{}",
                refused.stderr
            );
        }
        assert_eq!(provider.requests.try_iter().count(), 0);
        let trusted = call("localhost", &authority);
        assert_eq!(
            (trusted.exit, trusted.stderr.as_str()),
            (0, "ledger: done\n")
        );
    }
}
