//! Effects that are inferred from what the baseline changed in a database.

use atmostonce_model::*;

use crate::toy::*;

/// Each row is a key, a name and an amount.
fn table(keys: Keys, rows: &[(u64, &str, f64)]) -> Vec<Collection> {
    let row = |(key, name, amount): &(u64, &str, f64)| Row {
        key: *key,
        likeness: name.len() as u64,
        fields: vec![Field::new("name", name.as_bytes())],
        numbers: vec![("amount".into(), *amount)],
    };
    vec![Collection {
        link: "db".into(),
        name: "t".into(),
        adding: Some("INSERT t".into()),
        moving: "UPDATE t".into(),
        keys,
        passing: false,
        size: rows.len(),
        rows: rows.iter().map(row).collect(),
    }]
}

/// A job that finds the first rows and leaves each of the others in turn.
fn trial(keys: Keys, readings: &[&[(u64, &str, f64)]], code: i32) -> Trace {
    let reading = |rows| Observation {
        contents: table(keys, rows),
        ..Observation::default()
    };
    let mut tape = Tape::new();
    tape.add(Event::Seeded(reading(readings[0])));
    tape.job().exit(code);
    for rows in &readings[1..] {
        tape.add(Event::Observed(reading(rows)));
    }
    tape.done()
}

/// Each violation, with its effect.
fn found(baseline: &Trace, trial: &Trace) -> String {
    let violations = judge(trial, &learn(baseline, &rules()), &rules()).violations;
    let named = |it: Violation| format!("{} {}", it.check, it.effect.unwrap());
    Vec::from_iter(violations.into_iter().map(named)).join(", ")
}

#[test]
fn a_row_that_is_added_twice_or_not_at_all_is_found_and_one_that_is_taken_back_is_not() {
    let old = (1, "old", 5.0);
    let ends =
        |readings: &[&[_]], code| trial(Keys::Generated, &[&[&[old][..]], readings].concat(), code);
    let baseline = ends(&[&[old, (2, "a", 5.0), (3, "b", 5.0)]], 0);
    let after = |readings: &[&[_]], code| found(&baseline, &ends(readings, code));
    let twice = "at-most-once INSERT t";
    assert_eq!(after(&[&[old, (7, "a", 5.0), (8, "b", 5.0)]], 0), "");
    assert_eq!(after(&[&[old, (2, "a", 5.0), (3, "a", 5.0)]], 1), twice);
    let too_many = [old, (2, "a", 5.0), (3, "b", 5.0), (4, "c", 5.0)];
    assert_eq!(after(&[&too_many[..2]], 0), "no-false-success INSERT t");
    assert_eq!(after(&[&too_many], 0), twice);
    assert_eq!(after(&[&too_many, &too_many[..3]], 0), "");
}

#[test]
fn a_transfer_that_moves_its_numbers_twice_is_found_with_or_without_a_key() {
    for keys in [Keys::Natural, Keys::None] {
        let rows = |by: f64| [(1, "a", 9.1 - by), (2, "b", by)];
        let moved = |by, code| trial(keys, &[&rows(0.0), &rows(by)], code);
        let after = |by, code| found(&moved(0.3, 0), &moved(by, code));
        assert_eq!(after(0.3 + 0.3, 1), "at-most-once UPDATE t amount");
        assert_eq!(after(0.4, 0), "at-most-once UPDATE t amount");
        assert_eq!(after(0.1, 0), "no-false-success UPDATE t amount");
        for cut_short in [0.0, 0.1, 0.3, 0.4] {
            assert_eq!(after(cut_short, 1), "", "{cut_short}");
        }
    }
}

#[test]
fn an_upsert_that_adds_its_amount_twice_is_found() {
    for keys in [Keys::Natural, Keys::Generated, Keys::None] {
        let ends = |key, amount| trial(keys, &[&[], &[(key, "a", amount)]], 0);
        let baseline = ends(7, 10.0);
        assert_eq!(found(&baseline, &ends(8, 20.0)), "at-most-once INSERT t");
        assert_eq!(found(&baseline, &ends(7, 11.0)), "");
    }
}

#[test]
fn what_the_baselines_changed_differently_or_is_harmless_is_no_effect() {
    let before = [(1, "a", 0.0)];
    let moved = |by| trial(Keys::Natural, &[&before, &[(1, "a", by), (2, "b", 0.0)]], 0);
    let effects = |second, rules: &Rules| {
        let baseline = Baseline::learn([1.0, second].map(moved), rules).unwrap();
        Vec::from_iter(baseline.effects().keys().cloned())
    };
    assert_eq!(effects(1.0, &rules()), ["INSERT t", "UPDATE t amount"]);
    assert_eq!(effects(2.0, &rules()), ["INSERT t"]);
    let rules = rules().with(|it| it.harmless = vec![("db".into(), "UPDATE t".into())]);
    assert_eq!(effects(1.0, &rules), ["INSERT t"]);
}

#[test]
fn trials_read_only_the_tables_that_have_effects() {
    let mut baseline = trial(Keys::Natural, &[&[], &[(1, "a", 0.0)]], 0);
    if let Some(Event::Observed(reading)) = baseline.events.last_mut() {
        let log = Collection {
            name: "log".into(),
            passing: true,
            ..reading.contents[0].clone()
        };
        reading.contents.push(log);
    }
    let places = learn(&baseline, &rules()).inferred_places();
    assert_eq!(places, [("db".into(), "t".into())].into());
}

/// A job moves one amount, and in a trial is struck at the first of these calls and fails.
fn struck(fault: &str, calls: &[(&str, u64)], by: f64, code: i32) -> Trace {
    let reading = |amount| Observation {
        contents: table(Keys::Natural, &[(1, "a", amount)]),
        ..Observation::default()
    };
    let mut tape = Tape::under(&plan(fault));
    tape.add(Event::Seeded(reading(0.0))).job();
    for (operation, content) in calls {
        tape.send(operation, *content);
    }
    tape.exit(code).add(Event::Observed(reading(by))).done()
}

#[test]
fn twice_the_usual_move_is_no_repeat_if_the_job_failed_and_nothing_could_have_been_sent_again() {
    let baseline = struck("", &[], 1.0, 0);
    let is_repeat = |faults: &str, after: &[(&str, u64)]| {
        let calls = [&[("PUT /a", 1)], after].concat();
        !found(&baseline, &struck(faults, &calls, 2.0, 1)).is_empty()
    };
    let crash = "crash at api PUT /a #1";
    assert!(!is_repeat(crash, &[("GET /b", 2)]));
    assert!(is_repeat(crash, &[("PUT /b", 2)]));
    assert!(is_repeat(crash, &[("GET /b", 1)]));
    assert!(is_repeat(
        &format!("{crash}; 503 at api GET /b #1"),
        &[("GET /b", 2)]
    ));
    assert!(is_repeat("duplicate at api PUT /a #1", &[]));
}

#[test]
fn a_transfer_is_not_done_while_one_of_its_moves_is_missing() {
    let moved = |to| {
        trial(
            Keys::Natural,
            &[
                &[(1, "a", 1.0), (2, "b", 0.0)],
                &[(1, "a", 0.0), (2, "b", to)],
            ],
            0,
        )
    };
    assert_eq!(
        found(&moved(1.0), &moved(0.0)),
        "no-false-success UPDATE t amount"
    );
}

#[test]
fn a_write_is_unjudged_unless_its_change_was_seen_or_is_queried_or_it_only_commits() {
    const INSERTING: Capabilities = Capabilities {
        inserts: &["INSERT"],
        ..crate::links::SQL
    };
    let program = |plan: &Plan| {
        let mut tape = Tape::under(plan);
        tape.trace = trial(Keys::Natural, &[&[], &[(1, "a", 0.0)]], 0);
        tape.job().on(&INSERTING).link = "db";
        tape.call("INSERT t")
            .call("INSERT pay_ments")
            .call("INSERT pay")
            .call("DELETE pay_ments");
        tape.call("COMMIT (INSERT u)").link = "other";
        tape.call("INSERT t").call("INSERT pay_ments").done()
    };
    let mut settings = settings(1, &[FaultKind::Crash]);
    settings.rules.effects_sql = Some(("db".into(), "select id from Pay_ments;".into()));
    assert_eq!(
        run(program, &settings).unjudged,
        [
            "db DELETE pay_ments",
            "db INSERT pay",
            "other INSERT pay_ments",
            "other INSERT t"
        ]
    );
}

#[test]
fn a_change_that_is_no_effect_is_unjudged_unless_it_is_harmless() {
    let unjudged = |harmless: &[(&str, &str)]| {
        let mut by = 0.0;
        let program = |_: &Plan| {
            by += 1.0;
            trial(
                Keys::Natural,
                &[&[(1, "a", 0.0)], &[(1, "a", by), (2, "b", 0.0)]],
                0,
            )
        };
        let mut settings = settings(1, &[]);
        let owned = harmless
            .iter()
            .map(|(link, first)| (link.to_string(), first.to_string()));
        settings.rules.harmless = owned.collect();
        run(program, &settings).unjudged
    };
    assert_eq!(unjudged(&[("other", "UPDATE")]), ["db UPDATE t amount"]);
    assert!(unjudged(&[("db", "UPDATE")]).is_empty());
}

#[test]
fn an_inferred_effect_is_offered_as_harmless_unless_that_would_hide_another() {
    let hints = |link: &str, other: &str| {
        let adding = |rows: &[_]| {
            let mut trace = trial(Keys::Generated, &[&[], rows], 0);
            if let Some(Event::Observed(reading)) = trace.events.last_mut() {
                let [second] = table(Keys::Generated, &[(1, "a", 0.0)]).try_into().unwrap();
                reading.contents.push(Collection {
                    link: link.into(),
                    name: "u".into(),
                    adding: Some(other.into()),
                    ..second
                });
            }
            trace
        };
        let baseline = learn(&adding(&[(1, "a", 0.0)]), &rules());
        let twice = adding(&[(1, "a", 0.0), (2, "a", 0.0)]);
        judge(&twice, &baseline, &rules()).violations[0]
            .hints
            .concat()
    };
    let offer = "put under the table of `db`\n  harmless = [\"INSERT t\"]";
    assert!(hints("db", "INSERT u").ends_with(offer));
    assert!(hints("other", "INSERT t u").ends_with(offer));
    assert!(hints("db", "INSERT t u").ends_with("under [effects]."));
}
