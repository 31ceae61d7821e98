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
    tape.add(Event::Seeded(reading(readings[0])))
        .job()
        .exit(code);
    readings[1..]
        .iter()
        .for_each(|rows| _ = tape.add(Event::Observed(reading(rows))));
    tape.done()
}

fn found(baseline: &Trace, trial: &Trace) -> Vec<String> {
    let baseline = learn(baseline, &rules());
    let violations = judge(trial, &baseline, &rules()).violations;
    violations
        .iter()
        .map(|violation| format!("{} {}", violation.check, violation.effect.as_ref().unwrap()))
        .collect()
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_row_that_is_added_twice_or_not_at_all_is_found_and_one_that_is_taken_back_is_not() {
    let old = (1, "old", 5.0);
    let ends =
        |readings: &[&[_]], code| trial(Keys::Generated, &[&[&[old][..]], readings].concat(), code);
    let baseline = ends(&[&[old, (2, "a", 5.0), (3, "b", 5.0)]], 0);
    assert_eq!(
        found(&baseline, &ends(&[&[old, (7, "a", 5.0), (8, "b", 5.0)]], 0)),
        NOTHING
    );
    assert_eq!(
        found(&baseline, &ends(&[&[old, (2, "a", 5.0), (3, "a", 5.0)]], 1)),
        ["at-most-once INSERT t"]
    );
    assert_eq!(
        found(&baseline, &ends(&[&[old, (2, "a", 5.0)]], 0)),
        ["no-false-success INSERT t"]
    );
    let too_many = [old, (2, "a", 5.0), (3, "b", 5.0), (4, "c", 5.0)];
    assert_eq!(
        found(&baseline, &ends(&[&too_many], 0)),
        ["at-most-once INSERT t"]
    );
    assert_eq!(
        found(&baseline, &ends(&[&too_many, &too_many[..3]], 0)),
        NOTHING
    );
}

#[test]
fn a_transfer_that_moves_its_numbers_twice_is_found_with_or_without_a_key() {
    for keys in [Keys::Natural, Keys::None] {
        let moved = |by: f64, code| {
            trial(
                keys,
                &[
                    &[(1, "a", 9.1), (2, "b", 0.0)],
                    &[(1, "a", 9.1 - by), (2, "b", by)],
                ],
                code,
            )
        };
        let baseline = moved(0.3, 0);
        assert_eq!(
            found(&baseline, &moved(0.3 + 0.3, 1)),
            ["at-most-once UPDATE t amount"]
        );
        assert_eq!(
            found(&baseline, &moved(0.4, 0)),
            ["at-most-once UPDATE t amount"]
        );
        assert_eq!(
            found(&baseline, &moved(0.1, 0)),
            ["no-false-success UPDATE t amount"]
        );
        for cut_short in [0.0, 0.1, 0.3, 0.4] {
            assert_eq!(
                found(&baseline, &moved(cut_short, 1)),
                NOTHING,
                "{cut_short}"
            );
        }
    }
}

#[test]
fn an_upsert_that_adds_its_amount_twice_is_found() {
    for keys in [Keys::Natural, Keys::Generated, Keys::None] {
        let ends = |key, amount| trial(keys, &[&[], &[(key, "a", amount)]], 0);
        assert_eq!(
            found(&ends(7, 10.0), &ends(8, 20.0)),
            ["at-most-once INSERT t"]
        );
        assert_eq!(found(&ends(7, 10.0), &ends(7, 11.0)), NOTHING);
    }
}

#[test]
fn what_the_baselines_changed_differently_or_is_harmless_is_no_effect() {
    let moved = |by| {
        trial(
            Keys::Natural,
            &[&[(1, "a", 0.0)], &[(1, "a", by), (2, "b", 0.0)]],
            0,
        )
    };
    let effects = |traces, rules: &Rules| {
        Vec::from_iter(
            Baseline::learn(traces, rules)
                .unwrap()
                .effects()
                .keys()
                .cloned(),
        )
    };
    assert_eq!(
        effects([moved(1.0), moved(1.0)], &rules()),
        ["INSERT t", "UPDATE t amount"]
    );
    assert_eq!(effects([moved(1.0), moved(2.0)], &rules()), ["INSERT t"]);
    let rules = rules().with(|it| it.harmless = vec![("db".into(), "UPDATE t".into())]);
    assert_eq!(effects([moved(1.0), moved(1.0)], &rules), ["INSERT t"]);
}
