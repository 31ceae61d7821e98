//! What each fault looks like from the caller's side, and from the provider's.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::rc::Rc;

use atmostonce_sim::{Exit, Host, Route, Sim, Stub};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::{CHARGE, MS, SECOND, at_charge, charge, paying, provider, record};

/// Speaks HTTP by hand, so that no client library tidies up what happened.
async fn hear(host: &Host) -> String {
    let mut stream = host.connect("api").await.unwrap();
    let request = b"POST /v1/charges HTTP/1.1\r\nContent-Length: 0\r\n\r\n";
    stream.write_all(request).await.unwrap();
    let mut bytes = Vec::new();
    let end = match timeout(60 * SECOND, stream.read_to_end(&mut bytes)).await {
        Err(_) => "open",
        Ok(Ok(_)) => "closed",
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionReset => "reset",
        Ok(Err(error)) => panic!("{error}"),
    };
    let text = String::from_utf8(bytes).unwrap();
    match text.split_once("\r\n\r\n") {
        Some((head, body)) => format!("{} {body:.8}, {end}", &head[9..12]),
        None => format!("nothing, {end}"),
    }
}

#[test]
fn every_fault_of_an_http_link_does_what_its_name_says() {
    let table = [
        ("drop-request", "nothing, closed", 0),
        ("drop-reply", "nothing, closed", 1),
        ("cut-reply", "200 1234, closed", 1),
        ("drop-idle", "200 12345678, closed", 1),
        ("503", "503 {\"error\", open", 0),
        ("503-after", "503 {\"error\", open", 1),
        ("429", "429 {\"error\", open", 0),
        ("stall-request", "nothing, open", 0),
        ("stall-reply", "nothing, open", 1),
        ("late", "nothing, closed", 1),
        ("outage", "nothing, closed", 0),
        ("outage-after", "nothing, closed", 1),
        ("duplicate", "200 12345678, open", 2),
        ("reset", "nothing, reset", 1),
        ("garble-reply", "200 {\"garble, open", 1),
        ("delay", "nothing, open", 1),
        ("crash", "", 0),
        ("crash-one", "", 0),
        ("crash-after", "", 1),
        ("cancel", "", 0),
        ("cancel-after", "", 1),
    ];
    for (kind, heard, effects) in table {
        let said = Rc::new(RefCell::new(String::new()));
        let kept = said.clone();
        let route = Route::new("POST /v1/charges")
            .effect("charge")
            .reply(200, "12345678");
        let sim = Sim::new("faults")
            .stub("api", Stub::new().route(route))
            .job("job", move |host| {
                let said = kept.clone();
                async move {
                    said.replace(hear(&host).await);
                    ().into()
                }
            });
        let happened = record(&sim, &[&at_charge(kind)]).count("charge");
        assert_eq!(*said.borrow(), heard, "{kind}");
        assert_eq!(happened, effects, "{kind}");
    }
}

#[test]
fn a_fault_with_a_length_lasts_that_long() {
    let sim = paying().job("job", |host| async move {
        while charge(&host).await.is_err() {
            tokio::time::sleep(100 * MS).await;
        }
        Exit::done()
    });
    for kind in ["outage", "503", "stall-request", "delay"] {
        let trial = record(&sim, &[&format!("{kind} at {CHARGE} #1 for 10s")]);
        let expected = 10 * SECOND..10 * SECOND + 200 * MS;
        assert!(expected.contains(&trial.elapsed()), "{kind}: {trial:?}");
        assert_eq!(trial.count("charge"), 1);
    }
}

#[test]
fn a_late_request_lands_after_the_job_or_just_before_a_named_point() {
    let stub = provider().route(Route::new("GET /v1/charges").lookup("charge"));
    let sim = Sim::new("late")
        .stub("api", stub)
        .job("job", |host| async move {
            let _ = charge(&host).await;
            host.http_client("api").get("/v1/charges").await.into()
        });
    let look_up = |fault: String| {
        let trial = record(&sim, &[&fault]);
        assert_eq!(trial.count("charge"), 1);
        let mut events = trial.events().iter();
        let answer = events.find_map(|event| event.strip_prefix("api GET /v1/charges #1, "));
        answer.unwrap().to_owned()
    };
    assert_eq!(look_up(at_charge("late")), "404");
    let until = at_charge("late") + " until api GET /v1/charges #1";
    assert_eq!(look_up(until), "200");
}
