use super::*;
use crate::ProcessFault;
use crate::protocols::http::{Body, Reply};

fn charge() -> String {
    post("/a", "", "order=42")
}

fn remnants(bench: &Bench) -> Vec<bool> {
    bench.visits(|visit| visit.remnant)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn each_fault_shows_the_caller_and_the_provider_what_it_should() {
    let cut = format!("{}{CLOSED}", EMPTY_OK.trim_end_matches('}'));
    let idle = format!("{EMPTY_OK}{CLOSED}");
    let garbled = EMPTY_OK.replace("2\r\n\r\n{}", "16\r\n\r\n{\"garbled");
    let cases = [
        ("drop-request", CLOSED, 0, None),
        ("drop-reply", CLOSED, 1, None),
        ("reset", CLOSED, 1, None),
        ("cut-reply", &cut, 1, None),
        ("drop-idle", &idle, 1, None),
        ("429", "HTTP/1.1 429 Too Many Requests", 0, None),
        ("503-after", "HTTP/1.1 503 Service Unavailable", 1, None),
        ("garble-reply", &garbled, 1, None),
        ("stall-request", "", 0, None),
        ("stall-reply", "", 1, None),
        ("delay", "", 1, None),
        ("late", CLOSED, 0, None),
        ("outage", CLOSED, 0, None),
        ("outage-after", CLOSED, 1, None),
        ("duplicate", EMPTY_OK, 2, None),
        ("crash", CLOSED, 0, Some(ProcessFault::Crash)),
        ("crash-after", CLOSED, 1, Some(ProcessFault::Crash)),
        ("crash-one", CLOSED, 0, Some(ProcessFault::CrashOne)),
        ("cancel", EMPTY_OK, 1, Some(ProcessFault::Cancel)),
        ("cancel-after", EMPTY_OK, 1, Some(ProcessFault::Cancel)),
        ("overlap", EMPTY_OK, 1, Some(ProcessFault::Overlap)),
        ("pause", EMPTY_OK, 1, Some(ProcessFault::Pause(None))),
        (
            "vanish",
            EMPTY_OK,
            1,
            Some(ProcessFault::Action("vanish".into())),
        ),
    ];
    for (kind, start, effects, fault) in cases {
        let bench = Bench::stub(&format!("{kind} at api POST /a #1"));
        let heard = bench.ask(&charge()).await;
        assert!(
            heard.starts_with(start) && heard.is_empty() == start.is_empty(),
            "{kind}: {heard:?}"
        );
        assert_eq!(heard.ends_with(CLOSED), start.ends_with(CLOSED), "{kind}");
        assert_eq!(
            (bench.effects().len(), bench.control.process_faults.take()),
            (effects, Vec::from_iter(fault)),
            "{kind}"
        );
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_stall_ends_with_a_close_and_a_delay_with_the_reply() {
    for (fault, length, end) in [("stall-reply", STALL, CLOSED), ("delay", STALL, EMPTY_OK)] {
        for (suffix, length) in [("", length), (" for 5s", Duration::from_secs(5))] {
            let bench = Bench::stub(&format!("{fault} at api POST /a #1{suffix}"));
            let mut client = bench.send(&charge()).await;
            sleep(length - Duration::from_secs(1)).await;
            assert_eq!(client.hear().await, "");
            sleep(Duration::from_secs(1)).await;
            assert_eq!(client.hear().await, end);
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn tries_in_an_outage_are_not_points_and_repeats_of_a_lasting_status_are() {
    let bench = Bench::stub("outage at api POST /a #1; 503 at api POST /a #2 for 10s");
    assert_eq!(
        [
            bench.ask(&charge()).await,
            bench.ask("GET /b HTTP/1.1\r\n\r\n").await
        ],
        [CLOSED; 2]
    );
    sleep(STALL).await;
    for _ in 0..2 {
        assert_eq!(bench.status(&charge()).await, 503);
    }
    assert_eq!(bench.ask("GET /b HTTP/1.1\r\n\r\n").await, EMPTY_OK);
    sleep(Duration::from_secs(10)).await;
    assert_eq!(bench.ask(&charge()).await, EMPTY_OK);
    assert_eq!((bench.points().len(), bench.effects().len()), (5, 1));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_late_request_lands_at_the_end_at_its_point_or_for_a_caller_that_polls() {
    for (until, misses) in [("", 99), (" until api GET /a #3", 2)] {
        let lookup = Route {
            lookup: "a".parse().ok(),
            ..route("GET /a", "")
        };
        let bench = Bench::stub(&format!("late at api POST /a #1{until}"))
            .with(routes([route("POST /a", "a"), lookup]));
        assert_eq!(bench.ask(&charge()).await, CLOSED);
        for _ in 0..misses {
            assert_eq!(bench.status("GET /a HTTP/1.1\r\n\r\n").await, 404);
        }
        assert_eq!(bench.ask("GET /a HTTP/1.1\r\n\r\n").await, EMPTY_OK);
    }
    let bench = Bench::stub("late at api POST /a #1");
    bench.ask(&charge()).await;
    bench.injector.land_late_requests().await;
    assert_eq!(bench.effects().len(), 1);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_a_part_of_a_faulted_write_is_a_remnant() {
    let bench = Bench::stub("drop-request at api POST /a #1");
    for (path, body) in [
        ("/a", "order=42"),
        ("/b", ""),
        ("/a", "other"),
        ("/a", "=42"),
        ("/a", ""),
        ("/a", "order=42"),
        ("/a", ""),
    ] {
        bench.ask(&post(path, "", body)).await;
    }
    assert_eq!(
        remnants(&bench),
        [false, false, false, true, true, false, false]
    );
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_form_that_is_built_again_around_a_spent_file_is_a_remnant() {
    let bench = Bench::stub("drop-request at api POST /a #1");
    for (boundary, file) in [
        ("first", "contents"),
        ("second", "other"),
        ("third", ""),
        ("fourth", "contents"),
    ] {
        bench.ask(&upload("", boundary, file)).await;
    }
    assert_eq!(remnants(&bench), [false, false, true, false]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_rest_of_a_resumable_upload_is_not_a_remnant() {
    let bench = Bench::stub("drop-reply at api POST /a #1");
    for (range, body) in [("0-3/4", "abcd"), ("*/4", ""), ("2-3/4", "cd")] {
        bench
            .ask(&post(
                "/a",
                &format!("Content-Range: bytes {range}\r\n"),
                body,
            ))
            .await;
    }
    assert_eq!(remnants(&bench), [false; 3]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_repeat_that_promises_its_body_and_never_sends_it_all_is_a_remnant() {
    for length in [1, 2 << 20] {
        let bench = Bench::stub("drop-request at api POST /a #1");
        let request = post("/a", "", &("x".repeat(length) + "=42"));
        bench.ask(&request).await;
        let mut client = bench.send(request.trim_end_matches("=42")).await;
        sleep(STALL).await;
        assert_eq!(client.hear().await, CLOSED);
        assert!(remnants(&bench) == [false, true] && bench.effects().is_empty());
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_stubs_stream_is_cut_in_its_last_message_whether_it_is_text_or_a_file() {
    let events = "data: 1\n\ndata: 2\n\ndata: [DONE]\n\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, events).unwrap();
    for body in [Body::Text(events.into()), Body::File(file.path().into())] {
        let headers = vec![("Content-Type".into(), "text/event-stream".into())];
        let stream = Route {
            replies: vec![Reply {
                status: 200,
                headers,
                body,
            }],
            ..route("POST /a", "")
        };
        let heard = Bench::stub("cut-reply at api POST /a #1")
            .with(routes([stream]))
            .ask(&charge())
            .await;
        assert!(
            heard.ends_with(&format!("data: 2\n\ndata: {CLOSED}")),
            "{heard}"
        );
    }
}
