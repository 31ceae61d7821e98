use std::time::Duration;

use atmostonce_model::*;
use proptest::prelude::*;

use crate::links::*;
use crate::toy::*;

fn point() -> impl Strategy<Value = Point> {
    let word = prop_oneof![
        "[A-Z]{2,6}",
        "/[a-z{}é/]{1,8}",
        Just("for".into()),
        Just("until".into()),
        Just("at".into()),
        Just("5s".into())
    ];
    (
        prop::option::of("[a-z]{1,5}"),
        "[a-z-]{1,5}",
        prop::collection::vec(word, 1..4),
        1..200_u32,
    )
        .prop_map(|(process, link, words, occurrence)| Point {
            process,
            link,
            operation: words.join(" "),
            occurrence,
        })
}

fn fault() -> impl Strategy<Value = Fault> {
    let others = [FaultKind::Status(429), FaultKind::Action("vanish".into())];
    let kinds: Vec<FaultKind> = FaultKind::all().chain(others).collect();
    (
        prop::sample::select(kinds),
        point(),
        prop::option::of(point()),
        prop::option::of(1..10_000_000_u64),
    )
        .prop_map(|(kind, at, until, length)| Fault {
            until: until.filter(|_| kind.describe().takes_until),
            lasting: length
                .map(Duration::from_millis)
                .filter(|_| kind.describe().length != Length::Instant),
            kind,
            at,
        })
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 1000, ..crate::seeded() })]

    #[test]
    fn a_fault_reads_back_as_it_was_written(fault in fault()) {
        prop_assert_eq!(fault.to_string().parse(), Ok(fault.clone()));
        if !fault.at.operation.contains("until") {
            prop_assert_eq!(Fault::parse(&fault.to_string(), &["vanish".into()]), Ok(fault));
        }
    }

    #[test]
    fn any_text_is_a_fault_or_an_error(
        text in "(late|503| at | until | for |#|1|0|s|:|é| ){0,12}"
    ) {
        if let Ok(fault) = Fault::parse(&text, &[]) {
            prop_assert!(fault.at.occurrence > 0 && !fault.at.operation.is_empty());
        }
    }
}

#[test]
fn faults_as_people_write_them_mean_the_clean_ones() {
    let baseline = learn(&blind_retry(&plan("")), &rules());
    for (written, meant) in [
        (
            "Drop_Reply  at api post /charge",
            "drop-reply at api POST /charge #1",
        ),
        (
            "drop reply at job: api POST /charge # 2",
            "drop-reply at api POST /charge #2",
        ),
        (
            "503 at api get /other for 10 s",
            "503 at api GET /other #1 for 10s",
        ),
        (
            "late at api POST /charge until api post /charge #2",
            "late at api POST /charge #1 until api POST /charge #2",
        ),
    ] {
        let written = Plan::from_iter([Fault::parse(written, &[]).unwrap()]);
        assert_eq!(baseline.resolve(&written).unwrap().to_string(), meant);
    }
}

#[test]
fn a_fault_that_means_nothing_says_why() {
    for (written, why) in [
        ("drop-replay at api POST /x", "did you mean `drop-reply`?"),
        ("zzz at api GET /", "choices are drop-request, drop-reply"),
        ("99 at api POST /x", "is not a fault"),
        ("drop-reply", "is not `KIND at POINT`"),
        ("drop-reply at api", "needs a link and an operation"),
        ("drop-reply at api POST /x #0", "count from 1"),
        ("crash at api POST /x #1 for 1s", "has no length"),
        ("outage at api POST /x #1 for ever", "is not a duration"),
        ("outage at api POST /x #1 for 11years", "is too long"),
        ("crash at api POST /x #1 until api GET /x #1", "only `late`"),
    ] {
        let error = Fault::parse(written, &[]).unwrap_err().0;
        assert!(error.contains(why), "{written}: {error}");
    }
}

#[test]
fn a_point_needs_its_process_only_when_two_could_be_meant() {
    let mut tape = Tape::new();
    tape.named().start("a", Role::Job).cause("x").call("GET /y");
    tape.exit(0).start("b", Role::Job).call("GET /y");
    let baseline = learn(&tape.succeed(), &Rules::default());
    let resolved = baseline.resolve(&plan("crash at api POST /x")).unwrap();
    assert_eq!(resolved.to_string(), "crash at a:api POST /x #1");
    let error = |text| baseline.resolve(&plan(text)).unwrap_err().0;
    let ambiguous = "say whose point is meant: `a:api GET /y #1` or `b:api GET /y #1`";
    assert_eq!(error("crash at api GET /y"), ambiguous);
    let unsuited = "`late` does not apply at b:api GET /y #1";
    assert_eq!(error("late at b:api GET /y"), unsuited);
}

#[test]
fn shards_count_from_one() {
    assert_eq!(" 2 / 4".parse::<Shard>().unwrap().to_string(), "2/4");
    for text in ["0/4", "5/4", "1/0", "1"] {
        assert!(text.parse::<Shard>().is_err(), "{text}");
    }
}

#[test]
fn words_of_the_syntax_may_be_part_of_an_operations_name() {
    for (point, operation) in [
        ("script point wait until ready", "point wait until ready"),
        ("script point ask for help", "point ask for help"),
        ("script point #1 for all #2", "point #1 for all"),
        ("api GET /x#top", "GET /x#top"),
    ] {
        let fault = Fault::parse(&format!("crash at {point}"), &[]).unwrap();
        assert_eq!(fault.at.operation, operation);
    }
}

#[test]
fn a_point_that_the_baseline_lacks_is_spelt_as_its_link_would() {
    for (link, written, meant) in [
        (&SQL, "api update orders", "api UPDATE orders #1"),
        (&SQL, "api connect", "api connect #1"),
        (&FILES, "api write out", "api write out #1"),
        (&HTTP, "other:api POST /x", "other:api POST /x #1"),
    ] {
        let baseline = learn(&job().on(link).cause("x").succeed(), &rules());
        let resolved = baseline.resolve(&plan(&format!("crash at {written}")));
        assert_eq!(resolved.unwrap().to_string(), format!("crash at {meant}"));
    }
}
