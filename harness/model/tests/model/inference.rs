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
