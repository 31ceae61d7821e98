use connection::AMQPMethod::{Open, OpenOk, StartOk};

use super::*;

fn start_ok(mechanism: &str, response: &[u8]) -> Vec<u8> {
    on_connection(StartOk(connection::StartOk {
        mechanism: mechanism.into(),
        response: response.into(),
        ..Default::default()
    }))
}

#[test]
fn any_login_leads_to_the_trials_virtual_host_and_its_password_is_hidden() {
    let open = |name: &str| {
        let virtual_host = name.into();
        on_connection(Open(connection::Open { virtual_host }))
    };
    for (mechanism, response) in [
        ("PLAIN", &b"\0shop\0s3cr3t-Xq9"[..]),
        ("AMQPLAIN", b"\x08PASSWORDS\0\0\0\x0as3cr3t-Xq9"),
    ] {
        let trial = play("", async |peers| {
            peers.client.say(&start_ok(mechanism, response)).await;
            peers
                .broker
                .hears(&start_ok("PLAIN", b"\0own\0own-password"))
                .await;
            peers.client.say(&open("production")).await;
            peers.broker.hears(&open("own")).await;
            let open_ok = on_connection(OpenOk(Default::default()));
            peers.broker_says(&open_ok).await;
        });
        assert_eq!(trial.injector.redactor().text("s3cr3t-Xq9"), "[redacted]");
    }
}

#[test]
fn a_client_of_amqp_1_or_of_streams_is_told_what_the_link_speaks() {
    for (header, name) in [
        (b"AMQP\x03\x01\0\0", "speaks AMQP 1.0"),
        (b"\0\0\0\xF0\0\x11\0\x01", "stream protocol"),
    ] {
        assert_eq!(super::super::login::recognise(header), crate::Match::Yes);
        let errors = run(async {
            let bench = Bench::new("amqp", "{}", "");
            let mut client = bench.dial(5672);
            client.say(header).await;
            client.hears_only_the_close().await;
            bench.errors()
        });
        assert!(errors.contains(name), "{errors}");
    }
}
