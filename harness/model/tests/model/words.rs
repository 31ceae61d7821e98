//! Reading what people write, and writing what people read.

use atmostonce_model::words::*;
use atmostonce_model::*;

#[test]
fn a_misspelt_word_gets_the_first_of_its_nearest_choices_or_else_all_of_them() {
    let nearest = suggest("cart", &["tart", "card", "carton"]);
    assert_eq!(nearest, "did you mean `tart`?");
    assert_eq!(suggest("cart", &["carton", "card"]), "did you mean `card`?");
    let all = suggest("x", &["one", "two", "three"]);
    assert_eq!(all, "the choices are one, two and three");
    assert_eq!(suggest("x", &[]), "there are none");
}

#[test]
fn a_list_of_over_thirty_ends_with_the_number_left_off() {
    let numbers = |last: u32| list(&Vec::from_iter((1..=last).map(|number| number.to_string())));
    assert!(numbers(30).ends_with("29 and 30"));
    assert!(numbers(32).ends_with("30 and 2 more"));
}

#[test]
fn a_duration_prints_as_people_write_it_and_reads_back() {
    for text in ["250ms", "1.5s", "2.125s", "10s", "2m30s", "1h", "0s"] {
        assert_eq!(duration(parse_duration(text).unwrap()), text);
    }
}

#[test]
fn a_duration_may_be_as_long_as_ten_years() {
    assert!(parse_duration("3650days").is_ok());
    assert!(parse_duration("3651days").is_err());
}

#[test]
fn checks_and_claims_read_back_as_they_are_written_in_any_case() {
    let check: Check = "No_False_Success".parse().unwrap();
    assert_eq!(check.to_string(), "no-false-success");
    let Unreadable(why) = "at-most-one".parse::<Check>().unwrap_err();
    assert!(why.ends_with("did you mean `at-most-once`?"));
    for claim in [Claim::Done, Claim::Failed, Claim::Unknown] {
        assert_eq!(claim.to_string().to_uppercase().parse(), Ok(claim));
    }
    assert!("paid".parse::<Claim>().is_err());
}

#[test]
fn default_stands_for_the_default_kinds_and_the_scenarios_actions() {
    let actions = ["vanish".to_owned()];
    let defaults = FaultKind::parse_group("Default", &actions).unwrap();
    assert!(defaults.contains(&FaultKind::Action("vanish".into())));
    assert!(!defaults.contains(&FaultKind::Reset));
    let named = FaultKind::parse_group("reset", &actions);
    assert_eq!(named, Ok(vec![FaultKind::Reset]));
}

#[test]
fn a_duration_has_a_fraction_only_between_a_second_and_a_minute_and_in_whole_milliseconds() {
    for (micros, text) in [
        (1_500_000, "1.5s"),
        (2_000_000, "2s"),
        (1_500_001, "1s500ms1us"),
        (1_000_001, "1s1us"),
        (61_500_000, "1m1s500ms"),
    ] {
        assert_eq!(
            words::duration(std::time::Duration::from_micros(micros)),
            text
        );
    }
}

#[test]
fn a_file_reads_the_same_with_a_mark_and_with_other_line_ends() {
    for saved in [
        &b"a\nb"[..],
        b"\xef\xbb\xbfa\r\nb",
        b"\xff\xfea\0\r\0\n\0b\0",
    ] {
        assert_eq!(words::decode(saved).as_deref(), Some("a\nb"));
    }
    assert_eq!(words::decode(b"\xe9"), None);
}
